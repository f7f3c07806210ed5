"""Reads study.yaml as people mean it: `1e-4` is a number, `no` and `007` are text, and keys are unique."""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from fairfront.system.credentials import redact
from fairfront_train.datasets.readers.decoding import decode
from fairfront_train.errors import InputError

MOST_BYTES = 1_000_000
# Aliases let a small file stand for a huge document.
_MAX_VALUES = 100_000
# Parameters of the functions that get `--set`'s keys as keywords.
_NOT_KEYS = {
    "retry_failed": "Give --retry-failed to `resume` or `submit`.",
    "force": "Give --force to `init`.",
    "seeds": "Give --seeds to `reproduce`, or did you mean 'seed'?",
    "budget": "Give --budget to `reproduce`.",
    "quiet": "Progress goes to standard error, which you can redirect.",
    "folder": "The study's folder is an argument of the command.",
    "spec": "The study.yaml is an argument of the command.",
    "paper": "The paper is an argument of `reproduce`.",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        lines: dict[str, int] = {}
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be plain text", problem_mark=key.start_mark)
            if key.value in lines:
                problem = f"the key {key.value!r} is already given on line {lines[key.value]}"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            lines[key.value] = key.start_mark.line + 1
            if not key.tag.endswith(":merge"):
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(?:0|[1-9][0-9]*(?:_[0-9]{3})*)",
    "float": r"[-+]?(?:(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)


def parse_yaml(text: str, source: str) -> Any:
    try:
        document = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        raise InputError(redact(f"{source}{place}: {error.problem}.{advice}")) from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(redact(f"{source} is not readable YAML: {error}")) from None
    waiting = [document]
    for _ in range(_MAX_VALUES):
        if not waiting:
            return document
        if isinstance(value := waiting.pop(), dict | list):
            waiting.extend(value.values() if isinstance(value, dict) else value)
            if len(waiting) > _MAX_VALUES:
                break
    raise InputError(f"{source} holds more than {_MAX_VALUES:,} values.")


def read_spec_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            raw = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(raw) > MOST_BYTES:
        raise InputError(f"{path} is larger than a spec may be ({MOST_BYTES:,} bytes).")
    text = decode(raw, str(path)).text
    # Editors and web pages turn spaces into no-break ones, which YAML takes for part of a name.
    keys = parse_yaml(text.replace("\xa0", " "), str(path))
    if not isinstance(keys, dict):
        raise InputError(f"{path} must hold `key: value` lines. `fairfront init` writes an example.")
    return keys


def parse_assignments(assignments: list[str] | None) -> dict[str, Any]:
    """The spec keys given as `--set KEY=VALUE`, where a value is written as in study.yaml."""
    keys: dict[str, Any] = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(redact(f"Write --set KEY=VALUE, not --set {assignment}.", [assignment]))
        if not (key := key.strip()).replace("-", "_").isidentifier():
            raise InputError("Write --set KEY=VALUE, where KEY is a key of study.yaml, such as `trials`.")
        if advice := _NOT_KEYS.get(key.replace("-", "_")):
            raise InputError(f"There is no spec key {key!r}. {advice}")
        if key in keys:
            raise InputError(f"--set gives `{key}` twice. Give it once, with all its values.")
        is_structured = value.lstrip()[:1] in "[{'\"" or re.fullmatch(r"[\w.+-]+", value.strip())
        keys[key] = parse_yaml(value, f"--set {key}") if is_structured and value != "-" else value
        if isinstance(keys[key], str) and "\0" in keys[key]:
            raise InputError(f"`{key}` cannot hold a zero byte.")
    return keys
