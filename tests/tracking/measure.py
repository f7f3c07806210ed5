"""The CPU time of syncs of a large made-up study: `python -m tests.tracking.measure NEW_FOLDER`."""

import json
import os
import sys
import time
from dataclasses import replace
from pathlib import Path

from fairfront.tracking.target import ARTIFACTS, QUIET_ENVIRONMENT
from tests.support.results import synthetic_results


def measure(folder):
    from fairfront.tracking.experiment import StudyExperiment
    from fairfront.tracking.local_store import open_local

    def sync(experiment, results, thorough):
        started = time.process_time()
        client = open_local(folder, check=thorough)
        experiment.sync(client, results, artifacts=(folder / ARTIFACTS).as_uri(), thorough=thorough)
        return round(time.process_time() - started, 2)

    def no_model(results, trial, out):
        out.touch()

    folder.mkdir()
    results = replace(synthetic_results(1001, epochs=30), state="running")
    following = StudyExperiment(no_model)
    return {
        "first": sync(following, replace(results, trials=results.trials[:-1]), thorough=True),
        "one_more_trial": sync(following, results, thorough=False),
        "full_check": sync(StudyExperiment(no_model), replace(results), thorough=True),
        "front": len(results.front),
    }


if __name__ == "__main__":
    os.environ.update(QUIET_ENVIRONMENT)
    print(json.dumps(measure(Path(sys.argv[1]).resolve())))
