"""What a study is to run, and how its search was changed after it had begun. All of it is plain text."""

from collections.abc import Sequence

from fairfront.core.changes import Change, edit_text
from fairfront.core.results import Results
from fairfront.reporting.formats import counted
from fairfront.reporting.wording.choice import objectives_text


def plan_lines(results: Results, changes: Sequence[Change]) -> list[str]:
    """What a run says as it starts, given the changes that it has just made."""
    lines = [line for change in changes for line in change_lines(change)]
    lines += filter(None, [objectives_text(results)])
    settings, is_grid = counted(results.spec["trials"], "setting"), results.spec.get("sampler") == "grid"
    if is_grid or (results.repeats > 1 and not results.spec.get("time_budget")):
        seeds = f", each under {results.repeats} seeds" * (results.repeats > 1)
        source = "With any baselines, the grid has" if is_grid else "The study tries"
        lines.append(f"{source} {settings}{seeds}: {counted(results.trials_wanted, 'trial')} in all.")
    searches = any(
        key == "sampler" or key.startswith("space.") for change in changes for key in change["keys"]
    )
    if searches and not is_grid and len(results.trials) >= results.trials_wanted:
        lines.append(f"No trial is left for the new search. Raise `trials` above {results.spec['trials']}.")
    return lines


def change_lines(change: Change) -> list[str]:
    edits = (f"  {edit_text(key, edit)}" for key, edit in change["keys"].items())
    return [f"Changed after {counted(change['after_trials'], 'trial')}:", *edits]
