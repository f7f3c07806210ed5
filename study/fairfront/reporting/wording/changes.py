"""How a search was changed after it had begun."""

from fairfront.core.changes import edit_text
from fairfront.core.results import Results
from fairfront.reporting.display import counted


def change_sentences(results: Results) -> list[str]:
    sentences = [
        f"The study was changed after {counted(change['after_trials'], 'trial')} "
        f"({'; '.join(edit_text(key, edit) for key, edit in change['keys'].items())})."
        for change in results.changes
    ]
    return sentences + seen_test_sentences(results)


def seen_test_sentences(results: Results) -> list[str]:
    if not any(change["after_test"] for change in results.changes):
        return []
    return [
        "The search was changed once test figures were known. If they guided the change, "
        "the test figures flatter the model."
    ]
