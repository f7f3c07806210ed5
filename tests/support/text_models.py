"""Token ids and a tiny Hugging Face model. These need neither pandas nor the hub."""

import json

import numpy as np
import torch
from safetensors.torch import save_file

from fairfront_train.datasets.dataset import Dataset, Pretrained, Schema, Split, Tokens

VOCABULARY, COLUMNS = 40, 12
GLAD, SAD = ["great", "lovely", "fine"], ["awful", "dull", "poor"]
FILLERS = ["the", "day", "was", "film", "a", "very", "it", "and", "so", "meal"]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *GLAD, *SAD, *FILLERS, "colour", "color"]
SMALL = {
    "embedding": 6,
    "hidden": 8,
    "width": 4,
    "capacity": 8,
    "epochs": 2,
    "min_epoch_steps": 1,
    "lr": 0.02,
}


def token_split(rng, rows, table_columns):
    """Token 2 or 3 tells the label, and token 4 or 5 the group. Some texts are empty."""
    labels, groups = rng.integers(2, size=(2, rows))
    lengths = rng.integers(2, COLUMNS + 1, rows) * (rng.random(rows) > 0.03)
    ids = rng.integers(6, VOCABULARY + 1, (rows, COLUMNS))
    place = rng.integers(lengths.clip(2))
    ids[np.arange(rows), place], ids[np.arange(rows), (place + 1) % lengths.clip(2)] = 2 + labels, 4 + groups
    ids *= np.arange(COLUMNS) < lengths[:, None]
    features = np.hstack([rng.normal(size=(rows, table_columns)), ids]).astype(np.float32)
    features.flags.writeable = False
    return Split(features, labels, groups, groups[:, None], None, np.arange(rows))


def token_dataset(rows=200, *, table_columns=0, pretrained=None):
    rng = np.random.default_rng(0)
    train, dev = (token_split(rng, count, table_columns) for count in (rows, 100))
    schema = Schema("y", ["0", "1"], 1, {"g": ["a", "b"]}, ["a", "b"])
    return Dataset(schema, train, dev, None, text=Tokens(COLUMNS, VOCABULARY, pretrained))


def save_tiny_model(folder, *, pooling=None, dense=False, prompt=None, seed=0, dropout=0.1):
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2, "num_hidden_layers": 1}
    sizes |= {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = BertModel(BertConfig(vocab_size=VOCABULARY, max_position_embeddings=32, **sizes))
    model.save_pretrained(folder)
    tokenizer = Tokenizer(
        models.WordPiece({word: code for code, word in enumerate(WORDS)}, unk_token="[UNK]")
    )
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.enable_padding(length=30)
    tokenizer.save(str(folder / "tokenizer.json"))
    if pooling:
        steps = {"Transformer": "", "Pooling": "1_Pooling"}
        steps |= {"Dense": "2_Dense", "Normalize": "3_Normalize"} if dense else {}
        modules = [{"name": k, "type": f"sentence_transformers.models.{k}", "path": steps[k]} for k in steps]
        (folder / "modules.json").write_text(json.dumps(modules))
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling/config.json").write_text(json.dumps({"word_embedding_dimension": 16} | pooling))
    if dense:
        (folder / "2_Dense").mkdir()
        (folder / "2_Dense/config.json").write_text(json.dumps({"in_features": 16, "out_features": 24}))
        weights = torch.randn(24, 17, generator=torch.Generator().manual_seed(seed)) / 4
        layer = {"linear.weight": weights[:, 1:].contiguous(), "linear.bias": weights[:, 0].contiguous()}
        save_file(layer, folder / "2_Dense/model.safetensors")
    if prompt:
        declared = {"prompts": {"task": prompt}, "default_prompt_name": "task"}
        (folder / "config_sentence_transformers.json").write_text(json.dumps(declared))
    return folder


def pretrained_from(folder, *, lora=False):
    from fairfront_train.datasets.text.model_files import find_model
    from fairfront_train.datasets.text.transformer import pretrained_weights

    files = find_model(str(folder))
    return Pretrained(files.config, ["mean"], files.config["hidden_size"], pretrained_weights(files), lora)
