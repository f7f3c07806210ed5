import json
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fairfront_train.audit import references, suites
from fairfront_train.datasets.load import load_data
from fairfront_train.datasets.spec import DataSpec
from fairfront_train.datasets.text import model_files
from fairfront_train.errors import InputError
from tests.support.reviews import KEYS, read, reviews
from tests.support.tables import spec_for, warning
from tests.support.text_models import token_dataset


def with_texts(**texts):
    """Rows 0 to 2 are train, 3 is dev and 4 is test."""
    frame = reviews()
    for row, text in texts.items():
        frame.loc[int(row[1:]), "review"] = text
    return frame


def test_the_vocabulary_holds_the_cased_tokens_of_two_train_rows_or_more():
    loaded = read(
        with_texts(r0="Twice twice once once", r1="Twice 喜", r2="喜欢", r3="held", r4="held", r8="held")
    )
    vocabulary = loaded.preprocessor.text.vocabulary
    assert {"Twice", "喜"} <= set(vocabulary) and not {"twice", "once", "held", "欢"} & set(vocabulary)
    assert loaded.dataset.train.features[0, :5].tolist() == [vocabulary.index("Twice") + 2, 1, 1, 1, 0]
    assert loaded.dataset.text.vocabulary == loaded.summary["text"]["vocabulary"] == len(vocabulary) + 1
    assert "Twice" not in json.dumps(loaded.summary)


@pytest.mark.parametrize("encoder", ["lstm", "frozen"])
def test_held_out_texts_change_nothing_that_trains(encoder, request):
    keys = {} if encoder == "lstm" else {"encoder": request.getfixturevalue("tiny")}
    one, other = read(reviews(), **keys), read(with_texts(r3="great " * 20, r4="great " * 25), **keys)
    assert one.preprocessor.to_json() == other.preprocessor.to_json()
    np.testing.assert_array_equal(one.dataset.train.features, other.dataset.train.features)
    assert [part for part in one.fingerprint if one.fingerprint[part] != other.fingerprint[part]] == [
        "text review"
    ]


def test_empty_and_long_texts_are_kept_and_counted(tmp_path):
    frame = with_texts(
        r0=None, r1="  ", r2="n/a", r3="day " * 200_000, r4="day " * 11, r5="day " * 10, r6="?"
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    loaded = load_data(DataSpec(data=str(tmp_path / "t.csv"), **KEYS, max_tokens=10, missing=["N/A"]), seed=0)
    assert (loaded.summary["rows"], loaded.summary["text"]["empty"], loaded.summary["text"]["cut"]) == (
        200,
        3,
        2,
    )
    assert warning(loaded, "3 of the 200", "empty") and warning(
        loaded, "2 of the 200", "10 tokens", "max_tokens"
    )
    assert (loaded.dataset.train.features[:5] > 0).sum(1).tolist() == [0, 0, 0, 10, 1]
    assert loaded.fingerprint == read(frame, max_tokens=10, missing=["N/A"]).fingerprint


def test_table_columns_stand_before_the_text_unless_left_out():
    frame = reviews().assign(stars=np.arange(200) % 7, zone=np.resize(["a", "b"], 200))
    loaded = read(frame, max_tokens=9)
    assert loaded.summary["features"] == {"review": "text", "stars": "numeric", "zone": "categorical"}
    alone = read(frame, max_tokens=9, features=[])
    np.testing.assert_array_equal(loaded.dataset.dev.features[:, 3:], alone.dataset.dev.features)
    np.testing.assert_array_equal(loaded.preprocessor.transform(frame[3::5]), loaded.dataset.dev.features)
    with pytest.raises(InputError, match="2-d array or a DataFrame"):
        loaded.preprocessor.transform(["a text alone"])


def test_duplicates_are_told_by_their_texts_and_not_by_their_ids():
    frame = with_texts(r0="aaa bbb", r3="ccc ddd").assign(liked=np.resize(["yes"] * 5 + ["no"] * 5, 200))
    assert not warning(read(frame), "Duplicate")
    frame.loc[3, "review"] = "AAA  bbb"
    assert warning(read(frame), "Duplicate", "1 dev rows")


def test_new_texts_lose_what_gave_the_label():
    frame = reviews().drop(columns="liked")
    frame["review"] += np.resize([" @jo", "", "", ""], 200)
    preprocessor = read(frame, derive="mention", label="mention").preprocessor
    np.testing.assert_array_equal(*preprocessor.transform(["@al a fine day", "a fine day"]))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"text": "reviw"}, "no column 'reviw' .`text`.. Did you mean 'review'"),
        ({"text": "from"}, "named twice"),
        ({"drop": ["review"]}, "named twice, by `drop` and by `text`"),
        ({"text": None, "encoder": "lstm"}, "Name the column that holds it"),
        ({"fine_tune": True}, "needs a Hugging Face model"),
        ({"max_tokens": 0}, "from 1 to 8,192"),
        ({"text": "blank"}, "empty in every train row"),
        ({"text": "serial"}, "No token of 'serial'"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(InputError, match=message):
        read(reviews().assign(blank="", serial=[f"x{n}" for n in range(200)]), **keys)


def test_only_a_hugging_face_encoder_needs_transformers(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert model_files.find_spec("transformers") is None
    assert read(reviews()).summary["text"]["encoder"] == "lstm"
    with pytest.raises(InputError, match="pip install 'transformers"):
        read(reviews(), encoder="sentence-transformers/all-MiniLM-L6-v2")


def test_a_model_of_text_alone_takes_texts_in_every_form(tmp_path):
    preprocessor, texts = read(reviews()).preprocessor, ["a review, so fine", "", 'so "dull" 喜', "the day"]
    frame = pd.DataFrame({"review": texts})
    expected = preprocessor.transform(frame)
    assert (expected > 0).sum(1).tolist() == [5, 0, 5, 2]
    (tmp_path / "lines.txt").write_bytes("".join(f"{text}\r\n" for text in texts).encode())
    for name in ("t.csv", "table.txt"):
        frame.to_csv(tmp_path / name, index=False)
    forms = [
        texts,
        tuple(texts),
        np.array(texts),
        np.array(texts)[:, None],
        pd.Series(texts),
        pd.DataFrame(texts),
    ]
    forms += [[texts[0], None, *texts[2:]], {"review": texts}, frame.to_dict("records")]
    for form in [*forms, *tmp_path.glob("*.*")]:
        np.testing.assert_array_equal(preprocessor.transform(form), expected, str(form))
    assert preprocessor.transform([]).shape == (0, 128)
    assert preprocessor.transform(["half \ud83d"]).any()
    with pytest.raises(InputError, match="pass it in a list"):
        preprocessor.transform("a fine day " * 100)


def test_cutting_new_texts_is_reported(caplog):
    read(reviews()).preprocessor.transform(["day " * 129, "day"])
    assert "1 of the 2 texts in 'review' have more than 128 tokens" in caplog.text


def test_the_inputs_leakage_is_that_of_the_tokens_present(monkeypatch):
    monkeypatch.setattr(suites, "REPRESENTATION", suites.LABEL)
    data = token_dataset(300)
    unrelated = replace(data.dev, groups=np.random.default_rng(1).permutation(data.dev.groups))

    def leakage(dataset):
        return references.reference_lines(dataset, seed=0, device="cpu")["dev"]["leakage_input"]

    assert leakage(data) > 0.9
    assert leakage(replace(data, text=None)) < 0.7
    assert leakage(replace(data, dev=unrelated)) < 0.7


def test_the_lstm_is_named_in_any_letter_case():
    assert spec_for("", text="note", encoder="LSTM") == spec_for("", text="note", encoder="lstm")
    assert not any(spec_for("", text="note", encoder=name).is_pretrained for name in ("Lstm", "NGrams", None))
    assert spec_for("", text="note", encoder="org/LSTM").is_pretrained
