"""fairlib's side of epoch.py, run in fairlib's own environment.

Each line of input holds fairlib's options. The answer holds one epoch's CPU time and the model's size.
"""

import json
import os
import sys
import time
from unittest.mock import MagicMock


def stub_unused_imports() -> None:
    # fairlib imports these for images, text, downloads and plots. Training on vectors uses none.
    for unused in (
        "torchvision",
        "torchvision.datasets",
        "torchvision.transforms",
        "transformers",
        "jsonlines",
        "requests",
        "fairlib.src.analysis",
    ):
        sys.modules[unused] = MagicMock()


def main() -> None:
    # fairlib logs to standard output, so the answers take a copy of it and the rest goes to standard error.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    stub_unused_imports()
    from fairlib import BaseOptions, networks
    from fairlib.src.networks.utils import train_epoch

    current = None
    for line in sys.stdin:
        if line != current:
            current = line
            state = BaseOptions().get_state(args=json.loads(line), silence=True)
            model = networks.get_main_model(state)
        started = time.process_time()
        train_epoch(model, state.opt.train_generator, state, epoch=0)
        seconds = time.process_time() - started
        models = [model, *state.discriminator.subdiscriminators]
        answer = {
            "seconds": seconds,
            "rows": len(state.opt.train_generator.dataset),
            "weights": sum(weight.numel() for part in models for weight in part.parameters()),
            "difference_loss": hasattr(state.discriminator, "diff_loss"),
        }
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
