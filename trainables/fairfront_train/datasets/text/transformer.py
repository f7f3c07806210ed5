"""A Hugging Face model as a map from token ids to one vector for each text."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from fairfront_train.datasets.text.buckets import length_buckets
from fairfront_train.datasets.text.model_files import ModelFiles, require_transformers
from fairfront_train.errors import InputError
from fairfront_train.nn.tensors import uploaded

BUCKET_TOKENS = {"cpu": 2048, "cuda": 16_384}
_KEPT_ACTIVATIONS = {"cpu": 2 * 2**30, "cuda": 8 * 2**30}
"""A batch whose activations need more bytes than this uses gradient checkpointing."""
_BYTES_PER_UNIT = 80
"""Roughly the bytes that the backward pass needs for each token, hidden unit and layer."""
_NAMES_CODE = (
    *("auto_map", "attn_implementation", "experts_implementation", "quantization", "_weights"),
    *("model_args", "model_kwargs", "config_args", "config_kwargs", "tokenizer_args", "processor_kwargs"),
    "tokenizer_name_or_path",
)
"""Settings with these in their names can make a loader fetch code, or open another file."""


def without_code(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if not any(part in key for part in _NAMES_CODE)}


@contextmanager
def loading(files: ModelFiles) -> Iterator[str]:
    """A folder to load from, quietly and with torch's random state left alone. A failure is worded.

    It has only the files that have a digest, so a study, its cache and its export cannot differ.
    """
    try:
        with TemporaryDirectory() as view, _quietly(), torch.random.fork_rng(devices=[]):
            for name in files.digests:
                (path := Path(view, name)).parent.mkdir(exist_ok=True)
                if path.name == "config.json" or name.startswith("sentence_"):
                    path.write_text(json.dumps(without_code(files.read(name))))
                else:
                    path.symlink_to(files.folder / name)
            yield view
    except Exception as error:  # Each model and file format has its own.
        cause = str(error).partition("\n")[0]
        raise InputError(f"Cannot load the encoder {files.name!r}: {cause}") from error


def load_transformer(files: ModelFiles) -> Any:
    with loading(files) as view:
        config, loader = _configured(files.config)
        model, report = loader.from_pretrained(
            view,
            config=config,
            dtype=torch.float32,
            local_files_only=True,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    model = _without_pooler(model)
    # transformers would fill these with random numbers.
    if missing := sorted(set(report["missing_keys"]) & set(model.state_dict())):
        raise InputError(
            f"The encoder {files.name!r} lacks {len(missing)} of the weights of a {config.model_type} model, "
            f"such as {missing[0]}. A model that needs code of its own cannot be used."
        )
    return model


def pretrained_weights(files: ModelFiles) -> dict[str, NDArray[Any]]:
    """Under the names that `blank_transformer` gives them."""
    return {name: tensor.numpy().copy() for name, tensor in load_transformer(files).state_dict().items()}


def blank_transformer(config: dict[str, Any]) -> nn.Module:
    """Build the model without initialising its weights, which the caller then loads."""
    require_transformers()
    from transformers.initialization import no_init_weights

    # Never on `meta`: some buffers are computed here, and are not stored.
    with _quietly(), torch.device("cpu"), torch.random.fork_rng(devices=[]), no_init_weights():
        configured, loader = _configured(config)
        return _without_pooler(loader.from_config(configured, dtype=torch.float32, trust_remote_code=False))


def text_vectors(model: Any, ids: Tensor, pooling: Sequence[str]) -> Tensor:
    """A vector for each row of ids. One with no token at all gets zeros."""
    from sentence_transformers.sentence_transformer.modules import Pooling

    if not len(ids):
        return text_vectors(model, ids.new_zeros(1, 1), pooling)[:0]
    lengths = (ids > 0).sum(1).cpu().numpy()
    device = "cpu" if ids.is_cpu else "cuda"
    units = model.config.hidden_size * model.config.num_hidden_layers
    too_large = int(lengths.sum()) * units * _BYTES_PER_UNIT > _KEPT_ACTIVATIONS[device]
    recompute = too_large and torch.is_grad_enabled()
    pool = Pooling(model.config.hidden_size, list(pooling))

    def vectors(bucket: Tensor) -> Tensor:
        present = bucket > 0
        attended = present.clone()
        attended[:, 0] = True
        padding = model.config.pad_token_id or 0
        states = model(input_ids=torch.where(present, bucket - 1, padding), attention_mask=attended.long())[0]
        pooled = pool({"token_embeddings": states, "attention_mask": attended.long()})
        return pooled["sentence_embedding"] * present[:, :1]

    buckets, parts = list(length_buckets(lengths, BUCKET_TOKENS[device])), []
    joined = np.concatenate(buckets)
    order, places = uploaded([joined, joined.argsort()], ids.device)
    for rows, own in zip(buckets, ids.index_select(0, order).split(list(map(len, buckets))), strict=True):
        bucket = own[:, : max(lengths[rows[0]], 1)].long()
        parts.append(checkpoint(vectors, bucket, use_reentrant=False) if recompute else vectors(bucket))
    return torch.cat(parts).index_select(0, places)


def _configured(stated: dict[str, Any]) -> tuple[Any, Any]:
    import transformers

    settings = without_code(stated)
    if (kind := settings.pop("model_type", None)) not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"The encoder's model type is {kind!r}, which transformers {transformers.__version__} does not "
            "have, and a model's own code is never run. Upgrade transformers, or choose another encoder."
        )
    config = transformers.AutoConfig.for_model(kind, **settings)
    config.use_cache, config.pad_token_id = False, getattr(config, "pad_token_id", None)
    has_decoder = type(config)().is_encoder_decoder
    return config, transformers.AutoModelForTextEncoding if has_decoder else transformers.AutoModel


def _without_pooler(model: Any) -> nn.Module:
    """BERT's head for its next-sentence task is never read."""
    if isinstance(getattr(model, "pooler", None), nn.Module) and _tolerates_no_pooler(model):
        model.pooler = None
    return model.eval()


def _tolerates_no_pooler(model: Any) -> bool:
    return "add_pooling_layer" in type(model).__init__.__code__.co_varnames


@contextmanager
def _quietly() -> Iterator[None]:
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
