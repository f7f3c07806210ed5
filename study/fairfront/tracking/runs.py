"""Bringing an experiment's runs into line with their plans, from whatever state they were left in."""

import getpass
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from fairfront.tracking.child import Step
from fairfront.tracking.plans import ATTEMPT_TAG, Point, RunPlan, digest, is_curve

_KEY_TAG = "fairfront.key"
_CURVES_TAG = "fairfront.digest.curves"
"""Set after a run's curves, so that they need not be read back."""
_DATA_TAG = "fairfront.digest.data"
"""Set after a run's parameters and metrics, to say that they are all there."""
_FILES_TAG = "fairfront.digest.files"
_OPTIONAL_TAGS = ("failure", "one_class", "constraints")
_PAGE = 200
_BATCH_METRICS = 800
_BATCH_OTHERS = 100


@dataclass
class Stored:
    """What is known of a run in MLflow."""

    id: str
    status: str
    started: int
    """Also the timestamp of every point, so that a replayed point adds nothing."""
    active: bool = True
    tags: dict[str, str] = field(default_factory=dict)
    params: dict[str, str] = field(default_factory=dict)
    latest: dict[str, tuple[int, float]] = field(default_factory=dict)
    """The step and value of each metric's last point."""
    curves: list[Point] | None = None
    """Every point of the run's curves, once they are known."""

    @classmethod
    def of(cls, run: Run) -> Self:
        info, data = run.info, run.data
        latest = {metric.key: (metric.step, metric.value) for metric in data.to_proto().metrics}
        active = info.lifecycle_stage == "active"
        return cls(info.run_id, info.status, info.start_time, active, dict(data.tags), data.params, latest)

    def holds(self, plan: RunPlan) -> bool:
        return self.tags.get(_DATA_TAG) == plan.data_digest

    def has_reached(self, point: Point) -> bool:
        return point.key in self.latest and point.step <= self.latest[point.key][0]


class Runs:
    """The runs of one experiment. After an error the object is stale: make another."""

    def __init__(self, client: MlflowClient, experiment: str, progress: Callable[[Step], None]) -> None:
        self.client, self.experiment, self._progress = client, experiment, progress
        self._stored: dict[str, list[Stored]] = defaultdict(list)
        for run in self._search():
            if key := run.data.tags.get(_KEY_TAG):
                self._stored[key].append(Stored.of(run))

    def id(self, key: str) -> str:
        return self._stored[key][0].id

    def has(self, key: str) -> bool:
        return bool(self._stored.get(key))

    def running(self) -> set[str]:
        """The keys of the runs that MLflow shows as running."""
        return {key for key, runs in self._stored.items() if any(run.status == "RUNNING" for run in runs)}

    def put(self, plan: RunPlan) -> None:
        """Leaves exactly one active run for the plan."""
        run = self._choose(plan) or self._create(plan)
        self._stored[plan.key] = [run]
        tags = {name: value for name, value in plan.tags.items() if run.tags.get(name) != value}
        stale = [name for name in _OPTIONAL_TAGS if name in run.tags and name not in plan.tags]
        if run.holds(plan) and run.status == plan.status and not tags and not stale:
            return
        if run.status != plan.status:
            if plan.ended:
                self.client.set_terminated(run.id, plan.status, plan.ended)
            else:
                self.client.update_run(run.id, plan.status)
            run.status = plan.status
        for name in stale:
            self.client.delete_tag(run.id, name)
            del run.tags[name]
        if run.holds(plan):
            self._log(run, [], {}, tags)
        else:
            self._log_data(run, plan, tags)
        self._progress("changed")

    def keep_only(self, keys: Collection[str]) -> None:
        self.remove(self._stored.keys() - keys)

    def remove(self, keys: Collection[str]) -> None:
        for key in keys:
            for run in self._stored.pop(key):
                self._delete(run)

    def attach(self, key: str, version: str, write: Callable[[Path], None]) -> None:
        """Gives a run the files that `write` puts in a folder, unless it has this version of them."""
        run = self._stored[key][0]
        if run.tags.get(_FILES_TAG) == version and self.client.list_artifacts(run.id):
            self._progress("checked")
            return
        with TemporaryDirectory(prefix="fairfront-") as scratch:
            write(Path(scratch))
            if _FILES_TAG in run.tags:
                self._log(run, [], {}, {_FILES_TAG: "incomplete"})
            self._progress("uploading")
            self.client.log_artifacts(run.id, scratch)
        self._log(run, [], {}, {_FILES_TAG: version})
        self._progress("changed")

    def _search(self) -> Iterator[Run]:
        token = None
        while True:
            page = self.client.search_runs(
                [self.experiment], run_view_type=ViewType.ALL, max_results=_PAGE, page_token=token
            )
            self._progress("checked")
            yield from page
            if not (token := page.token):
                return

    def _choose(self, plan: RunPlan) -> Stored | None:
        """The best of the runs that claim the plan's key. Two writers choose alike; the rest are deleted."""
        found = self._stored[plan.key]
        fitting = [run for run in found if self._can_become(run, plan)]
        best = min(fitting, key=lambda run: (not run.active, not run.holds(plan), run.id), default=None)
        for run in found:
            if run is not best:
                self._delete(run)
        if best and not best.active:
            self.client.restore_run(best.id)
            best.active = True
        return best

    def _can_become(self, run: Stored, plan: RunPlan) -> bool:
        """Whether adding to the run is enough: MLflow can neither change nor remove what is logged."""
        if run.tags.get(ATTEMPT_TAG, plan.tags.get(ATTEMPT_TAG)) != plan.tags.get(ATTEMPT_TAG):
            return False
        if run.holds(plan):
            return True
        if any(plan.params.get(name, value) != value for name, value in run.params.items()):
            return False
        wanted = _latest(plan.scores)
        if not all(
            is_curve(key) or (key in wanted and (wanted[key] == point or wanted[key][0] > point[0]))
            for key, point in run.latest.items()
        ):
            return False
        # A resumed trial may be behind its run for a while, and will most likely come to the same values.
        reached = math.inf if plan.ended else max((point.step for point in plan.curves), default=0)
        return {point for point in self._curves(run, plan) if point.step <= reached} <= set(plan.curves)

    def _curves(self, run: Stored, plan: RunPlan) -> list[Point]:
        """They are read back only if the run's digest does not show them to be the start of the plan's."""
        if run.curves is None:
            ends = {key: point for key, point in run.latest.items() if is_curve(key)}
            start = list(filter(run.has_reached, plan.curves))
            if _latest(start) == ends and digest(start) == run.tags.get(_CURVES_TAG):
                run.curves = start
            else:
                histories = [self.client.get_metric_history(run.id, key) for key in ends]
                run.curves = [Point(each.key, each.step, each.value) for each in chain(*histories)]
                self._progress("checked")
        return run.curves

    def _create(self, plan: RunPlan) -> Stored:
        tags = {_KEY_TAG: plan.key, **plan.tags, "mlflow.source.name": "fairfront"}
        with suppress(KeyError, OSError):  # A container's user may have no name.
            tags["mlflow.user"] = getpass.getuser()
        run = self.client.create_run(self.experiment, plan.started, tags, plan.name)
        return Stored(run.info.run_id, run.info.status, plan.started, tags=tags, curves=[])

    def _delete(self, run: Stored) -> None:
        if run.status == "RUNNING":
            # A user may have deleted a running run, and MLflow changes no run that is deleted.
            if not run.active:
                self.client.restore_run(run.id)
            self.client.set_terminated(run.id, "KILLED")
        elif not run.active:
            return
        self.client.delete_run(run.id)

    def _log_data(self, run: Stored, plan: RunPlan, tags: dict[str, str]) -> None:
        known = set(self._curves(run, plan))
        new = [point for point in plan.curves if point not in known]
        metrics = [Metric(key, value, run.started, step) for key, step, value in new + plan.scores]
        params = {name: value for name, value in plan.params.items() if name not in run.params}
        digests = {_DATA_TAG: plan.data_digest} | ({_CURVES_TAG: plan.curves_digest} if plan.curves else {})
        self._log(run, metrics, params, tags | digests)
        run.curves = [*known, *new]
        run.params, run.latest = plan.params, run.latest | _latest(new + plan.scores)

    def _log(self, run: Stored, metrics: list[Metric], params: dict[str, str], tags: dict[str, str]) -> None:
        """In as few requests as MLflow's limits allow, with the tags in the last."""
        pairs = [Param(name, value) for name, value in params.items()]
        while len(metrics) > _BATCH_METRICS or len(pairs) > _BATCH_OTHERS:
            self.client.log_batch(run.id, metrics[:_BATCH_METRICS], pairs[:_BATCH_OTHERS], synchronous=True)
            metrics, pairs = metrics[_BATCH_METRICS:], pairs[_BATCH_OTHERS:]
        if metrics or pairs or tags:
            labels = [RunTag(name, value) for name, value in tags.items()]
            self.client.log_batch(run.id, metrics, pairs, labels, synchronous=True)
        run.tags |= tags


def _latest(points: list[Point]) -> dict[str, tuple[int, float]]:
    return {key: (step, value) for key, step, value in points}
