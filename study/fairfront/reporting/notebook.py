"""A study as a notebook shows it. Importing this module imports matplotlib."""

import base64
import io

import matplotlib.style

from fairfront.core.results import Results
from fairfront.reporting.charts import axis_pairs
from fairfront.reporting.figures.plots import STYLE, front_figure
from fairfront.reporting.tables.writer import html_text
from fairfront.reporting.terminal.closing import closing_lines
from fairfront.reporting.terminal.front import FrontTable
from fairfront.reporting.wording.failures import failure_lines


def study_html(results: Results) -> str:
    """HTML with no script, so that it also shows in a notebook that is not trusted."""
    lines = "<br>".join(map(html_text, [*closing_lines(results), *failure_lines(results)]))
    parts = [f"<h4>{html_text(results.name)}</h4><p>{lines}</p>"]
    if results.usable:
        parts += [FrontTable(results).whole().html(), _chart(results)]
    # Without these classes, MathJax 2 and 3 would typeset a name that holds two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


@matplotlib.style.context(STYLE)
def _chart(results: Results) -> str:
    image = io.BytesIO()
    front_figure(results, axis_pairs(results.goals, results.searched)[0]).savefig(
        image, format="png", dpi=100
    )
    source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    return f'<img alt="A chart of the front" style="max-width:100%" src="{source}">'
