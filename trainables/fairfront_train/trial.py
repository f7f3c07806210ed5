"""Trials: train a pack of them from their last checkpoints, then attack and score the results."""

import io
import operator
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

import torch

from fairfront_train.audit.audit import Encoded, Encodings, encode_for_fitting
from fairfront_train.audit.columns import switched
from fairfront_train.audit.kept import Kept
from fairfront_train.audit.pack import score_together
from fairfront_train.audit.pooling import Scoring
from fairfront_train.audit.reconstruction import MOST_FITTED_ROWS
from fairfront_train.datasets.dataset import Dataset, Split
from fairfront_train.datasets.decision import Decision
from fairfront_train.models.architecture import Architecture
from fairfront_train.models.network import Network
from fairfront_train.nn.devices import avoid_compilers as avoid_compilers
from fairfront_train.nn.devices import default_device as default_device
from fairfront_train.scores import Scores, Suite
from fairfront_train.settings import TrainSettings
from fairfront_train.training.erasing import ErasingMember
from fairfront_train.training.finishing import finish
from fairfront_train.training.intermediate import intermediate_metrics
from fairfront_train.training.member import Member
from fairfront_train.training.pack import Pack
from fairfront_train.training.simple import fit_trees
from fairfront_train.training.step import OnStep

_WRITERS = 8


@dataclass
class Rungs:
    """The epochs at which a trial may be pruned, and the intermediate metrics measured at each so far."""

    epochs: Sequence[int] = ()
    should_prune: Callable[[list[dict[str, float]]], bool] = lambda _: False
    """Decides from the metrics of the rungs passed so far."""
    metrics: list[dict[str, float]] = field(default_factory=list)
    """The metrics at each rung passed."""
    stopped: bool = False

    def judge(self, member: Member) -> Network | None:
        """Measure the rungs that are due, as all are once training ends. Return the measured model."""
        due = [
            epoch for epoch in self.epochs[len(self.metrics) :] if epoch <= member.epoch or member.finished
        ]
        if not due:
            return None
        network = member.network()
        seen = intermediate_metrics(network, member.dataset)
        for _ in due:
            if not self.stopped:
                self.metrics.append(seen)
                self.stopped = self.should_prune(self.metrics)
        return network


def member_for(dataset: Dataset, settings: TrainSettings, *, seed: int, device: str) -> Member:
    return (ErasingMember if settings.model == "input" else Member)(
        dataset, settings, seed=seed, device=device
    )


class Training:
    """One trial's way through its epochs, with a checkpoint after each."""

    def __init__(
        self,
        member: Member,
        checkpoint: bytes | None,
        save_checkpoint: Callable[[bytes], None],
        rungs: Rungs | None = None,
    ) -> None:
        self.member, self.rungs, self._save = member, rungs or Rungs(), save_checkpoint
        self.seconds = 0.0
        """Its share of the time for which its packs have trained."""
        self.error: Exception | None = None
        """Why it failed, if it diverged or passed its time limit."""
        self._network: Network | None = None
        if checkpoint is not None:
            state = torch.load(io.BytesIO(checkpoint), weights_only=True, map_location="cpu")
            member.load_state_dict(state["trainer"])
            self.seconds, self.rungs.metrics = state["seconds"], state.get("glances", [])

    @property
    def has_ended(self) -> bool:
        return self.member.finished or self.rungs.stopped or self.error is not None

    def network(self) -> Network:
        return self.member.network() if self._network is None else self._network

    def end_epoch(self) -> Callable[[], None]:
        """Returns what saves its checkpoint."""
        self._network = self.rungs.judge(self.member)
        # A pruned epoch is not saved, so a retried task reaches the same rung and is pruned there too.
        if self.rungs.stopped:
            return lambda: None
        state = {"trainer": self.member.state_dict(), "seconds": self.seconds, "glances": self.rungs.metrics}
        torch.save(state, buffer := io.BytesIO())
        return partial(self._save, buffer.getvalue())


class _OutOfTime(Exception):
    """Ends a pack's epoch early."""


def train_pack(
    trainings: Sequence[Training],
    *,
    time_limit: float | None = None,
    on_step: OnStep = lambda _: None,
) -> Iterator[list[Training]]:
    """Trains trials of one `pack_key` to their ends. After each epoch it yields those that took part."""
    pack: Pack | ErasingMember | None = None
    while left := [training for training in trainings if not training.has_ended]:
        # A stop between two members' checkpoints leaves some an epoch ahead, and they wait.
        epoch = min(training.member.epoch for training in left)
        due = [training for training in left if training.member.epoch == epoch]
        due = due if all(training.member.packs for training in due) else due[:1]
        if isinstance(due[0].member, ErasingMember):
            pack = due[0].member
        elif pack is None or pack.members != [training.member for training in due]:
            pack = Pack([training.member for training in due])
        try:
            _run_epoch(pack, due, time_limit, on_step)
        except _OutOfTime:
            # The others begin this epoch again without it.
            slowest = max(due, key=lambda training: training.seconds)
            slowest.error = TimeoutError(f"Training passed `trial_time_limit` ({time_limit:g} s).")
        yield due


def _run_epoch(
    pack: Pack | ErasingMember, due: list[Training], time_limit: float | None, on_step: OnStep
) -> None:
    started, longest = time.monotonic(), max(training.seconds for training in due)

    def share() -> float:
        return (time.monotonic() - started) / len(due)

    def watch(stepping: bool) -> None:
        on_step(stepping)
        if time_limit is not None and longest + share() > time_limit:
            on_step(False)
            raise _OutOfTime

    diverged, seconds = pack.run_epoch(watch), share()
    for training in due:
        training.seconds += seconds
        training.error = diverged.get(training.member)
    saves = (training.end_epoch() for training in due if training.error is None)
    # A card would stand idle while a large pack's files went to storage one by one.
    with ThreadPoolExecutor(_WRITERS) as writers:
        list((map if due[0].member.device.type == "cpu" else writers.map)(operator.call, saves))


def train(
    dataset: Dataset,
    settings: TrainSettings,
    *,
    seed: int,
    device: str,
    checkpoint: bytes | None,
    save_checkpoint: Callable[[bytes], None],
    time_limit: float | None = None,
    rungs: Rungs | None = None,
    on_step: OnStep = lambda _: None,
) -> tuple[Network, dict[str, list[float]]]:
    """The network and the curves of one trial, trained as a pack of one."""
    training = Training(
        member_for(dataset, settings, seed=seed, device=device), checkpoint, save_checkpoint, rungs
    )
    for _ in train_pack([training], time_limit=time_limit, on_step=on_step):
        if training.error is not None:
            raise training.error
    return training.network(), training.member.curves


def score(
    network: Network, dataset: Dataset, suite: Suite, *, seed: int, device: str, folds: Sequence[Network] = ()
) -> dict[str, Scores]:
    """The scores on dev, and on test if the dataset has it.

    `folds` holds the network that was trained on each of `dataset.folds`. They give the scores on dev.
    """
    (found,) = score_pack([network], dataset, suite, seeds=[seed], device=device, folds=[folds])
    if isinstance(found, Exception):
        raise found
    return found


def score_trees(
    dataset: Dataset, settings: TrainSettings, *, seed: int, device: str, selection_rate: float | None = None
) -> dict[str, Scores]:
    """The full audit of the boosted trees as a reference, whose fair rule meets its bounds on dev.

    Where the dataset has a decision, the rule selects `selection_rate` of dev, as the model that it is
    matched to does.
    """
    networks = []
    for own in (dataset, *dataset.folds):
        if own.decision is not None and selection_rate is not None:
            own = replace(own, decision=Decision(select_rate=selection_rate))
        networks.append(network := Network(Architecture.of(settings, own)))
        fit_trees(network, settings, own, match=seed)
        finish(network, settings, own)
    return score(networks[0], dataset, "full", seed=seed, device=device, folds=networks[1:])


def score_pack(
    networks: Sequence[Network],
    dataset: Dataset,
    suite: Suite,
    *,
    seeds: Sequence[int],
    device: str,
    batch_attackers: bool = False,
    folds: Sequence[Sequence[Network]] = (),
    test_only: bool = False,
) -> list[dict[str, Scores] | Exception]:
    """What `score` gives or raises for each network. Only `errors.is_device_failure` ends them all.

    With `batch_attackers`, all attackers train together. That makes the fewest operations, which suits a GPU,
    but changes the rounding. Without it, no result depends on the other networks, to the last bit.
    `test_only` gives the same test figures sooner, without their intervals or the scores on dev.
    """

    def start(network: Network, seed: int, of_folds: Sequence[Network]) -> Scoring:
        held_out = [
            _encodings(own, replace(rows, schema=dataset.schema), seed, suite)
            for own, rows in zip(of_folds, dataset.folds, strict=True)
        ]
        model = _encodings(network, dataset, seed, suite)
        return Scoring(
            dataset.schema, model, held_out, suite=suite, seed=seed, device=device, test_only=test_only
        )

    starts = [partial(start, *own) for own in zip(networks, seeds, folds or [()] * len(seeds), strict=True)]
    order = sorted(range(len(networks)), key=lambda number: networks[number].architecture.width)
    found = score_together([starts[number] for number in order], batched=batch_attackers)
    return [found[order.index(number)] for number in range(len(networks))]


def _encodings(network: Network, dataset: Dataset, seed: int, suite: Suite) -> Encodings:
    assert network.output is not None
    discrete, adversaries = bool(network.output.config.get("levels")), network.architecture.adversaries
    see_label = adversaries is not None and adversaries.label_inputs > 0

    rebuilds = network.may_be_undone(dataset.schema) and (
        suite == "full" if dataset.schema.has_label else suite != "none"
    )
    kept, rows = None, slice(None, None, len(dataset.train) // MOST_FITTED_ROWS + 1)
    fitted = dataset.attack or dataset.train
    train = None if suite == "none" else encode_for_fitting(fitted, network.outputs, seed)
    if dataset.schema.measures_kept or rebuilds:
        is_encoded = train is not None and train.split is dataset.train
        h = train.h[rows] if train and is_encoded else network.outputs(dataset.train.features[rows]).h
        kept = Kept(dataset.train, rows, h)

    def encoded(split: Split) -> Encoded:
        h, logits, decisions = network.outputs(split.features)
        guesses = network.adversary_predictions(h, split.labels)
        found = Encoded(
            split, h, logits, guesses, decisions, discrete=discrete, adversaries_see_label=see_label
        )
        if split is dataset.test and dataset.incumbent is not None:
            found = replace(found, switched=switched(dataset, found))
        return replace(found, kept=kept.of(split, h)) if kept and dataset.schema.measures_kept else found

    model = Encodings(train, encoded(dataset.dev), None if dataset.test is None else encoded(dataset.test))
    if kept and rebuilds:
        reconstruct = kept.rebuilder.learned(dataset.dev.features, model.dev.h, seed)
        return Encodings(*(own and replace(own, reconstruction=reconstruct(own.h)) for own in model))  # type: ignore[arg-type]
    return model
