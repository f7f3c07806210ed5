"""The papers' corpora, recognised by their layout."""

from typing import Any


def with_corpus_defaults(keys: dict[str, Any]) -> dict[str, Any]:
    return keys
