"""Settings that cannot fit in memory are refused before Ray starts, and no others."""

from dataclasses import replace
from unittest.mock import patch

import pytest
import torch

import fairfront
from fairfront import InputError
from fairfront.execution import runner
from fairfront.execution.footprint import footprint
from fairfront.execution.memory import Needs
from fairfront.spec.data import load_study_data
from fairfront.spec.schema import build_spec
from fairfront.spec.space import build_space
from fairfront_spaces.space import preset_names
from fairfront_train.datasets.dataset import Tokens
from fairfront_train.models.architecture import Architecture
from fairfront_train.models.network import Network
from fairfront_train.settings import TrainSettings
from fairfront_train.training.batches import Batch, BatchSampler, supervision_of
from tests.support import small
from tests.support.datasets import first_step, start

GIB = 2**30
HUGE = {"capacity": 16384, "k": 64}
WIDE = {"capacity": {"low": 8, "high": 16384}, "k": {"low": 1, "high": 64}}
DEFAULTS = build_space({}).defaults


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return load_study_data(build_spec(small.write_spec(tmp_path_factory.mktemp("data")), {})).dataset


@pytest.fixture
def drive():
    """On a machine of 8 GiB, stands for all that comes after the check."""
    with patch.object(runner, "total_memory", lambda: 8 * GIB), patch.object(runner, "drive") as stand_in:
        yield stand_in


def network_for(settings, dataset):
    return Network(Architecture.of(settings, dataset))


def size(tensors):
    return sum(tensor.nbytes for tensor in tensors)


@pytest.mark.parametrize(
    "params",
    [
        {"k": 0, "layers": 3, "head_hidden": 40},
        {"k": 4, "capacity": 96, "adversary_layers": 3, "adversary_sees_label": True, "batch_size": 100},
        {"k": 3, "capacity": 200, "lambda_diff": 1.0, "optimizer": "momentum", "layers": 0},
        {"table_encoder": "bins", "width": 4},
    ],
)
def test_the_estimate_is_that_of_a_real_training_step(monkeypatch, dataset, params):
    params = params | {"schedule": "joint", "dropout": 0.0}
    settings, estimate = TrainSettings(**params), footprint(DEFAULTS | params, dataset)
    member, kept = start(dataset, params), {}
    network, (stepper, _, rates) = member.model, first_step([member])
    sampler = BatchSampler(len(dataset.train), settings)
    first = next(sampler.batches([torch.Generator()], [supervision_of(dataset.train, "none")], member.device))

    # A batch is a view of the whole epoch's columns.
    first = Batch(*(column.clone() for column in first))

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        stepper.step(first, rates)
    for parameter in stepper.network.parameters():
        kept.pop(parameter.untyped_storage().data_ptr(), None)
    moments = [t for optimizer in member.optimizers.values() for t in optimizer.state_dict() if t.dim()]
    assert (estimate.weights, estimate.optimizer) == (size(network.parameters()), size(moments))
    assert 0.75 < estimate.activations / sum(storage.nbytes() for storage in kept.values()) < 1.1


def test_the_estimate_counts_an_lstm(dataset):
    texts = replace(dataset, text=Tokens(columns=2, vocabulary=500), table=None)
    assert footprint(DEFAULTS, texts).weights == size(network_for(TrainSettings(), texts).parameters())


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (
            HUGE,
            r"smallest trial .* has 8.0 GiB. In `space`, lower `capacity` \(16,384\) or `k` \(64\)",
        ),
        ({"baselines": {"big": HUGE}}, "The baseline 'big'"),
        (WIDE | {"starts": [HUGE]}, "A start"),
        ({"hidden": 16384, "layers": 16}, r"lower `hidden` \(16,384\) or `layers`"),
    ],
)
def test_what_cannot_fit_is_refused_before_anything_is_written(tmp_path, drive, space, message):
    with pytest.raises(InputError, match=message):
        fairfront.run(small.write_spec(tmp_path, space=space, gpus_per_trial=0))
    assert not drive.called and not (tmp_path / "out").exists()


def test_a_far_corner_gets_a_warning(tmp_path, drive, capsys):
    fairfront.run(small.write_spec(tmp_path, space=WIDE), quiet=True)
    assert drive.called and "Warning: The largest trial of the space needs" in capsys.readouterr().err


def test_only_trials_that_can_be_reached_count(dataset):
    def warning(space, **counts):
        return Needs.of(build_space(space), dataset, **counts).check(8 * GIB, "it", on_gpu=False)

    assert [warning(name, trials=60) for name in preset_names()] == [None] * len(preset_names())
    narrow = {"k": {"low": 0, "high": 64}, "baselines": {}}
    assert warning(narrow | {"capacity": {"value": 16384, "when": "k < 1"}}, trials=60) is None
    assert "largest" in warning(narrow | {"capacity": {"value": 16384, "when": "k == 7"}}, trials=60)
    assert warning(WIDE, trials=4) is None
    assert "will fail" in warning(HUGE, trials=60, begun=10)


def test_on_a_cluster_the_nodes_are_the_measure(tmp_path, drive):
    from fairfront.execution.tune import cluster
    from fairfront.execution.tune.environment import Placement

    fairfront.run(small.write_spec(tmp_path, space=HUGE, address="auto"), quiet=True)
    placement = Placement("auto", 1, 0, drive.call_args.args[4])

    def notices(memory, autoscales=False):
        nodes = [{"Alive": True, "Resources": {"CPU": 1, "memory": gib * GIB}} for gib in (1, memory)]
        stand_ins = {"join": print, "check_nodes": print, "autoscales": lambda: autoscales}
        with patch.multiple(cluster, **stand_ins), patch.object(cluster, "ray") as ray:
            ray.nodes.return_value, ray.cluster_resources.return_value, said = nodes, {}, []
            cluster.Cluster(placement, tmp_path).check(None, said.append)
        return said

    assert notices(2000) == []
    assert "largest node has 64.0 GiB" in notices(64, autoscales=True)[0]
    with pytest.raises(InputError, match=r"largest node has 64\.0 GiB"):
        notices(64)
