"""The zip files that carry fairfront's code and a study's data to a cluster."""

import io
import zipfile
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

from fairfront_train.errors import InputError

# Ray's head keeps a package in one message of at most 512 MiB.
MOST_BYTES = 500 * 2**20
_PACKAGES = ("fairfront", "fairfront_spaces", "fairfront_train")


def archive(files: Mapping[str, Path]) -> bytes:
    """Equal files give equal bytes, so a cluster unpacks each version once."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for name, path in sorted(files.items()):
            zipped.writestr(zipfile.ZipInfo(name), path.read_bytes(), zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def code_archive() -> bytes:
    roots = [Path(str(resources.files(package))) for package in _PACKAGES]
    return archive(
        {
            path.relative_to(root.parent).as_posix(): path
            for root in roots
            for path in root.rglob("*")
            if path.is_file() and not {"__pycache__", "demo_data"} & set(path.relative_to(root).parts)
        }
    )


def check_size(files: Mapping[str, Path]) -> None:
    if (size := sum(path.stat().st_size for path in files.values())) > MOST_BYTES:
        raise InputError(
            f"The data is {size >> 20:,} MiB, and Ray ships at most {MOST_BYTES >> 20} MiB. Copy it to the "
            "cluster's head, and name it in the spec as cluster:/PATH."
        )
