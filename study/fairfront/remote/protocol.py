"""What a client asks of a job on the cluster's head, and how the job answers through its log."""

import base64
import json
import re
import zlib
from dataclasses import replace
from typing import Any

from fairfront.core.pareto import Constraint
from fairfront.core.results import ReferenceModel, Results, Trial
from fairfront_train.scores import Scores

ANSWER = "fairfront-answer:"


def pack(value: Any) -> str:
    """One word of letters and digits, so that users' text never reaches a shell as anything else."""
    return base64.b64encode(zlib.compress(json.dumps(value).encode()), altchars=b"+_").decode()


def unpack(word: str) -> Any:
    return json.loads(zlib.decompress(base64.b64decode(word, altchars=b"+_")))


def find_answer(log: str) -> dict[str, Any] | None:
    """Only a whole line counts, since the job may still be writing."""
    found = re.search(rf"^{ANSWER}(\S+)\n", log, re.MULTILINE)
    return dict(unpack(found[1])) if found else None


def results_from_json(stored: dict[str, Any]) -> Results:
    def scored(fields: dict[str, Any]) -> dict[str, Any]:
        return fields | {key: fields[key] and Scores(**fields[key]) for key in ("dev_scores", "test_scores")}

    constraints = [Constraint(**constraint) for constraint in stored["constraints"]]
    return replace(
        Results(**stored),
        constraints=constraints,
        trials=[Trial(**scored(t)) for t in stored["trials"]],
        means=[Trial(**scored(t)) for t in stored["means"]],
        reference_models=[ReferenceModel(**scored(model)) for model in stored["reference_models"]],
        ablations=[ReferenceModel(**scored(model)) for model in stored["ablations"]],
        proxies={int(number): figures for number, figures in stored["proxies"].items()},
    )
