"""The Ray process: starts or joins Ray, and runs a fresh Tuner over the tasks that the driver sends."""

import os
import shutil
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from fairfront.execution.processes import end_session


def _leave(scratch: Path) -> NoReturn:
    end_session(os.getpid())
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


def _leave_with_driver(scratch: Path) -> None:
    os.read(sys.stdin.fileno(), 1)
    _leave(scratch)


def main() -> None:
    descriptor, scratch = int(sys.argv[1]), Path(sys.argv[2])
    os.set_inheritable(descriptor, False)
    threading.Thread(target=_leave_with_driver, args=(scratch,), daemon=True).start()
    try:
        # Imported after the watch has begun, since Ray takes seconds to load.
        from fairfront.execution.relay import serve

        serve(Connection(descriptor), scratch)
    except BaseException:
        traceback.print_exc()
    _leave(scratch)


if __name__ == "__main__":
    main()
