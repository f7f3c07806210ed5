"""Hyperparameter studies for adversarial fairness.

The names in `__all__` are the whole public API. The examples in their docstrings assume `import fairfront`.

>>> study = fairfront.run("people.csv", label="hired", protected="sex", out="hiring")
>>> fairfront.export(study, where="leakage<=0.55", out="model")
>>> fairfront.load_model("model").predict("new.csv")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairfront.version import __version__ as __version__

if TYPE_CHECKING:
    from fairfront.api.audit import Audit, audit
    from fairfront.api.data import init, inspect
    from fairfront.api.evaluation import Evaluation, evaluate
    from fairfront.api.export import export
    from fairfront.api.models import encode, load_model, predict
    from fairfront.api.queries import Study, front, load, status, trials
    from fairfront.api.remote import list_studies, logs, stop, submit
    from fairfront.api.reports import compare, report
    from fairfront.api.reproduction import reproduce
    from fairfront.api.rows import splits, vectors
    from fairfront.api.studies import demo, resume, run
    from fairfront.api.tracking import sync, ui
    from fairfront.errors import StudyError
    from fairfront.reporting.comparison import Comparison
    from fairfront_train.errors import InputError, InputWarning
    from fairfront_train.serving.classifier import FairFrontClassifier
    from fairfront_train.serving.eraser import FairFrontEraser
    from fairfront_train.serving.model import Model
    from fairfront_train.serving.regressor import FairFrontRegressor

__all__ = [
    "Audit",
    "Comparison",
    "Evaluation",
    "FairFrontClassifier",
    "FairFrontEraser",
    "FairFrontRegressor",
    "InputError",
    "InputWarning",
    "Model",
    "Study",
    "StudyError",
    "audit",
    "compare",
    "demo",
    "encode",
    "evaluate",
    "export",
    "front",
    "init",
    "inspect",
    "list_studies",
    "load",
    "load_model",
    "logs",
    "predict",
    "report",
    "reproduce",
    "resume",
    "run",
    "splits",
    "status",
    "stop",
    "submit",
    "sync",
    "trials",
    "ui",
    "vectors",
]

# Loaded on first use, so that `--help` is instant and an exported model needs no study library.
_MODULES = {
    "fairfront.api.export": ("export",),
    "fairfront.errors": ("StudyError",),
    "fairfront.api.data": ("init", "inspect"),
    "fairfront.api.models": ("encode", "load_model", "predict"),
    "fairfront.api.queries": ("Study", "front", "load", "status", "trials"),
    "fairfront.api.reports": ("compare", "report"),
    "fairfront.reporting.comparison": ("Comparison",),
    "fairfront.api.reproduction": ("reproduce",),
    "fairfront.api.remote": ("list_studies", "logs", "stop", "submit"),
    "fairfront.api.rows": ("splits", "vectors"),
    "fairfront.api.studies": ("demo", "resume", "run"),
    "fairfront.api.tracking": ("sync", "ui"),
    "fairfront.api.evaluation": ("Evaluation", "evaluate"),
    "fairfront.api.audit": ("Audit", "audit"),
    "fairfront_train.serving.model": ("Model",),
    "fairfront_train.serving.classifier": ("FairFrontClassifier",),
    "fairfront_train.serving.eraser": ("FairFrontEraser",),
    "fairfront_train.serving.regressor": ("FairFrontRegressor",),
    "fairfront_train.errors": ("InputError", "InputWarning"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'fairfront' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
