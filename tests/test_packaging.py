"""pyproject.toml against what the code imports and what the tests run with."""

import ast
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]


def imported(*folders):
    names = set()
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names.add(node.module)
    own = {"fairfront", "fairfront_spaces", "fairfront_train", "tests"}
    return {name.partition(".")[0] for name in names} - own - sys.stdlib_module_names


def test_all_that_is_imported_is_declared():
    providers = metadata.packages_distributions()

    def undeclared(folders, extras):
        lines = [*PROJECT["dependencies"], *(line for extra in extras for line in EXTRAS[extra])]
        declared = {canonicalize_name(Requirement(line).name) for line in lines}
        return {
            name
            for name in imported(*folders)
            if declared.isdisjoint(map(canonicalize_name, providers[name]))
        }

    source = ["study", "search_spaces", "trainables"]
    assert undeclared(source, EXTRAS.keys() - {"dev"}) == set()
    assert undeclared(["tests"], EXTRAS) == set()
    assert "transformers" in undeclared(source, [])


@pytest.mark.parametrize("name", ["mlflow", "optuna", "ray"])
def test_only_the_tested_minor_version_is_admitted(name):
    (admitted,) = [r.specifier for r in map(Requirement, PROJECT["dependencies"]) if r.name == name]
    tested = Version(metadata.version(name))
    assert tested in admitted
    assert f"{tested.major}.{tested.minor + 1}" not in admitted
    assert f"{tested.major}.{tested.minor - 1}.99" not in admitted
