"""The versions of the packages that a study's numbers depend on."""

import platform
from collections.abc import Mapping
from importlib import metadata

from fairfront.version import __version__

_PACKAGES = (
    "beautifulsoup4",
    "fsspec",
    "lightgbm",
    "mlflow",
    "numba",
    "numpy",
    "optuna",
    "pandas",
    "platformdirs",
    "pyarrow",
    "ray",
    "safetensors",
    "scikit-learn",
    "torch",
)


def package_versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "fairfront": __version__}
    for name in _PACKAGES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            versions[name] = "absent"
    return versions


def differences(expected: Mapping[str, str], found: Mapping[str, str]) -> str:
    """Empty when they agree. A CPU and a CUDA build of one release count as the same."""
    return ", ".join(
        f"{name} {found[name]} instead of {version}"
        for name, version in expected.items()
        if name in found and found[name].partition("+")[0] != version.partition("+")[0]
    )
