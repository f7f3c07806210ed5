"""The few lines with which a run ends. The report's summary gives the sizes of the differences."""

from fairfront.core.results import Results
from fairfront.findings.cautions import cautions
from fairfront.reporting.wording.cautions import caution_text
from fairfront.reporting.wording.choice import opening
from fairfront.reporting.wording.comparisons import verdict_paragraphs
from fairfront.reporting.wording.conditions import figures_text
from fairfront.reporting.wording.failures import failed_trials
from fairfront_train.datasets.spec import NGRAMS

_PRETRAINED = (
    "A pretrained encoder is often more accurate. To try one, run `pip install '.[text]'`, and add "
    "`--encoder sentence-transformers/all-MiniLM-L6-v2` with another --out."
)


def closing_lines(results: Results) -> list[str]:
    """Plain text, to be escaped for wherever it goes."""
    lines = opening(results, reason=False)
    if (trial := results.recommended) is not None:
        lines.append(f"It has {figures_text(results, trial, interval=True)}.")
        lines += map(" ".join, verdict_paragraphs(results, sizes=False).values())
        lines += [f"! {caution_text(each)}" for each in cautions(results, trial)]
    if (results.data.get("text") or {}).get("encoder") == NGRAMS:
        lines.append(_PRETRAINED)
    return lines + [f"! {line}" for line in failed_trials(results)]
