"""Exports SECOND over copies of FIRST/model, and kills the nth export at its nth file operation."""

import gc
import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

from fairfront.exporting.writer import write_files

_CHANGES = ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.chown", "os.chmod")


def export_until(operation, files, out):
    counter = itertools.count()

    def hook(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in _CHANGES) and next(counter) == operation:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)
    write_files(files, out)


if __name__ == "__main__":
    first, second, results = map(Path, sys.argv[1:])
    files = {path.relative_to(second).as_posix(): path for path in second.rglob("*") if path.is_file()}
    # Or each child would copy the pages that its collector scans.
    gc.disable()
    for operation in itertools.count():
        out = shutil.copytree(first, results / f"{operation:03}", symlinks=True) / "model"
        if not (child := os.fork()):
            export_until(operation, files, out)
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            sys.exit(status)
