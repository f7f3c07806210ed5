"""Exports the model in SECOND over copies of FIRST, killing the nth export at its nth file operation."""

import gc
import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

from fairfront.exporting.writer import write_files
from fairfront.system.folders import files_in

_CHANGES = ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.symlink", "os.link", "os.chmod")


def export_until(operation, files):
    counter = itertools.count()

    def hook(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in _CHANGES) and next(counter) == operation:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)
    write_files(files, Path())


if __name__ == "__main__":
    first, second, results = map(Path, sys.argv[1:])
    files = {name: second / name for name in files_in(second)}
    # Or each child would copy the pages that its collector scans.
    gc.disable()
    for operation in itertools.count():
        out = shutil.copytree(first, results / f"{operation:03}")
        if not (child := os.fork()):
            os.chdir(out)
            export_until(operation, files)
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            sys.exit(status)
