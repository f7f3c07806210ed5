"""The Ray process: starts or joins Ray, and runs a fresh Tuner over the tasks that the driver sends."""

import os
import shutil
import sys
import traceback
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from fairfront.system.imports import lasting_objects
from fairfront.system.lifeline import watch_parent
from fairfront.system.processes import end_session


def _leave(scratch: Path) -> NoReturn:
    end_session(os.getpid())
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


def main() -> None:
    descriptor, scratch = int(sys.argv[1]), Path(sys.argv[2])
    os.set_inheritable(descriptor, False)
    watch_parent(partial(_leave, scratch))
    try:
        # Imported after the watch has begun, since Ray takes seconds to load.
        with lasting_objects():
            from fairfront.execution.tune.relay import serve

        serve(Connection(descriptor), scratch)
    except BaseException:
        traceback.print_exc()
    _leave(scratch)


if __name__ == "__main__":
    main()
