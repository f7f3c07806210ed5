"""What each kind of task does. Tasks that train are done as a pack."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from fairfront.core.tasks import Task
from fairfront.execution.executor import Epoch
from fairfront.search import pruning
from fairfront.store.artifacts import ArtifactStore, Damaged, of_fold
from fairfront_train import trial
from fairfront_train.audit.proxies import ProxyTest, suggested_groups
from fairfront_train.audit.references import reference_lines
from fairfront_train.baselines.crossfit import CrossFitted, fit_fold
from fairfront_train.baselines.incumbent import score_incumbent
from fairfront_train.baselines.repair import score_repair
from fairfront_train.datasets.dataset import Dataset, Split
from fairfront_train.datasets.estimates import FOLDS
from fairfront_train.metrics import Floats
from fairfront_train.models.network import Network
from fairfront_train.models.storage import load_network, network_bytes
from fairfront_train.scores import Scores, Suite
from fairfront_train.settings import TrainSettings
from fairfront_train.trial import OnStep

_TEST_ONLY = ("retrain", "ablation")

Ending = tuple[Task, dict[str, Any] | Exception]
"""With the fields of the task's outcome, or with an error that is the task's own, whatever its companions."""


@dataclass(frozen=True)
class TaskRunner:
    dataset: Dataset
    storage: ArtifactStore
    device: str
    time_limit: float | None
    on_step: OnStep
    warnings: dict[str, list[str]] = field(default_factory=dict)
    """By the task's key."""

    def do(self, tasks: Sequence[Task]) -> Iterator[Epoch | Ending]:
        """Several tasks must have one `pack_key` and one suite. An error that is raised ends them all."""
        if tasks[0].trains:
            yield from self._train_and_score(tasks)
        else:
            (task,) = tasks
            yield task, self._check(task)

    def _check(self, task: Task) -> dict[str, Any]:
        if task.kind == "references":
            return {"scores": reference_lines(self.dataset, seed=task.seed, device=self.device)}
        if task.kind == "trees":
            trees, estimates = fit_fold(self.dataset, task.number, task.seed)
            return {"digests": self.storage.save_trees(task.number, trees.to_bytes(), estimates)}
        if task.kind == "incumbent":
            return _json(score_incumbent(self.dataset, seed=task.seed, device=self.device))
        if task.kind == "repair":
            networks = [self._stored(task.number, fold) for fold in (None, *self._folds)]
            dataset, plain = self._inputs_of(networks[0]), [partial(_rates, network) for network in networks]
            return _json(score_repair(dataset, plain, seed=task.seed, device=self.device))
        if task.kind == "proxies":
            return {"scores": {str(task.number): self._proxies(task)}}
        if task.kind == "audit":
            network, *folds = (self._stored(task.number, fold) for fold in (None, *self._folds))
            dataset = self._inputs_of(network)
            return _json(
                trial.score(network, dataset, "full", seed=task.seed, device=self.device, folds=folds)
            )
        rule = dict(task.settings)
        keys: dict[str, Any] = {"seed": task.seed, "selection_rate": rule.pop("selection_rate", None)}
        return _json(trial.score_trees(self._inputs(True), TrainSettings(**rule), **keys, device=self.device))

    def _proxies(self, task: Task) -> dict[str, Any]:
        suggested = suggested_groups(self.dataset, seed=task.seed, device=self.device)

        def outputs(number: int) -> dict[str, Any]:
            network = self._stored(number, None)
            dataset = self._inputs_of(network)
            return {name: network.outputs(getattr(dataset, name).features)[1:] for name in suggested}

        test = ProxyTest(self.dataset.schema, suggested, outputs(task.number))
        return {str(number): test.measure(outputs(number)) for number in task.trials}

    def _stored(self, number: int, fold: int | None) -> Network:
        is_own = self.dataset.code.module is not None
        network = load_network(self.storage.load_model(number, fold), self.device, trust_code=is_own)
        return network.load_pretrained(self.dataset.text, is_new=False)

    def _train_and_score(self, tasks: Sequence[Task]) -> Iterator[Epoch | Ending]:
        trained = yield from self._train(tasks)
        # A fresh seed or an ablation is read on test rows alone, and so needs no folds.
        left = [task for task in trained.values() if self._folds and task.kind not in _TEST_ONLY]
        yield from self._score({own: task for own, task in trained.items() if task not in left}, {})
        of_folds: dict[str, list[Network]] = {task.key: [] for task in left}
        for fold in self._folds:
            ended = yield from self._train(left, fold)
            left = list(ended.values())
            for training, task in ended.items():
                of_folds[task.key].append(training.network())
        yield from self._score({own: task for own, task in trained.items() if task in left}, of_folds)

    def _train(
        self, tasks: Sequence[Task], fold: int | None = None
    ) -> Generator[Epoch | Ending, None, dict[trial.Training, Task]]:
        """On the study's own split, or on one of its folds. Returns those that reach their end."""
        trained = {self._training(task, fold): task for task in tasks}
        for due in trial.train_pack(list(trained), time_limit=self.time_limit, on_step=self.on_step):
            yield Epoch({trained[training].key: _curves(training) for training in due if fold is None})
            for training in due:
                if training.error is not None:
                    yield trained.pop(training), training.error
                elif training.rungs.stopped:
                    task = trained.pop(training)
                    yield task, _seen(task, training) | {"pruned": True}
        return trained

    def _score(
        self, trained: dict[trial.Training, Task], of_folds: dict[str, list[Network]]
    ) -> Iterator[Ending]:
        if not trained:
            return
        networks, tasks = [training.network() for training in trained], list(trained.values())
        suite: Suite = "full" if tasks[0].kind != "search" else "quick" if tasks[0].quick_audit else "none"
        dataset = self._inputs_of(networks[0])
        dataset = dataset if suite == "full" else dataset.without_test()
        found = trial.score_pack(
            networks,
            dataset if of_folds else replace(dataset, folds=()),
            suite,
            seeds=[task.seed for task in tasks],
            device=self.device,
            batch_attackers=self.device != "cpu",
            folds=[of_folds.get(task.key, []) for task in tasks],
            test_only=all(task.kind == "retrain" for task in tasks),
        )
        for (training, task), network, scores in zip(trained.items(), networks, found, strict=True):
            if isinstance(scores, Exception):
                yield task, scores
            elif task.kind == "search":
                digests: dict[str, str] = {}
                for fold, model in [*enumerate(of_folds.get(task.key, [])), (None, network)]:
                    digests |= self.storage.save_model(task.number, network_bytes(model), fold)
                yield task, _json(scores) | _seen(task, training) | {"digests": digests}
            else:
                yield task, _json(scores)

    def _training(self, task: Task, fold: int | None) -> trial.Training:
        settings, reference, key = (
            TrainSettings(**task.settings),
            task.reference_trials,
            of_fold(task.key, fold),
        )
        try:
            checkpoint = self.storage.load_checkpoint(key)
        except Damaged as error:
            self.warnings[task.key] = [f"{error} The training of {task} began again from its first epoch."]
            checkpoint = None
        dataset, seed = self._inputs(settings.reads_trees), task.seed
        if settings.needs_trees:
            dataset = self._trees.as_teacher(dataset)
        if fold is not None:
            # With a seed for each fold, the luck of the first weights averages out too.
            dataset, seed = dataset.folds[fold], seed + ((fold + 1) << 32)
        rungs = trial.Rungs(
            pruning.rung_epochs(settings.epochs) if reference else (),
            lambda seen: reference is not None and pruning.should_prune(seen, reference),
        )
        member = trial.member_for(dataset.without_test(), settings, seed=seed, device=self.device)
        return trial.Training(member, checkpoint, partial(self.storage.save_checkpoint, key), rungs)

    @property
    def _folds(self) -> range:
        return range(len(self.dataset.folds))

    @cached_property
    def _trees(self) -> CrossFitted:
        return CrossFitted.from_folds([self.storage.load_estimates(fold) for fold in range(FOLDS)])

    @cached_property
    def _tree_inputs(self) -> Dataset:
        """Kept, so that they go to a card only once."""
        return self._trees.as_inputs(self.dataset)

    def _inputs(self, from_trees: bool) -> Dataset:
        return self._tree_inputs if from_trees else self.dataset

    def _inputs_of(self, network: Network) -> Dataset:
        return self._inputs(network.architecture.encoder.reads_trees)


def _rates(network: Network, split: Split) -> Floats:
    return network.outputs(split.features).logits[:, 0]


def _curves(training: trial.Training) -> dict[str, list[float]]:
    return {name: list(values) for name, values in training.member.curves.items()}


def _seen(task: Task, training: trial.Training) -> dict[str, Any]:
    """What a search trial's training adds to its outcome."""
    objectives = task.reference_trials["margins"] if task.reference_trials else []
    rungs = [{name: rung[name] for name in objectives if name in rung} for rung in training.rungs.metrics]
    return {"curves": _curves(training), "intermediate_metrics": rungs}


def _json(scores: dict[str, Scores]) -> dict[str, Any]:
    return {"scores": {split: asdict(split_scores) for split, split_scores in scores.items()}}
