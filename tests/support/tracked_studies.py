"""Real study folders whose trials are made up, so that no training is needed."""

import uuid
from dataclasses import asdict

from fairfront.core.tasks import Outcome
from fairfront.store.backends import backend_of
from fairfront.store.record import StudyRecord
from fairfront.store.schema import StudyMetadata, TrialPlan
from tests.support.results import synthetic_results

PACKAGES = ("python", "fairfront", "numpy", "pandas", "pyarrow", "safetensors", "torch")


def new_study(folder, trials=3, *, hostile=False, tracking_uri=None):
    made_up = synthetic_results(0, hostile=hostile)
    spec = made_up.spec | {
        "trials": trials,
        "constraints": [],
        "confirm_seeds": 0,
        "tracking_uri": tracking_uri,
    }
    metadata = StudyMetadata(
        id=uuid.uuid4().hex,
        spec=spec,
        folder=str(folder),
        space={},
        defaults={"lambda_diff": 0.0, "lambda_mmd": 0.0, "eraser": "none", "reweight": "none", "layers": 2},
        data=made_up.data,
        fingerprint=made_up.fingerprint,
        schema={"classes": ["no", "yes"], "attributes": {"sex": ["f", "m"]}, "groups": ["f", "m"]},
        preprocessor={"label_values": ["no", "yes"], "features": [{"name": "age", "type": "numeric"}]},
        versions=dict.fromkeys(PACKAGES, "1.0"),
    )
    folder.mkdir()
    record = StudyRecord.create(backend_of(folder), metadata)
    grow(record, trials, hostile=hostile)
    return record


def grow(record, total, *, hostile=False, epochs=3):
    for trial in synthetic_results(total, state="finished", hostile=hostile, epochs=epochs).trials[
        len(record.trial_records()) :
    ]:
        record.begin(TrialPlan(trial.number, trial.params, trial.baseline), {})
        if trial.dev_scores:
            record.storage.save_model(trial.number, f"weights of {trial.number}".encode())
            outcome = Outcome({"dev": asdict(trial.dev_scores)}, trial.curves, trial.seconds)
        else:
            outcome = Outcome(failure=trial.failure or "Out of memory.")
        record.finish(trial.number, outcome)
