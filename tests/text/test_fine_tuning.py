"""LoRA, the recipe of fine-tuning, and prompts."""

import shutil

import numpy as np
import pytest
import torch

import fairfront
from fairfront.store.record import StudyRecord
from fairfront_train import trial
from fairfront_train.models.encoders.text import TransformerEncoder
from fairfront_train.models.storage import load_network, network_bytes
from fairfront_train.training.optimizers import Optimizer
from fairfront_train.training.step import Stepper
from tests.support import small
from tests.support.attackers import brief_attackers
from tests.support.datasets import finish, first_step, reloaded, start
from tests.support.reviews import KEYS, read, reviews
from tests.support.text_models import SMALL, pretrained_from, save_tiny_model, token_dataset

TUNED = SMALL | {"batch_size": 50, "pretrained_lr": 2e-3, "lora_rank": 2}


@pytest.fixture
def adapted(tiny):
    return token_dataset(pretrained=pretrained_from(tiny, lora=True))


def test_checkpoints_and_stored_trials_hold_only_the_adapters_and_resume_exactly(adapted):
    before = {name: own.copy() for name, own in adapted.text.pretrained.weights.items()}
    whole, resumed = start(adapted, TUNED), start(adapted, TUNED)
    whole.run_epoch()
    state = reloaded(whole.state_dict())
    own = [name for name in state["network"] if ".transformer." in name]
    assert len(own) == 12 and all(".lora_" in name for name in own)
    resumed.load_state_dict(state)
    assert finish(resumed).curves == finish(whole).curves
    stored, rows = load_network(network_bytes(network := whole.network())), adapted.dev.features.copy()
    with pytest.raises(AssertionError, match="only the adapters"):
        stored.outputs(rows)
    np.testing.assert_array_equal(
        stored.load_pretrained(adapted.text, is_new=False).outputs(rows).h, network.outputs(rows).h
    )
    assert all(np.array_equal(own, adapted.text.pretrained.weights[name]) for name, own in before.items())


def test_the_adapted_model_is_the_pretrained_one_plus_the_low_rank_products(adapted, tiny):
    network = finish(start(adapted, TUNED)).network()
    plain = start(token_dataset(pretrained=pretrained_from(tiny)), TUNED).model
    adapters, weights = network.pretrained.state_dict(), plain.pretrained.state_dict()
    ids = torch.tensor(adapted.dev.features)
    assert not torch.allclose(network.encoder.read(ids), plain.encoder.read(ids), atol=0.01)
    for name in (name for name in adapters if ".lora_A." in name):
        weights[name.replace(".lora_A.default", "")] += (
            2 * adapters[name.replace("_A.", "_B.")] @ adapters[name]
        )
    torch.testing.assert_close(network.encoder.read(ids), plain.encoder.read(ids), atol=1e-4, rtol=0)


def test_the_recipe_warms_up_clips_drops_out_and_spares_norms_and_biases(tiny, monkeypatch):
    data = token_dataset(pretrained=pretrained_from(tiny))
    member = start(data, TUNED | {"epochs": 1, "lr_decay": "none", "lambda_adv": 1e4, "weight_decay": 0.5})
    rates = [own.lr["pretrained"] for own in Stepper([member]).rates(0, np.arange(40) / 40)]
    assert rates[:6] == pytest.approx([5e-4, 1e-3, 1.5e-3, 2e-3, 2e-3, 2e-3])

    optimizer = member.optimizers["pretrained"]
    before = [own.detach().clone() for own in optimizer.parameters]
    optimizer.update([torch.zeros_like(own) for own in before], 1.0)
    for own, was in zip(optimizer.parameters, before, strict=True):
        torch.testing.assert_close(own.detach(), was if was.ndim == 1 else was / 2)

    lengths = {}
    monkeypatch.setattr(
        Optimizer,
        "update",
        lambda self, own, _: lengths.update({self: sum(g.to_dense().square().sum() for g in own) ** 0.5}),
    )
    stepper, batch, rate = first_step([member])
    stepper.step(batch, rate)
    assert lengths[optimizer] == pytest.approx(1, abs=1e-3) and lengths[member.optimizers["task"]] > 2
    ids = torch.tensor(data.dev.features)
    assert not torch.equal(member.model.encoder.read(ids), member.model.encoder.read(ids))
    assert torch.equal(member.model.eval().encoder.read(ids), member.model.encoder.read(ids))


def test_the_train_and_dev_rows_are_encoded_once_to_finish_and_score_a_trial(adapted, monkeypatch):
    member = finish(start(adapted, TUNED | {"normalization": "batch", "eraser": "leace", "levels": 4}))
    rows, read_ids = [], TransformerEncoder.read
    monkeypatch.setattr(
        TransformerEncoder, "read", lambda self, ids: rows.append(len(ids)) or read_ids(self, ids)
    )
    with brief_attackers():
        trial.score(network := member.network(), adapted, "quick", seed=0, device="cpu")
    assert sum(rows) == len(adapted.train) + len(adapted.dev)
    for some in (None, np.array([5, 2])):
        kept, fresh = (
            network.outputs(own, some).h for own in (adapted.train.features, adapted.train.features.copy())
        )
        np.testing.assert_array_equal(kept, fresh)


def test_a_lora_study_exports_a_model_that_needs_nothing_else(tmp_path):
    frame, encoder = reviews(500), save_tiny_model(tmp_path / "tiny")
    space = {
        "extends": "default",
        "pretrained_lr": 2e-3,
        "lr": 0.02,
        "lora_rank": 2,
        "epochs": 12,
        "dropout": 0.0,
    }
    keys = KEYS | {"encoder": encoder, "fine_tune": "lora", "prompt": "so ", "space": space, "trials": 1}
    with small.in_process(), brief_attackers():
        study = fairfront.run(frame, **keys, confirm_seeds=0, out=tmp_path / "out", quiet=True)
    assert b"word_embeddings.weight" not in StudyRecord.open(tmp_path / "out").storage.load_model(0)
    fairfront.export(study, trial=0, out=tmp_path / "model")
    shutil.rmtree(encoder)
    test = frame[frame["part"] == "test"]
    accuracy = (fairfront.load_model(tmp_path / "model").predict(test) == test["liked"]).mean()
    assert accuracy == pytest.approx(study.recommended["test"]["accuracy"]) and accuracy > 0.75
    assert "peft==" in (tmp_path / "model" / "requirements.txt").read_text()


@pytest.mark.parametrize("prompt", [None, "", "very fine "])
def test_a_frozen_studys_vectors_are_those_of_sentence_transformers_under_its_prompt(prompt, tmp_path):
    from sentence_transformers import SentenceTransformer

    encoder = save_tiny_model(tmp_path / "tiny", pooling={"pooling_mode": "mean"}, dense=True, prompt="the ")
    frame = reviews()
    keys = KEYS | {"encoder": encoder, "prompt": prompt, "trials": 1, "confirm_seeds": 0}
    record = small.create(tmp_path, frame, **keys | {"encoder": str(encoder)})
    expected = SentenceTransformer(str(encoder), device="cpu").encode(frame["review"].tolist(), prompt=prompt)
    fairfront.vectors(record.folder, out=tmp_path / "vectors.npy")
    np.testing.assert_allclose(np.load(tmp_path / "vectors.npy"), expected, atol=1e-5)
    loaded = read(frame, encoder=encoder, prompt=prompt)
    saved = type(loaded.preprocessor).from_json(loaded.preprocessor.to_json())
    np.testing.assert_allclose(saved.transform(frame[4::5]), loaded.dataset.test.features, atol=1e-3)


def test_a_fine_tuned_model_reads_the_prompt_too(tiny):
    frame = reviews()
    prompted = read(frame, encoder=tiny, fine_tune="lora", prompt="very fine ").dataset.dev.features
    written = read(frame.assign(review="very fine " + frame["review"]), encoder=tiny, fine_tune="lora")
    np.testing.assert_array_equal(prompted, written.dataset.dev.features)
