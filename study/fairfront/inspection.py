"""How data is understood, before anything is trained on it."""

import json
import os
import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rich.cells import cell_len

from fairfront.spec import StudySpec, build_spec, json_schema, map_paths
from fairfront.terminal import printable
from fairfront_train.datasets.load import understand
from fairfront_train.datasets.memory import snapshot
from fairfront_train.datasets.spec import REMOTE_PREFIXES
from fairfront_train.errors import InputError

_WIDTH = 100
_MOST_NAMES = 40
_MOST_COUNT_ROWS = 30
_MOST_COUNT_COLUMNS = 8
_ROLES = ("label", "protected", "split", "group_by")
_ALWAYS_WRITTEN = ("data", "label", "protected", "positive", "drop", "space", "objectives", "trials", "seed")


def inspect(data: Any, *, label: Any = None, protected: Any = None, **spec_keys: Any) -> dict[str, Any]:
    """What a study would make of the data: rows kept and dropped, kinds of column, counts and warnings.

    `data` is a file, a study.yaml, a mapping of splits to files, a DataFrame or an array. The other arguments
    are keys of study.yaml.
    """
    keys = {"label": label, "protected": protected, **spec_keys}
    if _is_stored(data):
        return _summary(_spec(data, keys))
    with TemporaryDirectory() as folder:
        saved = snapshot(Path(folder), data, **{role: keys.get(role) for role in _ROLES})
        return _summary(build_spec(None, keys | saved))


def init(
    data: str | Path | Mapping[str, str | Path],
    *,
    label: str | None = None,
    protected: str | list[str] | None = None,
    out: str | Path = "study.yaml",
    force: bool = False,
    **spec_keys: Any,
) -> Path:
    """Write a study.yaml with what `inspect` finds as comments, and its JSON Schema beside it.

    `out` is the file, or a folder to hold it. An existing file is replaced only with `force`.
    """
    if not _is_stored(data):
        raise InputError("A study.yaml names files. Save the data first, for example with `to_parquet`.")
    path = Path(out) if Path(out).suffix.lower() in (".yaml", ".yml") else Path(out, "study.yaml")
    if path.exists() and not force:
        raise InputError(f"{path} exists. Name another file with --out, or replace it with --force.")
    if any(parent.is_file() for parent in path.parents):
        raise InputError(f"--out names a .yaml file or a folder, and {out} is neither.")
    spec = _spec(data, {"label": label, "protected": protected, **spec_keys})
    schema, schema_path = json_schema(), path.with_suffix(".schema.json")
    text = _commented(spec, _summary(spec), schema, path.absolute().parent)
    path.parent.mkdir(parents=True, exist_ok=True)
    schema_path.write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")
    path.write_text(f"# yaml-language-server: $schema={schema_path.name}\n{text}", encoding="utf-8")
    return path


def _is_stored(data: Any) -> bool:
    return isinstance(data, str | os.PathLike | Mapping)


def _spec(data: Any, keys: dict[str, Any]) -> StudySpec:
    return build_spec(None, keys | {"data": data}) if isinstance(data, Mapping) else build_spec(data, keys)


def _summary(spec: StudySpec) -> dict[str, Any]:
    loaded = understand(spec.data, spec, seed=spec.seed, encode_text=False)
    return loaded.summary | {"fingerprint": loaded.fingerprint}


def describe(summary: Mapping[str, Any]) -> str:
    """A summary as lines for a person, safe to print."""
    lines = []
    for heading, text in _facts(summary):
        lines += _wrapped(text, f"{heading:<13}")
    lines += ["", *_count_table(summary)]
    notes = [("Warning: ", warning) for warning in summary["warnings"]]
    notes += [("Cannot run: ", summary["obstacle"])] if summary["obstacle"] else []
    lines += [""] * bool(notes)
    for heading, text in notes:
        # Not wrapped, so that a setting in it can be copied.
        lines.append(heading + _one_line(text))
    return "\n".join(lines)


def _one_line(text: object) -> str:
    return printable(text).replace("\n", "\\n")


def _wrapped(text: str, heading: str) -> list[str]:
    indent = " " * len(heading)
    return textwrap.wrap(
        _one_line(text),
        _WIDTH,
        initial_indent=heading,
        subsequent_indent=indent,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _facts(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for source, form in summary["read"].items():
        details = [form["format"]] + [f"{key} {form[key]!r}" for key in ("sheet", "separator") if key in form]
        details += [form["encoding"]] if "encoding" in form else []
        details += [f"header on line {form['header']}"] if form.get("header", 0) > 1 else []
        yield "Data", f"{source} ({', '.join(details)})"
    dropped = ", ".join(f"{count:,} ({reason})" for reason, count in summary["dropped"].items())
    yield "Rows", f"{summary['rows']:,} kept, {f'dropped {dropped}' if dropped else 'none dropped'}"
    sizes = ", ".join(f"{name} {count:,}" for name, count in summary["splits"].items())
    how = f"{' and '.join(summary['carved'])} drawn by label and group" if summary["carved"] else "as given"
    persons = f", each {summary['group_by']} in one split" if summary["group_by"] else ""
    yield "Splits", f"{sizes} ({how}{persons})"
    if protocol := summary.get("protocol"):
        yield "Train", _train_cells(protocol)
        if protocol["attack_rows"]:
            yield "Attackers", f"learn from {protocol['attack_rows']:,} balanced rows"
    positive = summary["positive"]
    classes = f"{len(summary['counts'])} classes" if positive is None else f"positive class: {positive}"
    yield "Label", f"{summary['label']} ({classes})"
    yield "Protected", " & ".join(summary["protected"])
    for kind in ("numeric", "categorical", "text"):
        if names := [name for name, found in summary["features"].items() if found == kind]:
            yield kind.capitalize(), _some(names)
    if text := summary.get("text"):
        yield "Encoder", _encoder(text)
    if summary["left_out"]:
        yield "Left out", _some([f"{name} ({reason})" for name, reason in summary["left_out"].items()])
    yield "Inputs", f"{summary['inputs']:,}"


def _train_cells(protocol: Mapping[str, Any]) -> str:
    cells = [
        f"{label} × {group} {count:,}"
        for label, row in protocol["train"].items()
        for group, count in row.items()
    ]
    how = "a sample" if protocol["skew"] is None else f"skew {protocol['skew']:g}"
    is_whole = protocol["skew"] is None and protocol["attack_rows"]
    return _some(cells) + ("" if is_whole else f" ({how}; at most {protocol['most_train_rows']:,} rows)")


def _encoder(text: Mapping[str, Any]) -> str:
    training = (
        "from scratch" if text["encoder"] == "lstm" else "fine-tuned" if text["fine_tune"] else "frozen"
    )
    return (
        f"{text['encoder']} ({training}) reads up to {text['max_tokens']:,} tokens of {text['column']}, "
        f"with a vocabulary of {text['vocabulary']:,}"
    )


def _some(names: list[str]) -> str:
    more = f", and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def _count_table(summary: Mapping[str, Any]) -> list[str]:
    counts, no_group = summary["counts"], summary["no_group"]
    groups = list(next(iter(counts.values())))
    grid = [["", *counts], *([group, *(f"{row[group]:,}" for row in counts.values())] for group in groups)]
    if no_group:
        grid.append(["(no group)", *(f"{no_group.get(label, 0):,}" for label in counts)])
    if len(counts) > len(groups):
        grid = [list(row) for row in zip(*grid, strict=True)]
    shown = [
        [_one_line(cell) for cell in row[: _MOST_COUNT_COLUMNS + 1]] for row in grid[: _MOST_COUNT_ROWS + 1]
    ]
    widths = [max(map(cell_len, column)) for column in zip(*shown, strict=True)]
    lines = []
    for first, *numbers in shown:
        padded = [
            " " * (width - cell_len(cell)) + cell for cell, width in zip(numbers, widths[1:], strict=True)
        ]
        lines.append("  ".join([first + " " * (widths[0] - cell_len(first)), *padded]))
    if len(shown) < len(grid) or len(shown[0]) < len(grid[0]):
        lines.append("... `fairfront inspect --json` has every count.")
    return lines


def _commented(spec: StudySpec, summary: Mapping[str, Any], schema: Mapping[str, Any], folder: Path) -> str:
    """The keys that matter at first, or were given, and then all others as comments."""
    keys = map_paths(spec.to_json(), lambda path: _relative(path, folder))
    defaults = asdict(StudySpec(data="", label="", protected=""))
    keys["positive"] = summary["positive"]
    if spec.features is None:
        identifiers = [name for name, reason in summary["left_out"].items() if reason == "identifier"]
        keys["drop"] = [*spec.drop, *identifiers]
    chosen = [key for key in _ALWAYS_WRITTEN if keys[key] not in (None, [])]
    chosen += [key for key in keys if key not in _ALWAYS_WRITTEN and keys[key] != defaults[key]]

    def entry(key: str, prefix: str) -> list[str]:
        about = schema["properties"][key].get("description", "")
        return ["", *(f"# {line}" for line in _wrapped(about, "")), f"{prefix}{key}: {_yaml(keys[key])}"]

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
