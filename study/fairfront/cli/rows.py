"""The commands that write a study's own rows."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fairfront.cli import options
from fairfront.system.terminal import printable


def splits(
    folder: options.Folder, out: Annotated[Path, Option(metavar="FILE.csv", help="The file to write.")]
) -> None:
    """Write the split of each row that a study uses."""
    from fairfront.api import rows

    print(f"Wrote the splits of {len(rows.splits(folder, out=out)):,} rows to {printable(out)}")


def vectors(
    folder: options.Folder, out: Annotated[Path, Option(metavar="FILE.npy", help="The file to write.")]
) -> None:
    """Write the frozen encoder's vector of each row that `splits` lists."""
    from fairfront.api import rows

    count, width = rows.vectors(folder, out=out).shape
    print(f"Wrote {count:,} vectors of width {width:,} to {printable(out)}")


COMMANDS = [splits, vectors]
