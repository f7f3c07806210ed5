"""Runs an ONNX file on the old onnxruntimes that `make old-runtimes` installs, each in its own process."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

from packaging.version import Version

_FOLDER = Path(__file__).parents[2] / ".venv-onnxruntime"
_FIRST_WITH_TREES = Version("1.23")
_PROGRAM = """
import pickle, sys, onnxruntime
assert onnxruntime.__version__ == sys.argv[1]
content, inputs = pickle.load(sys.stdin.buffer)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
pickle.dump(onnxruntime.InferenceSession(content, options).run(None, inputs), sys.stdout.buffer)
"""


def outputs(content, inputs):
    """Those of each runtime, except one that is too old for the file's trees, which must refuse it."""
    runtimes, found = sorted(_FOLDER.glob("*")), []
    assert runtimes or not os.environ.get("CI"), "CI needs `make old-runtimes`"
    for runtime in runtimes:
        done = subprocess.run(
            [sys.executable, "-c", _PROGRAM, runtime.name],
            input=pickle.dumps((content, inputs)),
            env=os.environ | {"PYTHONPATH": str(runtime)},
            capture_output=True,
        )
        if b"TreeEnsemble" in content and Version(runtime.name) < _FIRST_WITH_TREES:
            assert b"Unsupported model IR version" in done.stderr, runtime.name
        else:
            assert done.returncode == 0, f"{runtime.name}: {done.stderr.decode()}"
            found.append(pickle.loads(done.stdout))
    return found
