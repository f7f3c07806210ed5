"""Real files as their publishers saved them, and the format of token ids."""

from importlib.resources import files

import pandas as pd
import pytest

from fairfront_train.datasets.corpora.token_ids import read_token_ids, read_vocabulary
from fairfront_train.errors import InputError
from tests.support.tables import assert_same_study, load, load_frame, write

DEMO = files("fairfront") / "demo_data" / "adult.csv.gz"
ADULT = {"label": "income", "protected": "sex"}


@pytest.fixture
def published(public_data):
    return public_data / "as-published"


def test_the_demo_data_is_all_of_adult():
    summary = load(DEMO, **ADULT).summary
    assert summary["counts"] == {
        "<=50K": {"Female": 14423, "Male": 22732},
        ">50K": {"Female": 1769, "Male": 9918},
    }
    assert (summary["positive"], len(summary["features"])) == (">50K", 13)


def test_adult_without_a_header_and_with_dotted_test_labels(published):
    clean = pd.read_csv(DEMO)
    parts = {"train": published / "adult.data", "test": published / "adult.test"}
    loaded = load(parts, columns=list(clean), **ADULT)
    assert loaded.dataset.schema.classes == ["<=50K", ">50K"]
    assert_same_study(loaded, load_frame({"train": clean[:4000], "test": clean[32561:34561]}, **ADULT))
    for path in parts.values():
        with pytest.raises(InputError, match="`columns: "):
            load(path, **ADULT)


def test_student_grades(published):
    with pytest.raises(InputError, match="`cut: "):
        load(published / "student-por.csv", label="G3")
    summary = load(published / "student-por.csv", label="G3", cut={"G3": 10}).summary
    assert (summary["rows"], summary["features"]["G1"], summary["features"]["G2"]) == (
        649,
        "numeric",
        "numeric",
    )


@pytest.mark.parametrize(("label", "protected"), [("default payment next month", "SEX"), ("Y", "X2")])
def test_credit_by_either_header(label, protected, published):
    summary = load(published / "default of credit card clients.csv", label=label, protected=protected).summary
    assert summary["counts"] == {"0": {"1": 647, "2": 935}, "1": {"1": 196, "2": 222}}
    assert (list(summary["left_out"].values()), len(summary["features"])) == (["identifier"], 22)


def test_happydb(published):
    summary = load(published / "happydb_labeled_17k.csv", label="social", protected="gender").summary
    assert pd.DataFrame(summary["counts"]).sum(axis=1).to_dict() == {"f": 8911, "m": 8185, "o": 69}
    assert (summary["rows"], sum(summary["no_group"].values())) == (17215, 50)
    assert (summary["features"]["moment"], summary["features"]["age"]) == ("text", "numeric")


def test_law_school_keeps_undeclared_values(published):
    loaded = load(published / "law_dataset.arff", label="pass_bar", protected="racetxt")
    assert loaded.summary["rows"] == 18692
    assert {feature.name: feature for feature in loaded.preprocessor.features}["tier"].categories == list(
        "123456"
    )


def test_the_published_vocabulary(published):
    vocabulary = read_vocabulary(published / "moji-token-ids" / "vocab")
    assert len(vocabulary) == 344_826
    path = published / "moji-token-ids" / "neg_pos"
    sentences = read_token_ids(path, len(vocabulary))
    assert [" ".join(map(str, ids)) for ids in sentences] == path.read_text().splitlines()


def test_only_a_line_feed_ends_a_token(tmp_path):
    path = write(tmp_path / "vocab", b"a\rb\n\xff\n\xfe\n \ncaf\xc3\xa9\n")
    assert read_vocabulary(path) == ["a\rb", "\\xff", "\\xfe", " ", "café"]


def test_a_token_id_outside_the_vocabulary_is_refused(tmp_path):
    path = write(tmp_path / "pos_pos", "0 4\r\n\n2 5\n")
    assert [ids.tolist() for ids in read_token_ids(path, 6)] == [[0, 4], [], [2, 5]]
    with pytest.raises(InputError, match="pos_pos, line 3: '5' is no token id"):
        read_token_ids(path, 5)
