"""report.html: one file that works offline."""

import html
import os
from pathlib import Path

from fairfront.reporting.summary import summary_sentences
from fairfront.results import Results


def render_report(results: Results) -> str:
    body = "".join(f"<p>{html.escape(sentence)}</p>" for sentence in summary_sentences(results))
    return f'<!doctype html><meta charset="utf-8"><h1>{html.escape(results.name)}</h1>{body}'


def write_report(results: Results, path: Path) -> Path:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_text(render_report(results), encoding="utf-8")
    return partial.replace(path)
