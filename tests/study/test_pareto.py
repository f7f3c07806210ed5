import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairfront.core import pareto
from fairfront.core.pareto import Constraint
from tests.support.metrics import TABLE, constraints_of, metrics

NAMES = ["accuracy", "gap", "leakage"]
GRID = 5
# A coarse grid makes ties common and lets the volume be counted cell by cell.
points = st.lists(
    st.fixed_dictionaries({n: st.integers(0, GRID).map(lambda i: i / GRID) for n in NAMES}), max_size=9
)
objectives = st.lists(st.sampled_from(NAMES), min_size=1, unique=True)


def at_least_as_good(one, other, names):
    return all(one[n] >= other[n] if n == "accuracy" else one[n] <= other[n] for n in names)


@settings(derandomize=True, max_examples=200)
@given(points, objectives)
def test_the_front_is_the_points_that_no_other_beats(points, names):
    def beaten(point):
        return any(
            at_least_as_good(o, point, names) and not at_least_as_good(point, o, names) for o in points
        )

    assert pareto.non_dominated(points, metrics(*names)) == [
        i for i, point in enumerate(points) if not beaten(point)
    ]


@settings(derandomize=True, max_examples=100)
@given(points, objectives)
def test_hypervolume_is_the_share_of_cells_dominated(points, names):
    centres = itertools.product([(i + 0.5) / GRID for i in range(GRID)], repeat=len(names))
    cells = [dict(zip(names, centre, strict=True)) for centre in centres]
    covered = sum(any(at_least_as_good(point, cell, names) for point in points) for cell in cells)
    assert pareto.hypervolume(points, metrics(*names)) == pytest.approx(covered / len(cells))


def test_the_recommended_point_is_the_knee():
    front = [{"accuracy": a, "leakage": b} for a, b in [(0.86, 0.83), (0.84, 0.55), (0.77, 0.51)]]
    assert pareto.nearest_to_ideal(front, metrics("accuracy", "leakage")) == 1


def test_a_sliver_of_accuracy_does_not_outweigh_six_points_of_leakage():
    front = [
        {"accuracy": a, "leakage": b} for a, b in [(0.855, 0.85), (0.849, 0.64), (0.846, 0.58), (0.839, 0.57)]
    ]
    assert pareto.nearest_to_ideal(front, metrics("accuracy", "leakage")) == 2


def test_constraints():
    assert constraints_of("leakage ≤ 55% and accuracy>.8, gap<1e-1") == [
        Constraint("leakage", "<=", 0.55),
        Constraint("accuracy", ">", 0.8),
        Constraint("gap", "<", 0.1),
    ]
    constraint = Constraint("gap", "<", 0.1)
    assert [constraint.holds(scores) for scores in ({"gap": 0.05}, {"gap": 0.1}, {})] == [
        True,
        False,
        False,
    ]
    assert (
        constraint.violation({"gap": 0.05})
        == 0
        < constraint.violation({"gap": 0.1})
        < constraint.violation({"gap": 0.3})
    )


def test_a_figure_that_equals_its_bound_on_paper_is_equal():
    bounds = pareto.parse_constraints("auc>=0.8, auc<=80%, auc<0.8, auc>=0.800000001", TABLE)
    assert [bound.holds({"auc": 0.6 / 0.75}) for bound in bounds] == [True, True, False, False]
    assert str(bounds[-1]) == "auc>=0.800000001"
