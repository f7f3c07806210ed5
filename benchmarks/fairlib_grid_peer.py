"""fairlib's side of fairlib_grid.py, run in fairlib's own environment.

Reads a list of fairlib's options and trains a model for each. Writes, to the file named by the argument,
the predictions at the epoch that fairlib itself chose on dev.
"""

import json
import sys
from pathlib import Path

import torch
from epoch_fairlib import stub_unused_imports


def main() -> None:
    stub_unused_imports()
    from fairlib import BaseOptions, networks

    kept = []
    for options in json.load(sys.stdin):
        state = BaseOptions().get_state(args=options, silence=True)
        # fairlib ignores an option that it does not know.
        assert len(state.discriminator.subdiscriminators) == options["adv_num_subDiscriminator"]
        assert hasattr(state.discriminator, "diff_loss") == (options["adv_diverse_lambda"] > 0)
        networks.get_main_model(state).train_self()
        best = torch.load(Path(state.model_dir) / "BEST_checkpoint.pth.tar", weights_only=False)
        kept.append({part: list(map(int, best[f"{part}_predictions"])) for part in ("dev", "test")})
    Path(sys.argv[1]).write_text(json.dumps(kept))


if __name__ == "__main__":
    main()
