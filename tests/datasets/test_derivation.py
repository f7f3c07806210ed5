import random
from itertools import product

import pandas as pd
import pytest

from fairfront.api.data import inspect
from fairfront_train.datasets.corpora.tweets import _SENTIMENT, derive, without_label
from fairfront_train.datasets.labels.annotations import read_with_roles
from fairfront_train.datasets.preprocessor import Preprocessor
from fairfront_train.errors import InputError
from tests.support.tables import cycle, load_frame, spec_for


@pytest.mark.parametrize(
    ("tweet", "label", "left"),
    [
        ("good day 😀", "positive", "good day"),
        ("😊😂 good😍day", "positive", "good day"),
        ("love it ❤\ufe0f!", "positive", "love it!"),
        ("well done 👍🏽 team", "positive", "well done team"),
        ("us 👩🏻\u200d❤\ufe0f\u200d👨🏿 today", "positive", "us today"),
        ("hot ❤\ufe0f\u200d🔥", "positive", "hot"),
        ("better ❤\ufe0f\u200d🩹", None, "better"),
        ("pizza 🍕 with 👨\u200d👩\u200d👧 :-)))", "positive", "pizza 🍕 with 👨\u200d👩\u200d👧"),
        ("old phone \ue412\ue412", "positive", "old phone"),
        ("see you(: &lt;333", "positive", "see you"),
        ("nice (really :)) ^_^ xD ;) =D", "positive", "nice (really"),
        ("no bus ☹\ufe0f", "negative", "no bus"),
        ("so late :'( &gt;:( ): </3 T_T :/", "negative", "so late"),
        ("fine 😀 not fine :(", "mixed", "fine not fine"),
        ("fine :😀( really", "positive", "fine : ( really"),
        ("at 10:30 (see this): https://a.test/x:)b x<30 note:(a) :Data", None, None),
        ("salt (and pepper &amp;) 👍", "positive", "salt (and pepper &)"),
        ("雨です😢", "negative", "雨です"),
    ],
)
def test_sentiment(tweet, label, left):
    assert derive(tweet, "sentiment") == (label, left or tweet)


@pytest.mark.parametrize(
    ("tweet", "left"),
    [
        ("@ann  see you", "see you"),
        ("@ann, @bo_2: see you", "see you"),
        (".@ann see you", "see you"),
        ("RT @ann: see you", "see you"),
        ('"@ann: see you" yes', '"see you" yes'),
        ("thanks @ann!", "thanks!"),
        ("thanks, @ann", "thanks"),
        ("Done. @ann.", "Done."),
        ("lunch (@ann @bo) today", "lunch today"),
        ("lunch (with @ann) today", "lunch (with) today"),
        ("hello @ann :)", "hello :)"),
        ("at @ann's place", "at place"),
        ("<user> see you <user> .", "see you."),
        ("こんにちは＠ann", "こんにちは"),
        ("@ann write to bo@mail.test", "write to bo@mail.test"),
        ("@ann", ""),
    ],
)
def test_a_mention_is_removed_without_a_trace(tweet, left):
    assert derive(tweet, "mention") == ("yes", left)
    assert derive(left, "mention") == ("no", left)


@pytest.mark.parametrize(
    "tweet",
    ["write to josé@mail.test", "a+@mail.test", "meet @ noon", "meet @10", "https://a.test/@ann", "h@ppy"],
)
def test_what_is_no_mention(tweet):
    assert derive(f" {tweet}\n", "mention") == ("no", tweet)


@pytest.mark.parametrize(("task", "unmarked"), [("sentiment", None), ("mention", "no")])
def test_no_mix_of_signs_leaves_one_behind(task, unmarked):
    parts = [
        *' \t:;()-.,"<3@',
        "word",
        "@ann",
        "😀",
        "😢",
        "❤\ufe0f",
        "👍🏽",
        "❤\ufe0f\u200d🔥",
        ":)",
        ":(",
        "&amp;",
        "lt;",
    ]
    choose = random.Random(0).choices
    for _ in range(3000):
        left = without_label("".join(choose(parts, k=8)), task)
        assert derive(left, task) == (unmarked, left)
        assert left == " ".join(left.split())
        assert task == "mention" or not set(left) & set("😀😢❤👍🏽🔥\ufe0f\u200d")


def test_the_quick_look_for_a_face_misses_none():
    texts = map("".join, product("xXDT._-^<>/3:;=()[]' a😀", repeat=3))
    found = [text for text in texts if _SENTIMENT.search(text)]
    assert {"T.T", "-_-", "xD ", "^-^", "</3"} <= set(found)
    assert all(derive(text, "sentiment")[0] for text in found)


def tweets(*extra):
    texts = [f"day {n} of the year {face}" for n, face in enumerate(cycle("😀", ":) 😊", "😢", ":("))]
    return pd.DataFrame({"tweet": [*texts, *extra], "sex": cycle("f", "m", rows=120 + len(extra))})


def test_a_table_of_tweets_becomes_a_task_and_says_what_it_lost():
    frame = tweets("plain", None, "both 😀😢", "😀", "Day 0 of the year 😢", "day 1 of  the year 😂")
    summary = inspect(frame, protected="sex", text="tweet", derive="sentiment")
    assert summary["counts"] == {label: {"f": 30, "m": 30} for label in ("negative", "positive")}
    assert (summary["label"], summary["positive"]) == ("sentiment", "positive")
    assert summary["dropped"] == {
        "no emoji or emoticon of either sentiment": 2,
        "both sentiments": 1,
        "no text left": 1,
        "duplicate text": 2,
    }
    assert frame["tweet"][0].endswith("😀")


def test_of_two_copies_the_one_in_train_stays():
    frame = pd.DataFrame({"tweet": ["@a hi", "hi", "yo"], "sex": "f", "part": ["test", "train", "test"]})
    spec = spec_for("", label="mention", text="tweet", derive="mention", split="part")
    table, _ = read_with_roles(frame, spec)
    assert table.columns["tweet"].tolist() == ["hi", "hi", "yo"]
    assert table.unusable["duplicate text"].tolist() == [True, False, False]


def test_a_saved_model_sees_new_tweets_as_it_saw_its_own():
    frame = tweets()
    loaded = load_frame(frame, label="sentiment", text="tweet", derive="sentiment")
    saved, train = Preprocessor.from_json(loaded.preprocessor.to_json()), loaded.dataset.train
    assert (saved.transform(frame[["tweet"]])[train.rows] == train.features).all()
    new = saved.transform(pd.DataFrame({"tweet": ["the year", "the 😀 year", "the year 😢😀"]}))
    assert (new == new[0]).all()


def test_the_derived_column_may_be_the_protected_one():
    summary = inspect(tweets(), label="sex", protected="sentiment", text="tweet", derive="sentiment")
    assert summary["counts"]["f"] == {"negative": 30, "positive": 30}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"text": None}, "--text COL"),
        ({"label": "tweet"}, "makes the label, so remove"),
        ({"text": "sex", "protected": "tweet"}, "no text in 'sex' holds"),
        ({"derive": "irony"}, "'sentiment' or 'mention'"),
    ],
)
def test_what_cannot_be_derived_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        inspect(tweets(), **{"protected": "sex", "text": "tweet", "derive": "sentiment"} | keys)
