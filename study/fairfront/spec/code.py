"""Reads the files that `module`, `penalty` and `metrics` name into the spec's key `code`. It runs none."""

import ast
import difflib
import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import decode_source
from pathlib import Path, PurePath
from typing import Any

from fairfront.core.results import Results, Trial
from fairfront.spec.extraction import extract
from fairfront_spaces.space import Space
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.errors import InputError
from fairfront_train.user_code import UserCode
from fairfront_train.user_code.metrics import UserMetric
from fairfront_train.user_code.source import MODULE_PREFIX, Source, explained

# A submitted spec is compressed into one argument of a command, and Linux allows that 128 KiB.
MOST_BYTES = 200_000
_MOST_DIFF_LINES = 20
_REFERENCE = re.compile(r"(?P<path>[^\0\n]+?)(?:\.py)?:(?P<name>[^\W\d]\w*)")


def with_code(keys: Mapping[str, Any], folder_of: Callable[[str], Path]) -> dict[str, Any]:
    """The keys with each reference as FILE:NAME, and the files' texts. `folder_of` anchors a key's paths."""
    kept = keys.get("code") or {}
    if not _is_mapping_of_mappings(kept):
        raise InputError(
            "fairfront fills in `code` itself. Name your file in `module`, `penalty` or `metrics`."
        )
    code: dict[str, dict[str, str]] = {}

    def read(key: str, given: Any, stem: str) -> str:
        if callable(given):
            file, name = {"text": extract(given)}, given.__name__
        elif match := _REFERENCE.fullmatch(given) if isinstance(given, str) else None:
            stem, name = PurePath(match["path"]).name, match["name"]
            path = os.path.abspath(folder_of(key) / os.path.expanduser(match["path"] + ".py"))
            file = _as_it_is_now(kept[stem]) if stem in kept else _read(Path(path))
        else:
            raise InputError(f"Write `{key}` as FILE:NAME, such as my_file:Net, not {given!r:.80}.")
        if code.setdefault(stem, file) != file:
            raise InputError(f"Two different files are named {stem}.py. Rename one.")
        return f"{stem}:{name}"

    named: dict[str, Any] = {
        key: read(key, keys[key], f"given_{key}")
        for key in ("module", "penalty")
        if keys.get(key) is not None
    }
    if (sampler := keys.get("sampler")) is not None and (not isinstance(sampler, str) or ":" in sampler):
        named["sampler"] = read("sampler", sampler, "given_sampler")
    metrics = keys.get("metrics") or {}
    if not _is_mapping_of_mappings(metrics) or any(
        list(entry) not in (["minimize"], ["maximize"]) for entry in metrics.values()
    ):
        raise InputError("Write `metrics` as {NAME: {minimize: my_file:fn}}, or with `maximize`.")
    named["metrics"] = {
        name: {
            direction: read("metrics", given, f"given_metric_{name}") for direction, given in entry.items()
        }
        for name, entry in metrics.items()
    }
    if sum(len(str(file.get("text")).encode()) for file in code.values()) > MOST_BYTES:
        raise _too_large()
    return {**keys, **named, "code": code}


def _source(spec: Mapping[str, Any], reference: str) -> Source:
    stem, _, name = reference.rpartition(":")
    if (text := spec["code"].get(stem, {}).get("text")) is None:
        raise InputError(f"The spec's `code` lacks the text of {stem}.py.")
    return Source(f"{stem}.py", name, text)


def own_sampler(spec: Mapping[str, Any]) -> Source | None:
    return _source(spec, spec["sampler"]) if ":" in (spec.get("sampler") or "") else None


def user_code(spec: Mapping[str, Any]) -> UserCode:
    """The code of a spec as it is stored, which workers run."""
    source = partial(_source, spec)
    module, penalty = (source(spec[key]) if spec.get(key) else None for key in ("module", "penalty"))
    metrics = [
        UserMetric(name, direction, source(reference))
        for name, entry in spec.get("metrics", {}).items()
        for direction, reference in entry.items()
    ]
    return UserCode(module, penalty, tuple(metrics))


def module_of(results: Results, trial: Trial) -> Source | None:
    """The user's module, if this trial's model holds it."""
    module, settings = user_code(results.spec).module, results.settings(trial)
    return module if module and settings["layers"] and settings.get("model", "trained") == "trained" else None


def by_path(keys: Mapping[str, Any], shown: Callable[[str], str]) -> dict[str, Any]:
    """A spec's keys as a study.yaml has them: with no `code`, and each file named by its path."""

    def named(reference: str) -> str:
        stem, _, name = reference.rpartition(":")
        if "path" not in keys["code"][stem]:
            raise InputError(f"A study.yaml names files. Put {name} in one, and give it as my_file:{name}.")
        return f"{shown(keys['code'][stem]['path']).removesuffix('.py')}:{name}"

    changed = {
        key: keys[key] and named(keys[key])
        for key in ("module", "penalty", *["sampler"] * bool(own_sampler(keys)))
    }
    changed["metrics"] = {
        name: {direction: named(reference) for direction, reference in entry.items()}
        for name, entry in keys["metrics"].items()
    }
    return {key: changed.get(key, value) for key, value in keys.items() if key != "code"}


def check_space_fits_code(space: Space, dataset: Dataset) -> None:
    """Refuses settings that have no code to act on, and code that would be passed over in silence."""
    code, is_weighed = dataset.code, any(space.values_of("lambda_penalty"))
    if code.penalty and not is_weighed:
        raise InputError(
            f"No trial would use the penalty {code.penalty}. Give it a weight in `space`, as in "
            "`lambda_penalty: {low: 0.1, high: 10, log: true}`."
        )
    if is_weighed and not code.penalty:
        raise InputError("`lambda_penalty` weighs your own penalty. Name one with `penalty: my_file:fn`.")
    if not code.module:
        if keywords := [name for name in space.defaults if name.startswith(MODULE_PREFIX)]:
            raise InputError(
                f"`{keywords[0]}` is a keyword of your own module. Name one with `module: my_file:Net`."
            )
    elif dataset.text is not None:
        raise InputError("A `module` reads numbers, and not tokens. Give the text a frozen `encoder`.")
    elif space.values_of("table_encoder") != {"none"}:
        raise InputError("A `module` is the whole encoder, so `table_encoder` must be `none`.")
    elif not any(space.values_of("layers")):
        raise InputError(f"With `layers: 0`, h is the input, so no trial would use {code.module}.")


def without_paths(code: Mapping[str, Mapping[str, str]]) -> dict[str, dict[str, str]]:
    """For another machine, where a file at the same path is not this file."""
    return {stem: {"text": file["text"]} for stem, file in code.items()}


def check_same_code(stored: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    """Refuses a spec in which a file of the stored one has changed, and shows how."""
    for stem, file in given["code"].items():
        if (before := stored.get("code", {}).get(stem, file)["text"]) != file["text"]:
            diff = list(difflib.unified_diff(before.split("\n"), file["text"].split("\n"), lineterm="", n=0))
            lines = [f"  {line}" for line in diff[2:][:_MOST_DIFF_LINES]]
            advice = "Undo the change, or start a new study with another --out."
            if "path" in file:
                advice += " If you move the file away, `resume` uses the study's own copy."
            name = file.get("path", f"The code given as {stem}")
            problem = f"{name} has changed since the study began, so its trials would not be comparable:"
            raise InputError("\n".join([problem, *lines, advice]))


def _is_mapping_of_mappings(value: object) -> bool:
    return isinstance(value, Mapping) and all(isinstance(entry, Mapping) for entry in value.values())


def _as_it_is_now(kept: Mapping[str, str]) -> dict[str, str]:
    """A stored study's file is read again, so that an edit is refused and not passed over in silence."""
    return _read(Path(kept["path"])) if os.path.isfile(kept.get("path", "")) else dict(kept)


def _read(path: Path) -> dict[str, str]:
    if not path.is_file():
        raise InputError(f"There is no file {path}. FILE:NAME is looked for beside study.yaml.")
    if path.stat().st_size > MOST_BYTES:
        raise _too_large()
    with explained(f"{path} is not valid Python"):
        text = decode_source(path.read_bytes())
        tree = ast.parse(text, path.name)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name in [one.name for one in node.names] if isinstance(node, ast.Import) else [node.module]:
                beside = path.parent / (name or "").partition(".")[0]
                files = (f"{beside}.py", f"{beside}/__init__.py")
                if getattr(node, "level", 0) or any(map(os.path.isfile, files)):
                    raise InputError(
                        f"{path.name}, line {node.lineno}, imports a file that lies beside it. Only the "
                        "named file reaches workers and exported models, so move that code into it."
                    )
    return {"path": str(path), "text": text}


def _too_large() -> InputError:
    return InputError(f"A study's own code may hold {MOST_BYTES:,} bytes. Move the rest into a package.")
