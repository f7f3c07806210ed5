"""Starts a private Ray or joins a cluster, and counts how many trials fit."""

import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import ray

from fairfront.execution.messages import Setup
from fairfront_train.errors import InputError

_CONNECT_SECONDS = 5


@dataclass(frozen=True)
class Cluster:
    resources_per_trial: dict[str, float]
    can_grow: bool

    @classmethod
    def start(cls, setup: Setup, scratch: Path) -> Self:
        if setup.address is None:
            ray.init(address="local", include_dashboard=False, _temp_dir=str(scratch))
        else:
            _join(setup.address)
        has_gpus = ray.cluster_resources().get("GPU", 0) > 0
        gpus = float(has_gpus) if setup.gpus_per_trial is None else setup.gpus_per_trial
        cluster = cls({"CPU": setup.cpus_per_trial, "GPU": gpus}, can_grow=setup.address is not None)
        if not cluster.room():
            found = ray.cluster_resources()
            raise InputError(
                f"A trial asks for {setup.cpus_per_trial} CPUs and {gpus:g} GPUs, but this machine has "
                f"{found.get('CPU', 0):g} and {found.get('GPU', 0):g}. "
                "Lower `cpus_per_trial` or `gpus_per_trial`."
            )
        return cluster

    def room(self) -> int:
        fit = sum(self._fit(node["Resources"]) for node in ray.nodes() if node["Alive"])
        # One task more than fits is what tells an autoscaler to add a node.
        return fit + self.can_grow

    def _fit(self, node: dict[str, float]) -> int:
        fit = int(node.get("CPU", 0) // self.resources_per_trial["CPU"])
        if gpus := self.resources_per_trial["GPU"]:
            # A trial's share never spans two cards.
            fit = min(fit, int(node.get("GPU", 0)) * int(1 / gpus + 1e-9))
        return fit


def _join(address: str) -> None:
    host, _, port = address.rpartition(":")
    if address != "auto" and ("/" in address or not port.isdigit()):
        raise InputError(f"Write the Ray address as HOST:PORT or auto, not {address}.")
    try:
        if address != "auto":
            # Ray itself retries a dead address for minutes.
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        ray.init(address=address)
    except (OSError, OverflowError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None
