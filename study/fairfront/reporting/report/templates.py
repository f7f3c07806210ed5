"""Self-contained HTML pages."""

import json
import math
from functools import cache
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from fairfront.findings.measurements import measured, retrained
from fairfront.reporting import formats
from fairfront.system.terminal import printable
from fairfront_train.metrics import REFERENCES, MetricTable, Unit


def render_page(template: str, table: MetricTable, payload: dict[str, Any], **context: Any) -> str:
    """Fill a template of the assets folder. Its scripts find the payload in `DATA`."""
    shared = {
        "titles": {name: formats.title(metric) for name, metric in table.items()},
        "names": {name: metric.title for name, metric in table.items()},
        "units": {name: _unit_json(metric.unit) for name, metric in table.items()},
        "higherIsBetter": [name for name, metric in table.items() if metric.higher_is_better],
        "referenceNames": REFERENCES,
    }
    return _environment().get_template(template).render(payload=script_json(shared | payload), **context)


def script_json(value: object) -> Markup:
    """JSON that cannot end the script element that holds it."""
    return Markup(json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"))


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
    environment.globals |= {
        "asset": _asset,
        "formats": formats,
        "measured": measured,
        "retrained": retrained,
    }
    environment.filters |= {"percent": formats.percent, "thousands": "{:,}".format}
    return environment


@cache
def _asset(name: str, package: str = "fairfront.reporting.report", folder: str = "assets") -> Markup:
    return Markup(resources.files(package).joinpath(folder, name).read_text("utf-8"))
