import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from sentence_transformers import SentenceTransformer

from fairfront_train.datasets.text import frozen, transformer
from fairfront_train.datasets.text.model_files import find_model
from fairfront_train.datasets.text.pretrained import SentenceModel, load_model
from fairfront_train.datasets.text.vector_cache import VectorCache
from fairfront_train.errors import InputError
from fairfront_train.models.storage import load_network, network_bytes
from tests.support.datasets import finish, reloaded, start
from tests.support.reviews import read, reviews
from tests.support.tables import warning
from tests.support.text_models import SMALL, pretrained_from, save_tiny_model, token_dataset

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["A very fine day", "", "so dull", "the meal was poor and the film was dull " * 30, "今日は 😂 café"]


def vectors_of(name, max_tokens, whole=True):
    model = load_model(find_model(str(name), whole=whole), max_tokens)
    ids, cut = model.token_ids(TEXTS)
    assert cut.tolist() == [False, False, False, True, False]
    return ids, frozen.new_vectors(model, TEXTS, ids)


def edit_config(folder, name="config.json", **changes):
    stated = json.loads((folder / name).read_text()) if (folder / name).exists() else {}
    (folder / name).write_text(json.dumps(stated | changes))


@pytest.fixture
def computed(monkeypatch):
    """The number of texts in each call of a frozen model."""
    counts, encode = [], SentenceModel.encode
    monkeypatch.setattr(
        SentenceModel, "encode", lambda self, texts, ids: counts.append(len(ids)) or encode(self, texts, ids)
    )
    return counts


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty cache of the hub's models, and no network."""
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("A connection was opened."))
    return tmp_path / "hub"


@torch.no_grad()
def test_minilm_gives_the_vectors_that_its_model_card_computes():
    try:
        folder = find_model(MINILM).folder
    except InputError:
        pytest.skip("The hub cannot be reached")
    tokenizer, model = (
        kind.from_pretrained(folder) for kind in (transformers.AutoTokenizer, transformers.AutoModel)
    )
    tokens = tokenizer(TEXTS, padding=True, truncation=True, max_length=24, return_tensors="pt")
    mask = tokens["attention_mask"][..., None]
    expected = torch.nn.functional.normalize((model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1))
    np.testing.assert_allclose(vectors_of(MINILM, 24)[1], expected, atol=1e-5)
    expected = SentenceTransformer(str(folder), local_files_only=True).encode([long := "word " * 300])
    model = load_model(find_model(MINILM), 512)
    np.testing.assert_allclose(
        frozen.new_vectors(model, [long], model.token_ids([long])[0]), expected, atol=1e-5
    )


@pytest.mark.parametrize(
    ("pooling", "pooled"),
    [
        (None, lambda s: s.mean(0)),
        ({"pooling_mode_cls_token": True}, lambda s: s[0]),
        ({"pooling_mode": "lasttoken"}, lambda s: s[-1]),
        ({"pooling_mode_mean_sqrt_len_tokens": True}, lambda s: s.sum(0) / len(s) ** 0.5),
        ({"pooling_mode_weightedmean_tokens": True}, lambda s: np.average(s, 0, np.arange(len(s)) + 1)),
        (
            {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True},
            lambda s: [*s.max(0), *s.mean(0)],
        ),
    ],
)
@pytest.mark.parametrize("whole", [True, False], ids=["now", "0.1.0"])
@torch.no_grad()
def test_pooling_is_as_configured_and_ignores_padding(pooling, pooled, whole, tmp_path):
    ids, found = vectors_of(save_tiny_model(tmp_path, pooling=pooling), 20, whole)
    model = transformers.AutoModel.from_pretrained(tmp_path)
    expected = [pooled(model(torch.tensor(row[row > 0] - 1)[None].long())[0][0].numpy()) for row in ids]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def declared_model(folder, prompt="the film ", **pooling):
    return save_tiny_model(folder, pooling={"pooling_mode": "mean"} | pooling, dense=True, prompt=prompt)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("config.json", {}),
        ("1_Pooling/config.json", {"include_prompt": False}),
        ("sentence_bert_config.json", {"max_seq_length": 12, "do_lower_case": True}),
        ("config_sentence_transformers.json", {"truncate_dim": 3}),
        ("config_sentence_transformers.json", {"default_prompt_name": None}),
    ],
)
def test_frozen_vectors_are_those_of_sentence_transformers(name, changes, hub, tmp_path):
    edit_config(folder := declared_model(tmp_path / "model"), name, **changes)
    texts = [*TEXTS, "http://localhost/day.jpg", "http://[day.png"]
    frame = reviews()
    frame.loc[: len(texts) - 1, "review"] = texts
    loaded = read(frame, encoder=folder)
    feature, train = loaded.preprocessor.text, loaded.dataset.train
    expected = SentenceTransformer(str(folder), local_files_only=True).encode(list(frame["review"]))
    for found, rows in ((train.features, train.rows), (loaded.preprocessor.transform(frame), frame.index)):
        np.testing.assert_allclose(found / feature.scales + feature.means, expected[rows], atol=1e-5)
    assert not any("without its" in line for line in loaded.summary["warnings"])


def test_a_text_is_cut_only_if_it_and_its_prompt_do_not_fit(tmp_path):
    model = load_model(find_model(str(declared_model(tmp_path))), 7)
    ids, cut = model.token_ids(["so " * count for count in (2, 3, 4)])
    assert (ids > 0).sum(1).tolist() == [6, 7, 7] and cut.tolist() == [False, False, True]


@pytest.mark.parametrize("kind", ["gpt2", "t5"])
@torch.no_grad()
def test_a_decoder_without_padding_and_an_encoder_of_t5_work(kind, tiny, tmp_path):
    sizes = {"vocab_size": 40, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes)).save_pretrained(
        tmp_path
    )
    shutil.copy(tiny / "tokenizer.json", tmp_path)
    edit_config(tmp_path, "tokenizer.json", post_processor=None, padding=None)
    edit_config(tmp_path, "tokenizer_config.json", tokenizer_class="TokenizersBackend", padding_side="left")
    ids, found = vectors_of(tmp_path, 20)
    np.testing.assert_allclose(found, vectors_of(tmp_path, 20, whole=False)[1], atol=1e-5)
    assert not ids[1].any() and found.any(1).tolist() == [True, False, True, True, True]


@pytest.mark.parametrize(
    "change",
    [
        lambda f: edit_config(f, "config_sentence_transformers.json", prompts={"task": "a meal "}),
        lambda f: edit_config(f, "1_Pooling/config.json", include_prompt=False),
        lambda f: edit_config(f, "2_Dense/config.json", activation_function="torch.nn.Identity"),
        lambda f: shutil.copy(
            save_tiny_model(f.parent / "other", pooling={"pooling_mode": "mean"}, dense=True, seed=1)
            / "2_Dense/model.safetensors",
            f / "2_Dense",
        ),
    ],
)
def test_a_changed_prompt_or_step_is_another_encoder_for_the_cache_and_the_study(change, computed, tmp_path):
    before = read(reviews(), encoder=(folder := declared_model(tmp_path / "model")))
    change(folder)
    after = read(reviews(), encoder=folder)
    assert sum(computed) == 400 and after.fingerprint["encoder"] != before.fingerprint["encoder"]
    assert not np.allclose(after.preprocessor.text.means, before.preprocessor.text.means, atol=1e-4)


def test_no_setting_or_other_file_of_a_model_brings_in_code_or_other_weights(hub, tmp_path):
    expected = vectors_of(folder := declared_model(tmp_path / "model"), 20)[1]
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    kernel = {"attn_implementation": "lab/kernel"}
    edit_config(folder, auto_map={"AutoModel": "own.Model"}, transformers_weights="other.bin", **kernel)
    edit_config(folder, "sentence_bert_config.json", model_args=kernel, tokenizer_name_or_path="lab/other")
    edit_config(folder, "adapter_config.json", base_model_name_or_path="lab/other")
    np.testing.assert_array_equal(vectors_of(folder, 20)[1], expected)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("step", "message"),
    [("own.Dense", "not part of Sentence Transformers"), ("own.Step", "has a Step step"), (None, "pickles")],
)
def test_a_step_that_needs_code_or_a_pickle_is_refused(step, message, tmp_path):
    steps = declared_model(tmp_path) / "modules.json"
    if step:
        steps.write_text(steps.read_text().replace("sentence_transformers.models.Dense", step))
    else:
        (tmp_path / "2_Dense/model.safetensors").rename(tmp_path / "2_Dense/pytorch_model.bin")
    with pytest.raises(InputError, match=message):
        read(reviews(), encoder=tmp_path)


def test_fine_tuning_takes_the_declared_pooling_and_length_and_says_what_it_leaves_out(tmp_path):
    edit_config(declared_model(tmp_path, pooling_mode="cls"), "sentence_bert_config.json", max_seq_length=9)
    loaded = read(reviews(), encoder=tmp_path, fine_tune=True)
    tokens = loaded.dataset.text
    assert (tokens.columns, tokens.pretrained.pooling, tokens.pretrained.width) == (9, ["cls"], 16)
    assert warning(loaded, "without its Dense step and prompt") and warning(loaded, "takes no more")


def test_each_text_is_encoded_once_for_all_studies(tiny, computed, tmp_path, capsys):
    frame = reviews()
    read(frame[:100], encoder=tiny)
    assert sum(computed) == 100 and "Encoding texts: 100%" in capsys.readouterr().err
    whole = read(frame, encoder=shutil.copytree(tiny, tmp_path / "moved"))
    assert sum(computed) == 200
    again = read(frame, encoder=tiny, max_tokens=20)
    assert sum(computed) == 200 and again.fingerprint == whole.fingerprint
    np.testing.assert_array_equal(again.dataset.test.features, whole.dataset.test.features)
    np.testing.assert_allclose(
        whole.preprocessor.transform(frame[4::5]), whole.dataset.test.features, atol=1e-4
    )
    computed.clear()
    other = read(frame, encoder=save_tiny_model(tmp_path / "other", seed=1))
    assert sum(computed) == 200 and other.fingerprint["encoder"] != whole.fingerprint["encoder"]


def test_inspecting_runs_no_model_and_finds_the_same(tiny, computed):
    frame = reviews()
    frame.loc[:99, "review"] = "Привет мир " * 20
    inspected = read(frame, encoder=tiny, encode_text=False)
    assert not computed
    loaded = read(frame, encoder=tiny)
    assert (inspected.summary, inspected.fingerprint) == (loaded.summary, loaded.fingerprint)
    assert warning(loaded, "100 of the 200", "32 tokens", "takes no more")
    assert warning(loaded, "unknown to the encoder", "this language")


@pytest.mark.parametrize("damage", [lambda data: data[:900], lambda data: data[:-900] + b"\1" + data[-899:]])
def test_a_damaged_cache_is_computed_again(damage, tiny, cache, computed):
    expected = read(reviews(), encoder=tiny).dataset.train.features
    largest = max(cache.rglob("*.npz"), key=lambda path: path.stat().st_size)
    largest.write_bytes(damage(largest.read_bytes()))
    np.testing.assert_allclose(read(reviews(), encoder=tiny).dataset.train.features, expected, atol=1e-4)
    assert sum(computed) > 200


def test_a_cache_that_cannot_be_written_costs_only_time(tiny, cache):
    cache.touch()
    loaded = read(reviews(), encoder=tiny)
    assert warning(loaded, "cannot be kept", "FAIRFRONT_CACHE") and loaded.dataset.train.features.std() > 0.9


def test_runs_at_the_same_time_agree(tiny, monkeypatch):
    keys = [bytes([n]) + bytes(15) for n in range(3)]
    first, second = VectorCache("model", keys[:2], 1), VectorCache("model", keys[1:], 1)
    first.add(np.arange(2), np.float32([[1], [2]]))
    second.add(np.arange(2), np.float32([[2.001], [3]]))
    assert second.vectors.tolist() == [[2], [3]]

    monkeypatch.setattr(frozen, "_TOKENS_PER_STEP", 100)
    texts = list(reviews()["review"])
    models = {start: load_model(find_model(str(tiny)), 20) for start in (0, 20, 50)}
    ids, _ = models[0].token_ids(texts)
    expected = frozen.new_vectors(models[0], texts, ids)
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda at: frozen.cached_vectors(models[at], texts[at:], ids[at:])[0], models))
    for vectors in found:
        np.testing.assert_allclose(vectors, expected[-len(vectors) :], atol=1e-5)


def test_a_constant_column_becomes_zero(tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "model")
    weights = safetensors.torch.load_file(tiny / "model.safetensors")
    norm = "encoder.layer.0.output.LayerNorm"
    weights[f"{norm}.weight"][:2], weights[f"{norm}.bias"][:2] = torch.tensor([[1e-33, 0.0], [0.0, 0.7]])
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    features = read(reviews(), encoder=folder).dataset.train.features
    np.testing.assert_allclose(features.std(0), [0, 0, *[1] * 14], atol=1e-3)


def test_a_model_in_the_hubs_cache_needs_no_network(hub, tiny):
    repository, commit = hub / "models--lab--tiny", "a" * 40
    shutil.copytree(tiny, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    loaded = read(reviews(), encoder="lab/tiny")
    assert loaded.preprocessor.text.revision == commit
    assert loaded.fingerprint == read(reviews(), encoder=tiny).fingerprint


@pytest.mark.parametrize("name", ["lab/no-such-model", "lsmt", "not a/valid/name", "./nowhere", ""])
def test_an_unknown_encoder_is_refused(name, hub):
    with pytest.raises(InputError, match=r"Cannot find the encoder.*`encoder` is `ngrams`|is no folder"):
        read(reviews(), encoder=name)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "pickles are never loaded"),
        (lambda f: (f / "model.safetensors").write_bytes(b"cut short"), "Cannot load the encoder"),
        (lambda f: (f / "tokenizer.json").unlink(), "has no tokenizer"),
        (lambda f: (f / "tokenizer.json").write_text("{}"), "Cannot load the tokenizer"),
        (lambda f: (f / "config.json").unlink(), "no config.json"),
        (lambda f: (f / "config.json").write_text("{"), "Cannot read config.json"),
        (
            lambda f: edit_config(f, model_type="own", auto_map={"AutoModel": "own.Model"}),
            "code is never run",
        ),
        (lambda f: edit_config(f, num_hidden_layers=2), "lacks 16 of the weights"),
        (lambda f: edit_config(f, vocab_size=5), "its own tokenizer"),
    ],
)
def test_an_unfit_folder_is_refused(spoil, message, tiny, tmp_path):
    spoil(folder := shutil.copytree(tiny, tmp_path / "model"))
    with pytest.raises(InputError, match=message):
        read(reviews(), encoder=folder)


@pytest.fixture(scope="module")
def tuning(tiny):
    return token_dataset(table_columns=2, pretrained=pretrained_from(tiny))


def test_fine_tuning_starts_from_the_models_weights_and_moves_them_at_their_own_rate(tuning):
    given = {name: torch.tensor(array) for name, array in tuning.text.pretrained.weights.items()}
    trainer = start(tuning, SMALL | {"pretrained_lr": 1e-4, "weight_decay": 0.0})
    torch.testing.assert_close(
        dict(trainer.network().encoder.transformer.state_dict()), given, rtol=0, atol=0
    )
    trainer.run_epoch()
    moved = trainer.network().encoder.transformer.state_dict()
    # Adam's first step is as long as its rate.
    assert max((moved[name] - given[name]).abs().max() for name in given) == pytest.approx(1e-4, rel=0.01)
    assert all(np.array_equal(given[name], array) for name, array in tuning.text.pretrained.weights.items())


@pytest.mark.parametrize("seed", range(4))
def test_a_narrow_h_starts_with_both_classes_since_fine_tuning_has_few_steps(tuning, seed):
    narrow = SMALL | {"width": 1, "normalization": "batch"}
    logits = start(tuning, narrow, seed=seed).network().infer(tuning.train.features)[1]
    assert 0.25 < logits.argmax(1).mean() < 0.75


def test_the_adversaries_gradient_reaches_the_model(tuning):
    plain, opposed = (
        finish(start(tuning, SMALL | {"lambda_adv": x, "keep": "last", "epochs": 1})) for x in (0, 9)
    )
    weights = [t.network().encoder.transformer.embeddings.word_embeddings.weight for t in (plain, opposed)]
    assert not torch.allclose(*weights, atol=2e-5)


def test_resumed_fine_tuning_is_identical_and_its_network_is_whole(tuning):
    before, settings = (
        torch.get_rng_state(),
        SMALL | {"input_dropout": 0.2, "batch_size": 64, "rounding": 0.01},
    )
    begun, resumed = start(tuning, settings), start(tuning, settings)
    begun.run_epoch()
    resumed.load_state_dict(reloaded(begun.state_dict()))
    network = finish(begun).network()
    assert network_bytes(finish(resumed).network()) == network_bytes(network)
    loaded = load_network(network_bytes(network))
    np.testing.assert_array_equal(loaded.infer(tuning.dev.features)[1], network.infer(tuning.dev.features)[1])
    assert loaded.infer(tuning.dev.features[:0])[0].shape == (0, 4)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("kept_bytes", [0, 2**30])
def test_buckets_and_recomputing_give_the_gradients_of_one_padded_batch(
    kept_bytes, tuning, tiny, monkeypatch
):
    monkeypatch.setitem(transformer._KEPT_ACTIVATIONS, "cpu", kept_bytes)
    monkeypatch.setitem(transformer.BUCKET_TOKENS, "cpu", 64)
    ids = torch.tensor(tuning.train.features[:30, 2:]).long()
    ids = ids[ids.any(1)]
    ours = start(tuning, SMALL).network().encoder.transformer.double()
    plain, mask = transformers.AutoModel.from_pretrained(tiny, add_pooling_layer=False).double(), ids > 0
    states = plain(input_ids=(ids - 1).clamp_min(0), attention_mask=mask).last_hidden_state
    expected = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
    found = transformer.text_vectors(ours, ids, ["mean"])
    torch.testing.assert_close(found, expected)
    gradients = [
        [
            gradient.to_dense()
            for gradient in torch.autograd.grad(h[:, 0].square().sum(), [*model.parameters()])
        ]
        for h, model in ((found, ours), (expected, plain))
    ]
    torch.testing.assert_close(*gradients)
