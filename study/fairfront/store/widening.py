"""Lets a study go on with another search, where that leaves the meaning of its earlier scores alone."""

from dataclasses import replace

from fairfront.core.changes import Change, Edit, edit_text
from fairfront.core.pareto import aims_at_balance
from fairfront.spec.default_space import space_for
from fairfront.spec.enqueued import with_room
from fairfront.spec.grid import sized
from fairfront.spec.schema import StudySpec, validate
from fairfront.spec.space import build_space
from fairfront.spec.space_changes import on_stored_preset, space_edits, unsafe_entries
from fairfront.store.definition import refusal, with_stored_choices
from fairfront.store.record import StudyRecord
from fairfront.store.schema import FORMAT
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.errors import InputError

WIDENING = ("space", "sampler", "objectives", "max_cost", "constraints", "audit", "enqueue")
"""The keys that say what a study looks for. Each change to one is recorded."""


def widen(record: StudyRecord, spec: StudySpec, dataset: Dataset) -> StudySpec:
    """Records how the spec differs in those keys, or refuses it. Returns it with its number of trials.

    The caller holds the lock, and has checked the other keys and the data.
    """
    spec, queue = with_stored_choices(record, spec), record.metadata.spec.get("enqueue", [])
    spec = replace(spec, enqueue=[*queue, *(entry for entry in spec.enqueue if entry not in queue)])
    metadata, trials, given = record.metadata, record.trial_records(), spec.to_json()
    stored = with_stored_choices(record, validate(metadata.spec))
    begun = [(recorded.plan.baseline, recorded.plan.params) for recorded in trials[:: spec.repeats]]
    written = metadata.space
    if given["space"] != stored.space:
        written = on_stored_preset(written, stored.space, given["space"], space_for(spec, dataset))
        # The starts that came from another study are in no spec.
        written |= {"starts": metadata.space.get("starts")} if spec.starts_from else {}
    old, new = (build_space(space, metadata.trial_defaults) for space in (metadata.space, written))
    entries = space_edits(metadata.space, written, old, new)
    if unsafe := unsafe_entries(old, new, begun):
        lines = [edit_text(f"space.{name}", edit) for name, edit in entries.items() if name in unsafe]
        hint = "A setting may come to be searched, but a fixed one, a baseline and the starts must stay."
        raise InputError(refusal(record, "another space", lines, hint))
    _check_measured(record, stored, spec)
    enqueued = [own.plan.params for own in trials[:: spec.repeats] if own.plan.origin == "enqueued"]
    spec = with_room(spec, written, dataset, enqueued, len(begun) - len(enqueued))
    spec = sized(replace(spec, trials=max(spec.trials, len(begun))), new, begun)

    edits = {f"space.{name}": edit for name, edit in entries.items()} | _key_edits(stored, spec)
    if edits:
        if aims_at_balance(stored.objectives) != aims_at_balance(spec.objectives):
            _forget_rules(record)
        has_test = any(trial.test for trial in record.results().trials)
        change = Change(after_trials=len(trials), after_test=has_test, keys=edits)
        keys = {key: given[key] for key in (*WIDENING, "code")} | {"trials": spec.trials}
        # A newly searched setting had its default in the earlier trials.
        defaults = metadata.defaults | {name: new.defaults[name] for name in entries if name in new.defaults}
        updated = replace(metadata, spec=metadata.spec | keys, space=written, defaults=defaults)
        if "objectives" in edits:
            updated = replace(updated, objectives_reasons=None)
        record.set_metadata(replace(updated, changes=[*metadata.changes, change], format=FORMAT))
    return spec


def _key_edits(stored: StudySpec, spec: StudySpec) -> dict[str, Edit]:
    keys = [
        key
        for key in ("sampler", "objectives", "max_cost", "audit", "enqueue")
        if getattr(stored, key) != getattr(spec, key)
    ]
    if set(stored.parsed_constraints) != set(spec.parsed_constraints):
        keys.append("constraints")
    return {key: Edit(was=getattr(stored, key), now=getattr(spec, key)) for key in keys}


def _check_measured(record: StudyRecord, stored: StudySpec, spec: StudySpec) -> None:
    """An earlier release measured fewer metrics, and its trials could be neither ranked nor ruled out."""
    # A model with no adversary lacks the metrics of one in any study.
    added = (name for name in spec.metrics_named if name not in stored.metrics_named)
    new = [name for name in added if record.metadata.metrics[name].needs != "adversaries"]
    alone = [c for c in spec.parsed_constraints if c.attribute and c not in stored.parsed_constraints]
    if not (new or alone):
        return
    for recorded, trial in zip(record.trial_records(), record.results().trials, strict=True):
        if recorded.outcome and recorded.outcome.scores and not trial.one_class:
            dev = recorded.outcome.scores["dev"]
            measured = [dev["metrics"], trial.dev, trial.test, *trial.retrained]
            missing = [name for name in new if any(each and name not in each for each in measured)]
            missing += [
                c.key for c in alone if any(c.metric not in own for own in dev["by_attribute"].values())
            ]
            if missing:
                raise InputError(
                    f"Trial {trial.number} was scored without {missing[0]}, so the study cannot go on by it. "
                    "Choose another metric, or start a new study with another --out."
                )


def _forget_rules(record: StudyRecord) -> None:
    """The trees' rules aimed at the old measure of skill, and would be too easy to beat at the new one."""
    for key in record.checks():
        if key.startswith(("plain_trees-", "fair_trees-")):
            record.set_check(key, None)
