"""Finds out, before any trial, whether a cluster's nodes can work for this study."""

import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fairfront.errors import StudyError
from fairfront.store.artifacts import ArtifactStore
from fairfront.system.versions import differences, package_versions
from fairfront_train.errors import InputError

# Those that decide what a trial computes. Ray itself refuses a node with another Ray or Python.
_MUST_MATCH = ("fairfront", "lightgbm", "numba", "numpy", "scikit-learn", "torch")
_ANSWER_SECONDS = 20


@dataclass(frozen=True)
class Requirements:
    storage: ArtifactStore
    probe: bytes
    versions: dict[str, str]

    @classmethod
    def of_driver(cls, storage: ArtifactStore) -> "Requirements":
        versions = package_versions()
        return cls(storage, storage.leave_probe(), {name: versions[name] for name in _MUST_MATCH})

    def unmet(self) -> str | None:
        """Why the machine that this runs on cannot take a trial."""
        if mismatch := differences(self.versions, package_versions()):
            return f"It has {mismatch}. Install the driver's versions on every node."
        try:
            self.storage.check_probe(self.probe)
        except StudyError as error:
            return str(error)
        return None


def unfit_node(address: str, reason: str) -> str:
    return f"The node {address} cannot run trials. {reason}"


def check_nodes(nodes: list[dict[str, Any]], requirements: Requirements) -> None:
    """A node that is slow to answer, or joins later, is checked by its first worker."""
    asked = {_on(node, Requirements.unmet, requirements): node["NodeManagerAddress"] for node in nodes}
    answers = ray.wait(list(asked), num_returns=len(asked), timeout=_ANSWER_SECONDS)[0] if asked else []
    for answer in answers:
        try:
            reason = ray.get(answer)
        except ray.exceptions.RayTaskError as error:
            last_line = str(error).strip().splitlines()[-1]
            reason = f"Install fairfront on it, or use `fairfront submit`, which ships it. {last_line}"
        except ray.exceptions.RayError:
            continue
        if reason:
            raise InputError(unfit_node(asked[answer], reason))


def card_memory(nodes: list[dict[str, Any]]) -> int | None:
    """The bytes of the smallest card that torch can use: 0 if there is none, and None with no answer.

    Ray also lists Apple's GPUs, and those of a CPU build of torch.
    """
    try:
        found = ray.get([_on(node, _cards, max_calls=1) for node in nodes], timeout=_ANSWER_SECONDS)
    except ray.exceptions.RayError:
        return None
    return min((size for sizes in found for size in sizes), default=0)


def _cards() -> list[int]:
    # Ray may hide the cards from a task that holds none, and other studies may hold them all.
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        del os.environ["CUDA_VISIBLE_DEVICES"]
    import torch

    count = torch.cuda.device_count() * torch.cuda.is_available()
    return [torch.cuda.get_device_properties(card).total_memory for card in range(count)]


def autoscales() -> bool:
    """Ray has no call for this, but only the head of a fixed cluster runs a monitor with no configuration."""
    head = next(
        node for node in ray.nodes() if node["Alive"] and "node:__internal_head__" in node["Resources"]
    )
    port = ray.get_runtime_context().gcs_address.rpartition(":")[2]
    with suppress(ray.exceptions.RayError):
        return not ray.get(_on(head, _runs_plain_monitor, port), timeout=_ANSWER_SECONDS)
    return False


def _runs_plain_monitor(port: str) -> bool:
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        is_monitor = any("autoscaler" in word and word.endswith("monitor.py") for word in words)
        if is_monitor and any(
            word.startswith("--gcs-address") and word.endswith(f":{port}") for word in words
        ):
            return not any(word.startswith("--autoscaling-config") for word in words)
    return False


def _on(node: dict[str, Any], function: Any, *arguments: Any, **options: Any) -> Any:
    there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
    task = ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=there, **options)(function)
    return task.remote(*arguments)
