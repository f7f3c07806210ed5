"""The commented study.yaml that `init` writes."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fairfront.reporting.terminal.data import describe, wrapped
from fairfront.spec.code import by_path
from fairfront.spec.schema import StudySpec, map_paths
from fairfront_train.datasets.spec import REMOTE_PREFIXES

_ALWAYS_WRITTEN = ("data", "label", "protected", "positive", "drop", "space", "objectives", "trials", "seed")


def commented_spec(
    spec: StudySpec, summary: Mapping[str, Any], schema: Mapping[str, Any], folder: Path
) -> str:
    """The keys that matter at first, or were given, and then all others as comments."""
    keys = map_paths(spec.to_json(), lambda path: _relative(path, folder))
    keys = by_path(keys, lambda path: _relative(path, folder))
    defaults = asdict(StudySpec(data="", label="", protected=""))
    keys["positive"] = summary["positive"]
    if spec.features is None:
        identifiers = [name for name, reason in summary["left_out"].items() if reason == "identifier"]
        keys["drop"] = [*spec.drop, *identifiers]
    del keys["owner"]
    chosen = [key for key in _ALWAYS_WRITTEN if keys[key] not in (None, [])]
    chosen += [key for key in keys if key not in _ALWAYS_WRITTEN and keys[key] != defaults[key]]

    def entry(key: str, prefix: str) -> list[str]:
        about = schema["properties"][key].get("description", "")
        return ["", *(f"# {line}" for line in wrapped(about, "")), f"{prefix}{key}: {_yaml(keys[key])}"]

    lines = ["#", *(f"# {line}".rstrip() for line in _escaped(describe(summary)).split("\n"))]
    for key in chosen:
        lines += entry(key, "")
    lines += ["", "# ---- Other settings, at their defaults ----"]
    for key in keys:
        lines += [] if key in chosen else entry(key, "# ")
    return "\n".join(lines) + "\n"


def _relative(path: str, folder: Path) -> str:
    """Relative where the two may be moved together: when they share more than the root."""
    if path.startswith(REMOTE_PREFIXES) or Path(path).parts[:2] != folder.parts[:2]:
        return path
    return Path(os.path.relpath(path, folder)).as_posix()


def _yaml(value: Any) -> str:
    """JSON is YAML, and its quotes keep any name a name."""
    return _escaped(json.dumps(value, ensure_ascii=False))


def _escaped(text: str) -> str:
    """Without the characters that YAML refuses or takes for the end of a line."""
    return re.sub("[\x7f-\xa0\u2028\u2029\ufeff\ufffe\uffff]", lambda match: f"\\u{ord(match[0]):04x}", text)
