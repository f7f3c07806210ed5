"""Runs a frozen encoder on a cluster's cards, in shards, from a Ray process of its own."""

import logging
import pickle
import sys
import tempfile
import traceback
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any

from fairfront.execution.tune.environment import ray_environment
from fairfront.system.channel import Channel, ChannelClosed
from fairfront.system.processes import ChildProcess, Parent

_AHEAD = 2
"""The shards that wait for each card."""
_log = logging.getLogger(__name__)


def encode_on_cluster(address: str, patience: float, model: Any, shards: Iterable[Any]) -> Iterator[Any]:
    """An `Encode`. What the cluster cannot do, for want of a card or a library, is done here."""
    from fairfront_train.datasets.text.frozen import encode_here

    left, sent = iter(shards), deque[Any]()
    with tempfile.TemporaryDirectory(prefix="ff-") as folder:
        environment, log = ray_environment(Path(folder), local=False), Path(folder, "ray.log")
        with ChildProcess(__name__, [address], environment=environment, log=log, cwd=Path(folder)) as child:
            try:
                if cards := child.channel.receive(patience):
                    child.channel.send(pickle.dumps(model))
                while cards:
                    for shard in islice(left, _AHEAD * cards - len(sent)):
                        sent.append(shard)
                        child.channel.send(shard)
                    if not sent:
                        return
                    if not hasattr(answer := child.channel.receive(patience), "shape"):
                        _log.warning(
                            "The cluster's GPUs cannot encode the texts: %s", answer or "none answered."
                        )
                        break
                    sent.popleft()
                    yield answer
            except ChannelClosed:
                # The study says why, when it joins the cluster itself.
                pass
    yield from encode_here(model, chain(sent, left))


class _Encoder:
    def __init__(self, model: bytes) -> None:
        self._model = pickle.loads(model)

    def encode(self, shard: Any) -> Any:
        from fairfront_train.datasets.text.frozen import encode_shard
        from fairfront_train.trial import default_device

        return encode_shard(self._model, shard, default_device())


def _serve(driver: Channel, address: str) -> None:
    import ray

    from fairfront.execution.tune.cluster import join

    join(address)
    driver.send(cards := int(ray.available_resources().get("GPU", 0)))
    model = ray.put(driver.receive())
    actor = ray.remote(num_cpus=0, num_gpus=1)(_Encoder)
    encoders, begun = cycle([actor.remote(model) for _ in range(cards)]), deque[Any]()
    while True:
        while (shard := driver.receive(0 if begun else None)) is not None:
            begun.append(next(encoders).encode.remote(shard))
        try:
            driver.send(ray.get(begun.popleft()))
        except ray.exceptions.RayError as error:
            driver.send(str(error).strip().rpartition("\n")[2])


if __name__ == "__main__":
    parent = Parent()
    try:
        _serve(parent.channel, sys.argv[-1])
    except BaseException:
        traceback.print_exc()
    parent.leave()
