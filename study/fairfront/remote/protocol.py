"""What a client asks of a job on the cluster's head, and how the job answers through its log."""

import base64
import json
import zlib
from dataclasses import replace
from typing import Any

from fairfront.core.pareto import Constraint
from fairfront.core.results import Results, Trial
from fairfront_train.scores import Scores

ANSWER = "fairfront-answer:"


def pack(value: Any) -> str:
    """One word of letters and digits, so that users' text never reaches a shell as anything else."""
    return base64.b64encode(zlib.compress(json.dumps(value).encode()), altchars=b"+_").decode()


def unpack(word: str) -> Any:
    return json.loads(zlib.decompress(base64.b64decode(word, altchars=b"+_")))


def results_from_json(stored: dict[str, Any]) -> Results:
    def trial(fields: dict[str, Any]) -> Trial:
        scores: dict[str, Any] = {
            key: fields[key] and Scores(**fields[key]) for key in ("dev_scores", "test_scores")
        }
        return Trial(**fields | scores)

    constraints = [Constraint(**constraint) for constraint in stored["constraints"]]
    return replace(Results(**stored), constraints=constraints, trials=[trial(t) for t in stored["trials"]])
