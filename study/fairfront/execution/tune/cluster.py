"""Starts a private Ray or joins a cluster, and counts how many trials fit."""

import math
import socket
import time
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import joblib
import ray

from fairfront.execution.executor import CPU_PACK_SIZE, GPU_PACK_SIZE
from fairfront.execution.tune.environment import Placement
from fairfront.execution.tune.nodes import Requirements, autoscales, card_memory, check_nodes
from fairfront.system.credentials import without_password
from fairfront_train.errors import InputError

_CONNECT_SECONDS = 5
# Workers that were started together with the head may still be on their way.
_GRACE_SECONDS = 10
# Small trials and some attackers run on the cores, so each core gets a worker, within these bounds.
_WORKERS_ON_A_CARD = 4, 16
_FITS_ANY_CARD = 2**29
# A larger worker needs room for its packs, its attackers and its CUDA context too.
_COPIES_ON_A_CARD, _SPARE_BYTES = 3, 2**31
_UNUSABLE_GPU = "Ray lists a GPU, but torch cannot use it through CUDA, so trials run on the CPU."


class Cluster:
    def __init__(self, placement: Placement, scratch: Path, *, card_bytes: float = math.inf) -> None:
        """`card_bytes` are those of the data and the largest trial, if they are known."""
        self._card_bytes, self._card_memory = card_bytes, 0
        self.is_local = placement.address is None
        if placement.address is None:
            # Ray's own count ignores CPU affinity, by which Slurm and taskset share out a machine.
            cpus = joblib.cpu_count()
            ray.init(address="local", num_cpus=cpus, include_dashboard=False, _temp_dir=str(scratch))
        else:
            join(placement.address)
        self._cpus, self._gpus_asked = placement.cpus_per_trial, placement.gpus_per_trial
        self._gpus = self._default_gpus()
        self._needs = placement.needs
        self.sure_workers = placement.sure_workers * self.is_local

    @property
    def resources_per_trial(self) -> dict[str, float]:
        return {"CPU": self._cpus, "GPU": self._gpus}

    @property
    def pack_size(self) -> int:
        """With more threads than one, BLAS would round a trial's sums differently in each pack."""
        return GPU_PACK_SIZE if self._gpus else CPU_PACK_SIZE if self._cpus <= 1 else 1

    @cached_property
    def autoscales(self) -> bool:
        return not self.is_local and autoscales()

    def check(self, requirements: Requirements, notify: Callable[[str], None]) -> None:
        """Refuses a study that this cluster can never run."""
        self._inspect_cards(notify)
        deadline = time.monotonic() + _GRACE_SECONDS
        if not self._fitting_nodes() and self.autoscales:
            advice = " For GPU nodes, set `gpus_per_trial`." if self._gpus_asked is None else ""
            notify(f"No node has {self._request()} yet. Waiting for the autoscaler to add one.{advice}")
            return
        while not self._fitting_nodes():
            if self.is_local or time.monotonic() > deadline:
                raise InputError(self._shortage())
            time.sleep(0.5)
            if (gpus := self._default_gpus()) != self._gpus:
                self._gpus = gpus
                self._inspect_cards(notify)
        if not self.is_local:
            self._check_memory(notify)
            check_nodes(self._fitting_nodes(), requirements)

    def slots(self) -> int:
        """How many jobs the nodes could run at once."""
        return sum(map(self._fit, ray.nodes()))

    def has_given_a_place(self) -> bool:
        """Whether resources are set aside for this process. A placement group's id ends with its job's."""
        job = ray.get_runtime_context().get_job_id()
        groups = ray.util.placement_group_table()
        return any(name.endswith(job) and group["state"] == "CREATED" for name, group in groups.items())

    def _check_memory(self, notify: Callable[[str], None]) -> None:
        # Ray declares a node's memory in two parts, and a trial is held to neither.
        memory = max(
            sum(node["Resources"].get(part, 0) for part in ("memory", "object_store_memory"))
            for node in self._fitting_nodes()
        )
        check = partial(self._needs.check, int(memory), "the cluster's largest node", on_gpu=self._gpus > 0)
        if warning := check(may_grow=True):
            check(may_grow=self.autoscales)
            notify(f"Warning: {warning}")

    def _inspect_cards(self, notify: Callable[[str], None]) -> None:
        """On a cluster a given `gpus_per_trial` stands, since it may be meant for nodes yet to come."""
        if not self._gpus or (self._gpus_asked and not self.is_local):
            return
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]
        # With no answer Ray is believed, and a worker warns if it was wrong.
        if not nodes or (memory := card_memory(nodes)) is None:
            return
        if not memory:
            self._gpus_asked = 0
            notify(_UNUSABLE_GPU)
        self._card_memory = memory
        self._gpus = self._default_gpus()

    def _default_gpus(self) -> float:
        if self._gpus_asked is not None:
            return self._gpus_asked
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]
        if not nodes:
            return 0.0
        cores = max(math.ceil(own.get("CPU", 0) // self._cpus / own["GPU"]) for own in nodes)
        return share_of_card(cores, self._card_bytes, self._card_memory)

    def _fitting_nodes(self) -> list[dict[str, Any]]:
        return [node for node in ray.nodes() if self._fit(node)]

    def _fit(self, node: dict[str, Any]) -> int:
        resources = node["Resources"] if node["Alive"] else {}
        fit = int(resources.get("CPU", 0) // self._cpus)
        if self._gpus:
            # A trial's share never spans two cards.
            fit = min(fit, int(resources.get("GPU", 0)) * int(1 / self._gpus + 1e-9))
        return fit

    def _request(self) -> str:
        return f"{self._cpus} CPUs and {self._gpus:g} GPUs"

    def _shortage(self) -> str:
        sizes = {
            (n["Resources"].get("CPU", 0), n["Resources"].get("GPU", 0)) for n in ray.nodes() if n["Alive"]
        }
        found = ", or ".join(f"{cpus:g} and {gpus:g}" for cpus, gpus in sorted(sizes))
        where = "this machine has" if self.is_local else "the cluster does not autoscale, and its nodes have"
        return (
            f"A trial asks for {self._request()}, but {where} {found}. "
            "Lower `cpus_per_trial` or `gpus_per_trial`, or add a node."
        )


def share_of_card(cores: int, needed: float, memory: int) -> float:
    """For a worker that holds `needed` bytes on a card of that `memory`."""
    workers: float = min(max(cores, _WORKERS_ON_A_CARD[0]), _WORKERS_ON_A_CARD[1])
    if needed > _FITS_ANY_CARD:
        workers = max(min(workers, memory // (_COPIES_ON_A_CARD * needed + _SPARE_BYTES)), 1)
    # Ray counts in ten-thousandths.
    return 10_000 // workers / 10_000


def join(address: str) -> None:
    host, _, port = address.rpartition(":")
    if address != "auto" and (set(address) & set("/@?=") or not port.isdigit()):
        raise InputError(
            f"Write the Ray address as HOST:PORT or auto, not {without_password(address)}. A token goes in "
            "RAY_AUTH_TOKEN. For a URL, use `fairfront submit`."
        )
    try:
        if address != "auto":
            # Ray itself retries a dead address for minutes.
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        ray.init(address=address)
    except (OSError, OverflowError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None
