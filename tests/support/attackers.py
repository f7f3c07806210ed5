"""Attackers that give up early, for tests of everything but their strength."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from inspect import signature
from unittest.mock import patch

from fairfront_train.audit import reconstruction, suites
from fairfront_train.audit.attackers import trees

_BRIEF = {"steps": 4, "rounds": 1, "iterations": 4}
_FEW = ("linear_svc/raw/train", "mlp/whitened/train", "linear/raw/unseen")
_SUITES = {name: getattr(suites, name) for name in ("REPRESENTATION", "OUTPUT", "WITHIN_LABEL")}


def _brief(attacker):
    shortened = {name: _BRIEF[name] for name in signature(attacker.fit).parameters if name in _BRIEF}
    return replace(attacker, fit=partial(attacker.fit, **shortened))


@contextmanager
def brief_attackers(every=False):
    """A few attackers of each source and suite run, or `every` one, and only for a few steps."""
    with ExitStack() as stack:
        for name, suite in _SUITES.items():
            chosen = [attacker for attacker in suite if every or attacker.name in _FEW]
            stack.enter_context(patch.object(suites, name, tuple(map(_brief, chosen))))
        stack.enter_context(patch.object(suites, "RECONSTRUCTION", (_brief(suites.RECONSTRUCTION[0]),)))
        stack.enter_context(patch.object(reconstruction, "_STEPS", 2))
        stack.enter_context(patch.object(trees, "_LEAST_ROUNDS", 1))
        yield


@contextmanager
def cheap_attackers():
    """Only the attackers that take milliseconds, at their full strength."""
    with ExitStack() as stack:
        for name in ("REPRESENTATION", "OUTPUT", "WITHIN_LABEL"):
            cheap = [a for a in getattr(suites, name) if a.kind in ("linear_svc", "linear", "tree", "lookup")]
            # Without repeated rows, a suite needs an attacker besides its lookups.
            cheap = (
                cheap if any(a.quick and not a.needs_repeats for a in cheap) else [suites.LINEAR_SVC, *cheap]
            )
            stack.enter_context(patch.object(suites, name, tuple(cheap)))
        yield
