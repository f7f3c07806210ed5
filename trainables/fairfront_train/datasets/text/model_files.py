"""Finds a Hugging Face model's files and reads what they say of it, without torch or transformers."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fairfront_train.errors import InputError
from fairfront_train.files import cache_folder

POOLINGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
"""The pooling modes of sentence-transformers, in the order in which it concatenates them."""

_DESCRIPTIONS = (
    "config.json",
    "modules.json",
    "sentence_bert_config.json",
    "*_Pooling/config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
)
_OLDER_TOKENIZERS = ("added_tokens.json", "vocab.txt", "vocab.json", "merges.txt", "*.model")
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors")
_WIDTH_KEYS = ("hidden_size", "dim", "d_model", "n_embd", "emb_dim")


@dataclass(frozen=True)
class ModelFiles:
    name: str
    """The model's name or folder, as the user gave it."""
    folder: Path
    revision: str | None
    """The hub's commit; None for a folder."""

    @cached_property
    def digests(self) -> dict[str, str]:
        """The SHA-256 of each file that decides what the model computes."""
        older = () if (self.folder / "tokenizer.json").is_file() else _OLDER_TOKENIZERS
        paths = [
            path for pattern in (*_DESCRIPTIONS, *older, *_WEIGHTS) for path in self.folder.glob(pattern)
        ]
        # An export that was killed leaves links to nothing, for the files of the model that is not there.
        paths = [path for path in paths if path.exists()]
        return {path.relative_to(self.folder).as_posix(): _sha256(path) for path in sorted(paths)}

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.digests).encode()).hexdigest()[:24]

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.read("config.json")

    @cached_property
    def modules(self) -> dict[str, str]:
        """The folder of each step of a sentence-transformers model, by its class."""
        steps = self.read("modules.json", list)
        return {str(step.get("type")).rpartition(".")[2]: str(step.get("path")) for step in steps}

    @cached_property
    def pooling(self) -> list[str]:
        if "Pooling" not in self.modules:
            return ["mean"]
        name = f"{self.modules['Pooling']}/config.json"
        if name not in self.digests:
            raise InputError(f"The encoder {self.name!r} lacks {name}, which its modules.json names.")
        stated = self.read(name)
        modes = stated.get("pooling_mode") or [mode for key, mode in POOLINGS.items() if stated.get(key)]
        modes = [modes] if isinstance(modes, str) else modes
        if not modes or not set(modes) <= set(POOLINGS.values()):
            raise InputError(f"The encoder {self.name!r} pools in a way that is not known: {modes}.")
        return modes

    @property
    def width(self) -> int:
        """The number of dimensions of a text's vector."""
        for key in _WIDTH_KEYS:
            if isinstance(self.config.get(key), int):
                return self.config[key] * len(self.pooling)
        raise InputError(f"{self.name!r} is no text encoder: its config.json gives no hidden size.")

    @property
    def token_limit(self) -> int | None:
        """The longest input that the model can take, if it has a limit."""
        positions = self.config.get("max_position_embeddings") or self.config.get("n_positions")
        # RoBERTa and its relatives keep two positions for padding, and so have 514.
        return positions - 2 * (positions % 64 == 2) if isinstance(positions, int) and positions > 2 else None

    def read(self, name: str, kind: type = dict) -> Any:
        """A JSON file's content; empty if there is no such file."""
        try:
            content = json.loads((self.folder / name).read_bytes())
        except FileNotFoundError:
            return kind()
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {name} of the encoder {self.name!r}: {error}") from None
        if not isinstance(content, kind):
            raise InputError(f"{name} of the encoder {self.name!r} is damaged.")
        return content

    def check(self, expected: dict[str, str], advice: str) -> None:
        """Refuse files that differ from the expected digests. Only extra weight files are harmless."""
        for name in [*expected, *(name for name in self.digests if not is_weights(name))]:
            if self.digests.get(name) != expected.get(name):
                fault = (
                    "is new"
                    if name not in expected
                    else "has changed"
                    if name in self.digests
                    else "is missing"
                )
                raise InputError(f"The encoder's file {self.folder / name} {fault}. {advice}")


def is_weights(name: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in _WEIGHTS)


def require_transformers() -> None:
    if not all(find_spec(package) for package in ("transformers", "tokenizers", "huggingface_hub")):
        raise InputError(
            "A Hugging Face encoder needs the transformers package: `pip install 'transformers>=5'`. "
            "`encoder: lstm` needs nothing more."
        )


def find_model(name: str, revision: str | None = None) -> ModelFiles:
    """Find a model in a folder or on the Hugging Face hub. It is downloaded only if it is not cached."""
    require_transformers()
    path = os.path.expanduser(name)
    if revision is None and os.path.isdir(path):
        files = ModelFiles(name, Path(path).absolute(), None)
    elif name.startswith(("/", ".", "~")) or os.path.isfile(path):
        raise InputError(f"The encoder {name!r} is no folder. Name one that `save_pretrained` wrote.")
    else:
        folder = _snapshot(name, revision)
        files = ModelFiles(name, folder, folder.name)
    if fault := _fault(files):
        raise InputError(f"The encoder {name!r} {fault}")
    return files


def _fault(files: ModelFiles) -> str | None:
    folder = files.folder
    if not (folder / "config.json").is_file():
        return "has no config.json, so it is no transformers model."
    shards = set(files.read("model.safetensors.index.json").get("weight_map", {}).values())
    if not all(is_weights(name) and (folder / name).is_file() for name in shards or ["model.safetensors"]):
        return (
            "has no complete weights as safetensors, and pickles are never loaded. If you trust it, load it "
            "with transformers, save it with `save_pretrained`, and name that folder."
        )
    if not any(any(folder.glob(pattern)) for pattern in ("tokenizer.json", *_OLDER_TOKENIZERS[1:])):
        return "has no tokenizer. Save the tokenizer into the same folder, with `save_pretrained`."
    return None


def _snapshot(name: str, revision: str | None) -> Path:
    from huggingface_hub import constants, errors, snapshot_download

    def fetch(local: bool) -> Path:
        patterns = [*_DESCRIPTIONS, *_OLDER_TOKENIZERS, *_WEIGHTS]
        return Path(
            snapshot_download(name, revision=revision, allow_patterns=patterns, local_files_only=local)
        )

    cached = None
    with suppress(OSError, ValueError):
        folder = fetch(local=True)
        cached = None if _fault(ModelFiles(name, folder, folder.name)) else folder
    # transformers leaves out the files that say how a model pools, so its copy may be only a part.
    if cached and ((cached / "modules.json").is_file() or _complete_marker(cached).exists()):
        return cached

    reporting, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
        folder = fetch(local=False)
    except Exception as error:  # The hub's client raises those of whichever HTTP library it uses.
        if cached:
            return cached
        if isinstance(error, errors.GatedRepoError):
            cause = "The hub gives it only to those who accept its terms and run `hf auth login`"
        elif isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
            cause = "No folder has that name, and no model of the Hugging Face hub"
        else:
            cause = "No folder has that name, and the Hugging Face hub does not give it or cannot be reached"
        raise InputError(
            f"Cannot find the encoder {name!r}. {cause}. `encoder` is `lstm`, a folder, or a name such as "
            "sentence-transformers/all-MiniLM-L6-v2."
        ) from error
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = reporting
    with suppress(OSError):
        _complete_marker(folder).parent.mkdir(parents=True, exist_ok=True)
        _complete_marker(folder).touch()
    return folder


def _complete_marker(snapshot: Path) -> Path:
    return cache_folder() / "downloaded" / snapshot.name


def _sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read the encoder's file {path}: {error.strerror}.") from error
