"""OpenML and Hugging Face data sets, through their usual clients and those clients' caches."""

from fairfront_train.datasets.cells.table import Table, from_frame, numbered
from fairfront_train.errors import InputError


def read_openml(source: str) -> Table:
    from sklearn.datasets import fetch_openml

    number = source.removeprefix("openml:")
    if not (number.isascii() and number.isdigit()):
        raise InputError(f"{source} names no OpenML data set. Give its number: openml:1590.")
    try:
        frame = fetch_openml(data_id=int(number), as_frame=True, n_retries=1).frame
    except (OSError, ValueError) as error:
        raise InputError(f"{source} could not be fetched from OpenML: {error}") from error
    return from_frame(frame, numbered(source, len(frame)), format="OpenML")


def read_hub(source: str) -> dict[str, Table]:
    """Each split of `hf:OWNER/NAME` or `hf:OWNER/NAME:CONFIG`."""
    from fairfront_train.datasets.readers.formats import from_arrow

    try:
        from datasets import load_dataset
    except ImportError as error:
        raise InputError(f"{source} needs the Hugging Face client: pip install 'fairfront[hub]'") from error
    name, _, config = source.removeprefix("hf:").partition(":")
    try:
        parts = load_dataset(name, config or None)
    except Exception as error:  # The client passes on the errors of whichever library it called.
        raise InputError(f"{source} could not be fetched from Hugging Face: {error}") from error
    return {
        str(split): from_arrow(part.with_format("arrow")[:], f"{source} ({split})", "Hugging Face")
        for split, part in parts.items()
    }
