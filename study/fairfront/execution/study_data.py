"""A study's data in the driver, which lets go of it once Ray has it, so that a node holds it only once."""

from functools import partial
from pathlib import Path

from fairfront.execution.tune.encoding import encode_on_cluster
from fairfront.execution.tune.environment import running_cluster
from fairfront.spec.data import load_study_data
from fairfront.spec.default_objectives import check_measurable
from fairfront.spec.schema import StudySpec
from fairfront.store import definition
from fairfront.store.backends import backend_for
from fairfront.store.record import StudyRecord
from fairfront_train.datasets.cells.rules import LATEST, Rules
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.datasets.load import LoadedData
from fairfront_train.datasets.preprocessor import stored_rules


class StudyData:
    def __init__(self, spec: StudySpec, *, quiet: bool = False) -> None:
        address = spec.address or running_cluster()
        encode = partial(encode_on_cluster, address, spec.stall_limit) if address else None
        self._loaded: LoadedData | None = load_study_data(
            spec, quiet=quiet, rules=_rules_for(spec), encode=encode
        )

    @property
    def loaded(self) -> LoadedData:
        assert self._loaded is not None, "The data has been handed over."
        return self._loaded

    def hand_over(self, record: StudyRecord, spec: StudySpec) -> Dataset:
        """The arrays. A later call, for a Ray that is started again, reads them anew."""
        loaded, self._loaded = self._loaded, None
        dataset = (loaded or definition.load_same_data(record, spec, quiet=True)).dataset
        # An earlier release began such a study, and gave every model the worst figure.
        check_measurable(spec, dataset)
        return dataset


def _rules_for(spec: StudySpec) -> Rules:
    """The reading rules of the study that this spec goes on with, or the latest for a new one."""
    record = StudyRecord.find(backend_for(Path(spec.out), spec.database, spec.name)) if spec.out else None
    return stored_rules(record.metadata.preprocessor) if record else LATEST
