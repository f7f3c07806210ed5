"""The Ray process, with a driver that follows a script and tasks that only say which process ran them.

python -m tests.support.scripted SCRATCH
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

from ray import tune

from fairfront.core.tasks import Task
from fairfront.execution.messages import Capacity, Done, Setup
from fairfront.execution.tune import relay
from fairfront.store.artifacts import ArtifactStore
from fairfront.system.processes import end_session


class Meeting(tune.Trainable):
    """Ends once its whole batch has begun, so that each task of a batch has a worker of its own."""

    def setup(self, config, shared, requirements):
        self._meeting_place = shared.storage

    def reset_config(self, new_config):
        return True

    def step(self):
        task = json.loads(self.config["task"])
        self._meeting_place.save_checkpoint(str(task["number"]), b"")
        while any(
            self._meeting_place.load_checkpoint(str(other)) is None for other in task["settings"]["batch"]
        ):
            time.sleep(0.05)
        return {"done": True, "outcome": json.dumps({"warnings": [str(os.getpid())]})}


def script():
    """Is sent each event, and yields the answer. Returns each batch's workers."""
    assert isinstance((yield), Capacity)
    workers = []
    for batch in ([0, 1], [2, 3], [4]):
        if batch == [4]:
            for worker in workers[-1]:
                os.kill(worker, signal.SIGKILL)
        events = [(yield [Task("search", number, settings={"batch": batch}) for number in batch])]
        while len(events) < len(batch):
            events.append((yield []))
        assert all(isinstance(event, Done) for event in events), events
        workers.append(sorted(int(event.outcome.warnings[0]) for event in events))
    return workers


class Driver:
    def __init__(self):
        self._script = script()
        next(self._script)

    def send(self, event):
        try:
            self._answer = self._script.send(event)
        except (StopIteration, AssertionError) as end:
            print("RESULT", json.dumps(getattr(end, "value", str(end))), flush=True)
            end_session(os.getpid())
            os._exit(0)

    def recv(self):
        return self._answer


if __name__ == "__main__":
    scratch = Path(sys.argv[1])
    relay.TaskRunner = Meeting
    relay.receive_large = lambda _: Setup(None, ArtifactStore.at(scratch), None, 0.5, 0, None)
    relay.serve(Driver(), scratch)
