"""What each release stored and how it attacked. `python -m tests.support.releases` records this version."""

import ast
import hashlib
import json
from pathlib import Path

from fairfront import __version__
from fairfront.reproduction import manifest
from fairfront.store import schema
from fairfront_train.datasets.cells.rules import LATEST
from fairfront_train.models import storage
from fairfront_train.serving import files

ROOT = Path(__file__).parents[2]
RECORDS = ROOT / "tests/fixtures/releases"
TRIAL_SOURCE = ROOT / "trainables/fairfront_train"
_ATTACKERS = ("audit", "evidence")


def released():
    return {path.stem: json.loads(path.read_bytes()) for path in RECORDS.glob("*.json")}


def current(source=TRIAL_SOURCE):
    paths = sorted(path for package in _ATTACKERS for path in (source / package).rglob("*.py"))
    trees = [_syntax(ast.parse(path.read_bytes())) for path in paths]
    return {
        "study format": schema.FORMAT,
        "reproduction format": manifest.FORMAT,
        "model format": files.FORMAT,
        "network format": storage.FORMAT,
        "reading rules": LATEST.version,
        "attackers": hashlib.sha256(json.dumps(trees).encode()).hexdigest()[:16],
    }


def _syntax(node):
    """The tree without docstrings. `ast.dump` would differ between Pythons, which add empty fields."""
    if isinstance(node, list):
        return [_syntax(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = {name: _syntax(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
    return [type(node).__name__, sorted(fields.items())]


def _is_docstring(node):
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


if __name__ == "__main__":
    with (RECORDS / f"{__version__}.json").open("x") as record:
        print(json.dumps(current(), indent=1), file=record)
