"""Finds a Hugging Face model's files and checks them, without torch or transformers."""

import hashlib
import json
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fairfront_train.errors import InputError
from fairfront_train.files import cache_folder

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
_STEP_WEIGHTS = "[0-9]*/model.safetensors"
_PROMPTS = "config_sentence_transformers.json"
_OF_WHOLE_MODELS = (
    _PROMPTS,
    "sentence_*_config.json",
    "chat_template.jinja",
    "[0-9]*/config.json",
    _STEP_WEIGHTS,
)


@dataclass(frozen=True)
class ModelFiles:
    name: str
    """The model's name or folder, as the user gave it."""
    folder: Path
    revision: str | None
    """The hub's commit; None for a folder."""
    whole: bool = True
    """Whether the model's prompts and all its steps count. They did not in fairfront 0.1.0."""

    @cached_property
    def digests(self) -> dict[str, str]:
        """The SHA-256 of each file that decides what the model computes."""
        older = () if (self.folder / "tokenizer.json").is_file() else _OLDER_TOKENIZERS
        patterns = *_patterns(self.whole), *older
        # A killed export of fairfront 0.1.0 left links to nothing.
        paths = {path for pattern in patterns for path in self.folder.glob(pattern) if path.exists()}
        return {path.relative_to(self.folder).as_posix(): _sha256(path) for path in sorted(paths)}

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.digests).encode()).hexdigest()[:24]

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.read("config.json")

    @cached_property
    def steps(self) -> dict[str, str]:
        """The folder of each step of a sentence-transformers model, by its class."""
        steps = self.read("modules.json", list)
        return {str(step.get("type")).rpartition(".")[2]: str(step.get("path")) for step in steps}

    @property
    def token_limit(self) -> int:
        """The longest input that the model has positions for."""
        positions = self.config.get("max_position_embeddings") or self.config.get("n_positions")
        if not isinstance(positions, int) or positions <= 2:
            return sys.maxsize
        # RoBERTa and its relatives keep two positions for padding, and so have 514.
        return positions - 2 * (positions % 64 == 2)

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
    return any(fnmatch(name, pattern) for pattern in (*_WEIGHTS, _STEP_WEIGHTS))


def _patterns(whole: bool) -> tuple[str, ...]:
    return *_DESCRIPTIONS, *_WEIGHTS, *(_OF_WHOLE_MODELS if whole else ())


def require_transformers() -> None:
    if not all(find_spec(package) for package in ("transformers", "sentence_transformers")):
        raise InputError(
            "A Hugging Face encoder needs two more packages: `pip install 'transformers>=5' "
            "'sentence-transformers>=6.3'`. The default encoder needs nothing more."
        )


def find_model(name: str, revision: str | None = None, *, whole: bool = True) -> ModelFiles:
    """Find a model in a folder or on the Hugging Face hub. It is downloaded only if it is not cached."""
    require_transformers()
    path = os.path.expanduser(name)
    if revision is None and os.path.isdir(path):
        files = ModelFiles(name, Path(path).absolute(), None, whole)
    elif name.startswith(("/", ".", "~")) or os.path.isfile(path):
        raise InputError(f"The encoder {name!r} is no folder. Name one that `save_pretrained` wrote.")
    else:
        folder = _snapshot(name, revision, whole)
        files = ModelFiles(name, folder, folder.name, whole)
    if fault := _fault(files):
        raise InputError(f"The encoder {name!r} {fault}")
    return files


def _fault(files: ModelFiles) -> str | None:
    folder = files.folder
    if not (folder / "config.json").is_file():
        return "has no config.json, so it is no transformers model."
    shards = set(files.read("model.safetensors.index.json").get("weight_map", {}).values())
    dense = [f"{files.steps['Dense']}/model.safetensors"] if files.whole and "Dense" in files.steps else []
    needed = *(shards or ["model.safetensors"]), *dense
    if not all(is_weights(name) and (folder / name).is_file() for name in needed):
        return (
            "has no complete weights as safetensors, and pickles are never loaded. If you trust it, load it "
            "with its library, save it with `save_pretrained`, and name that folder."
        )
    if not any(any(folder.glob(pattern)) for pattern in ("tokenizer.json", *_OLDER_TOKENIZERS[1:])):
        return "has no tokenizer. Save the tokenizer into the same folder, with `save_pretrained`."
    return None


def _snapshot(name: str, revision: str | None, whole: bool) -> Path:
    from huggingface_hub import constants, errors, snapshot_download, try_to_load_from_cache

    def fetch(local: bool) -> Path:
        patterns = [*_patterns(whole), *_OLDER_TOKENIZERS]
        return Path(
            snapshot_download(name, revision=revision, allow_patterns=patterns, local_files_only=local)
        )

    cached = None
    with suppress(OSError, ValueError):
        # What a cached model lacks comes from the same commit, which other studies may rest on.
        if isinstance(held := try_to_load_from_cache(name, "model.safetensors", revision=revision), str):
            revision = Path(held).parent.name
        folder = fetch(local=True)
        cached = None if _fault(ModelFiles(name, folder, folder.name, whole)) else folder
    # transformers leaves out the files of sentence-transformers, so its copy may be only a part.
    declared = _PROMPTS if whole else "modules.json"
    if cached and ((cached / declared).is_file() or _complete_marker(cached, whole).exists()):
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
            f"Cannot find the encoder {name!r}. {cause}. `encoder` is `ngrams`, `lstm`, a folder, or a "
            "name such as "
            "sentence-transformers/all-MiniLM-L6-v2."
        ) from error
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = reporting
    with suppress(OSError):
        (marker := _complete_marker(folder, whole)).parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    return folder


def _complete_marker(snapshot: Path, whole: bool) -> Path:
    return cache_folder() / ("downloaded-whole" if whole else "downloaded") / snapshot.name


def _sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read the encoder's file {path}: {error.strerror}.") from error
