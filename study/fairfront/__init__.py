"""Hyperparameter studies for adversarial fairness. The names in `__all__` are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairfront.choosing import export
    from fairfront.errors import StudyError
    from fairfront.inspection import init, inspect
    from fairfront.models import encode, load_model, predict
    from fairfront.queries import Study, front, load, status, trials
    from fairfront.reporting.api import compare, report
    from fairfront.reporting.comparison import Comparison
    from fairfront.reproduction.api import reproduce
    from fairfront.service.client import list_studies, logs, stop, submit
    from fairfront.studies import demo, resume, run
    from fairfront.tracking import sync, ui
    from fairfront.vector_audit import Audit, audit
    from fairfront_train.bundle import Model
    from fairfront_train.errors import InputError

__version__ = "0.1.0"

__all__ = [
    "Audit",
    "Comparison",
    "InputError",
    "Model",
    "Study",
    "StudyError",
    "audit",
    "compare",
    "demo",
    "encode",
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
    "status",
    "stop",
    "submit",
    "sync",
    "trials",
    "ui",
]

# Loaded on first use, so that `--help` is instant and an exported model needs no study library.
_HOMES = {
    "fairfront.choosing": ("export",),
    "fairfront.errors": ("StudyError",),
    "fairfront.inspection": ("init", "inspect"),
    "fairfront.models": ("encode", "load_model", "predict"),
    "fairfront.queries": ("Study", "front", "load", "status", "trials"),
    "fairfront.reporting.api": ("compare", "report"),
    "fairfront.reporting.comparison": ("Comparison",),
    "fairfront.reproduction.api": ("reproduce",),
    "fairfront.service.client": ("list_studies", "logs", "stop", "submit"),
    "fairfront.studies": ("demo", "resume", "run"),
    "fairfront.tracking": ("sync", "ui"),
    "fairfront.vector_audit": ("Audit", "audit"),
    "fairfront_train.bundle": ("Model",),
    "fairfront_train.errors": ("InputError",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'fairfront' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
