"""Plays the programs that the Slurm script calls, and Ray's module. Each call is noted in $STAGE/calls."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

STAGE = Path(os.environ["STAGE"])


def note(words):
    call = {
        "words": words,
        "pid": os.getpid(),
        "environment": dict(os.environ),
        "asks_metadata": not (Path.home() / "ray_bootstrap_config.yaml").exists(),
        "workers": workers(),
    }
    with (STAGE / "calls").open("a") as file:
        file.write(json.dumps(call) + "\n")


def workers():
    return len(list(STAGE.glob("worker-*")))


def init(address):
    assert (STAGE / "head").read_text() == address


def nodes():
    alive = 1 + workers()
    # The last worker is slow: it joins only after somebody has looked and missed it.
    if alive > 1:
        (STAGE / "looked").touch()
    return [{"Alive": True}] * alive + [{"Alive": False}]


def end_head(*_):
    """Slurm signals a job that it requeues, which may be while the script is cleaning up."""
    time.sleep(0.1)
    os.kill(os.getppid(), signal.SIGTERM)
    time.sleep(0.1)
    sys.exit()


def ray(command, *arguments):
    options = dict(argument.partition("=")[::2] for argument in arguments)
    head = STAGE / "head"
    if command == "health-check":
        return not head.exists() or head.read_text() != options["--address"]
    role = "head" if "--head" in options else "worker"
    if os.environ.get("BROKEN") == role:
        return 1
    if role == "head":
        signal.signal(signal.SIGTERM, end_head)
        head.write_text(f"{options['--node-ip-address']}:{options['--port']}")
    else:
        init(options["--address"])
        while os.environ["SLURM_PROCID"] != "0" and not (STAGE / "looked").exists():
            time.sleep(0.02)
        (STAGE / f"worker-{os.environ['SLURM_PROCID']}").touch()
    return signal.pause()


def srun(*arguments):
    count = next(int(word.partition("=")[2]) for word in arguments if word.startswith("--ntasks="))
    command = arguments[arguments.index("ray") :]
    tasks = [subprocess.Popen(command, env=os.environ | {"SLURM_PROCID": str(n)}) for n in range(count)]
    signal.signal(signal.SIGTERM, lambda *_: [task.terminate() for task in tasks])
    return max(task.wait() for task in tasks)


def fairfront(*_):
    """Ends at once with $STATUS, or waits to be stopped, saves, and ends with $STATUS_WHEN_STOPPED."""
    if "STATUS" in os.environ:
        return int(os.environ["STATUS"])
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    (STAGE / "running").touch()
    signal.sigwait([signal.SIGTERM])
    time.sleep(0.3)
    note(["saved"])
    return int(os.environ.get("STATUS_WHEN_STOPPED", 143))


def hostname(flag):
    print({"-i": "127.0.1.1", "-I": "2001:db8::7 192.0.2.7 192.0.2.8 "}[flag])


if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    note([name, *arguments])
    programs = {"ray": ray, "srun": srun, "fairfront": fairfront, "hostname": hostname}
    sys.exit(0 if name == "scontrol" else programs[name](*arguments))
