"""Self-contained HTML pages, and writing a file that a reader may have open."""

import json
import math
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from fairfront.reporting import display
from fairfront.system.files import write_atomically
from fairfront.system.terminal import printable
from fairfront_train.metrics import REFERENCES, Unit
from fairfront_train.targets.classes.metrics import METRICS


def render_page(template: str, payload: dict[str, Any], **context: Any) -> str:
    """Fill a template of the assets folder. Its scripts find the payload in `DATA`."""
    shared = {
        "titles": {name: display.title(name) for name in METRICS},
        "names": {name: metric.title for name, metric in METRICS.items()},
        "units": {name: _unit_json(metric.unit) for name, metric in METRICS.items()},
        "higherIsBetter": [name for name, metric in METRICS.items() if metric.higher_is_better],
        "referenceNames": REFERENCES,
    }
    return _environment().get_template(template).render(payload=script_json(shared | payload), **context)


def script_json(value: object) -> Markup:
    """JSON that cannot end the script element that holds it."""
    return Markup(json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"))


def write_text(path: Path, text: str) -> Path:
    """A reader finds the old file or the new one, never a part."""
    write_atomically(path, text.encode())
    return path


def _unit_json(unit: Unit) -> dict[str, Any]:
    """JSON has no infinity, so a missing bound is null."""
    return {key: None if value in (math.inf, -math.inf) else value for key, value in vars(unit).items()}


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fairfront.reporting.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    environment.globals |= {"asset": _asset, "plotly": _plotly, "display": display, "METRICS": METRICS}
    environment.filters |= {"percent": display.percent, "thousands": "{:,}".format}
    return environment


@cache
def _asset(name: str) -> Markup:
    return Markup(resources.files("fairfront.reporting.report").joinpath("assets", name).read_text("utf-8"))


@cache
def _plotly() -> Markup:
    return Markup(resources.files("plotly").joinpath("package_data", "plotly.min.js").read_text("utf-8"))
