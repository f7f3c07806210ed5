"""The Ray process: starts or joins Ray, and runs a fresh Tuner over the jobs that the driver sends."""

import shutil
import sys
import traceback
from pathlib import Path

from fairfront.system.imports import lasting_objects
from fairfront.system.processes import Parent


def main() -> None:
    scratch = Path(sys.argv[-1])
    parent = Parent(clean_up=lambda: shutil.rmtree(scratch, ignore_errors=True))
    # Tune would import MLflow only to see whether its own logger is in use, which takes a second.
    sys.modules["mlflow"] = None  # type: ignore[assignment]
    try:
        # Imported after the watch has begun, since Ray takes seconds to load.
        with lasting_objects():
            from fairfront.execution.tune.tuner import serve

        serve(parent.channel, scratch)
    except BaseException:
        traceback.print_exc()
    parent.leave()


if __name__ == "__main__":
    main()
