"""The default encoder, pairs of texts, and what is refused."""

import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

import fairfront
from fairfront import InputError
from fairfront.reporting.terminal.closing import closing_lines
from fairfront.spec.schema import build_spec
from fairfront.store.record import load
from fairfront_train.datasets.cells.rules import Rules
from fairfront_train.datasets.load import prepare
from fairfront_train.datasets.spec import DataSpec
from fairfront_train.datasets.text import ngrams
from tests.support import small
from tests.support.attackers import brief_attackers
from tests.support.reviews import KEYS, read, reviews
from tests.support.text_models import FILLERS, GLAD, SAD

DEFAULT = {key: value for key, value in KEYS.items() if key != "encoder"}


def test_the_inputs_are_scikit_learns_tfidf(monkeypatch):
    monkeypatch.setattr(ngrams, "_MIN_ROWS_OF_A_PAIR", 2)
    monkeypatch.setattr(ngrams, "_IDS_PER_BLOCK", 1000)
    frame = reviews()
    frame.loc[::9, "review"] = frame["review"][::9].str.upper()
    frame.loc[4, "review"] = "nothing seen before"
    data = read(frame, encoder=None).dataset

    def grams(text):
        words = text.lower().split()
        return [*words, *(f"{word[:5]}-" for word in words if len(word) > 4), *map(" ".join, pairwise(words))]

    theirs = TfidfVectorizer(analyzer=grams, min_df=2, sublinear_tf=True, norm=None).fit(
        frame["review"][data.train.rows]
    )
    weights = [0.5 if " " in gram else 1 for gram in theirs.get_feature_names_out()]
    expected = normalize(theirs.transform(frame["review"][data.test.rows]).toarray() * weights)
    found = data.test.features / 16
    assert data.text is None and found.shape == expected.shape and not found[0].any()
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-4)


def test_the_words_that_tell_the_label_are_kept_and_held_out_labels_choose_none(monkeypatch):
    monkeypatch.setattr(ngrams, "_WIDEST", 9)
    monkeypatch.setattr(ngrams, "_NARROWEST", 9)
    frame = reviews(600)
    model = read(frame, encoder=None).preprocessor
    assert model.transform([*GLAD, *SAD]).any(1).all() and not model.transform(FILLERS).any()
    flipped = frame["liked"].where(frame["part"] == "train", frame["liked"].map({"yes": "no", "no": "yes"}))
    assert read(frame.assign(liked=flipped), encoder=None).preprocessor == model


def test_the_default_study_needs_no_folder_learns_and_exports_no_planted_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = reviews(400)
    frame.loc[frame["liked"] == "yes", "review"] += " Ottoline Quarrington"
    frame.to_csv("my reviews.csv", index=False)
    with small.in_process(), brief_attackers():
        for _ in range(2):
            study = fairfront.run("my reviews.csv", **DEFAULT, trials=5, confirm_seeds=0, quiet=True)
    results = load(tmp_path / "my-reviews-study")
    assert len(results.trials) == 5 and results.spec["encoder"] == "ngrams"
    assert "--encoder sentence-transformers/" in closing_lines(results)[-1]
    fairfront.export(study, out="model")
    assert fairfront.load_model("model").predict(["so lovely Ottoline Quarrington", "awful"]).tolist() == [
        "yes",
        "no",
    ]
    for path in (tmp_path / "model").iterdir():
        assert b"ottoline" not in (held := path.read_bytes().lower()) and b"quarrington" not in held
    splits = fairfront.splits(study, out="splits.csv")
    assert pd.read_csv("splits.csv").equals(splits) and splits["split"].tolist() == frame["part"].tolist()
    with pytest.raises(InputError, match="no frozen"):
        fairfront.vectors(study)


def test_the_papers_presets_and_the_studies_of_earlier_releases_keep_the_lstm():
    spaces = ("default", "elazar2018", {"extends": "han2021"})
    assert [build_spec("t.csv", DEFAULT | {"space": own}).encoder for own in spaces] == [None, "lstm", "lstm"]
    old = prepare(reviews(), DataSpec(data="", **DEFAULT), seed=0, rules=Rules(2))
    assert old.fingerprint == read(reviews(), encoder="lstm").fingerprint and old.dataset.text is not None


def pairs(rows=300):
    """The label is whether the two texts are of one mood."""
    frame = reviews(rows)
    other = frame.sample(frac=1, random_state=0).reset_index()
    frame["reply"], frame.loc[7, "reply"] = other["review"], ""
    return frame.assign(liked=np.where(frame["liked"] == other["liked"], "yes", "no"))


@pytest.mark.parametrize(
    "keys", [{"encoder": None}, {}, {"encoder": "tiny"}, {"encoder": "tiny", "fine_tune": True}], ids=str
)
def test_both_texts_of_a_pair_are_read_in_order_in_training_and_in_prediction(keys, tiny):
    frame, keys = pairs(), {key: tiny if value == "tiny" else value for key, value in keys.items()}
    loaded = read(frame, text=["review", "reply"], max_tokens=24, **keys)
    model = type(loaded.preprocessor).from_json(json.loads(json.dumps(loaded.preprocessor.to_json())))
    rows = frame.iloc[loaded.dataset.test.rows]
    assert loaded.summary["features"] == {"review": "text", "reply": "text"}
    np.testing.assert_allclose(inputs := model.transform(rows), loaded.dataset.test.features, atol=1e-3)
    swapped = rows.rename(columns={"review": "reply", "reply": "review"})
    for changed in (rows.assign(reply="the meal"), rows.assign(review="the meal"), swapped):
        assert (abs(model.transform(changed) - inputs).max(1) > 0.01).all()
    with pytest.raises(InputError, match="lacks a column that the model needs: 'reply'"):
        model.transform(rows.drop(columns="reply"))


def test_a_long_first_text_leaves_room_for_the_second():
    frame = pairs()
    model = read(frame, text=["review", "reply"], max_tokens=21).preprocessor
    long = frame[:2].assign(review="the " * 50, reply=["great", "awful"])
    assert (np.diff(model.transform(long), axis=0) != 0).sum() == 1


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        ({}, {"label": ["liked", "from"]}, "Run a study for each"),
        ({"a": "x", "b": "y"}, {"text": ["review", "a", "b"]}, "one column or a pair"),
        ({}, {"text": ["review", "review"]}, "named twice"),
        ({}, {"prompt": "query: "}, "`prompt` needs a Hugging Face model"),
        ({}, {"fine_tune": "lora"}, "`fine_tune` needs a Hugging Face model"),
        ({"review": [f"photos/{n}.JPG" for n in range(200)]}, {}, "names images.*vector"),
    ],
)
def test_what_cannot_be_read_is_refused_with_what_to_do(change, keys, message, tmp_path):
    reviews().assign(**change).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=message):
        fairfront.inspect(tmp_path / "t.csv", **DEFAULT | keys)


def test_images_are_refused_as_a_folder_and_as_a_column(tmp_path):
    (tmp_path / "cats").mkdir()
    (tmp_path / "cats" / "1.png").write_bytes(b"\x89PNG")
    for path in (tmp_path, tmp_path / "cats" / "1.png"):
        with pytest.raises(InputError, match=r"holds images.*vector"):
            fairfront.inspect(path, label="liked", protected="from")
    frame = reviews().assign(review=[f"{n}.png" for n in range(200)])
    assert "image model" in read(frame, text=None, encoder=None).summary["obstacle"]
