import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairfront_train.datasets.text.buckets import length_buckets
from fairfront_train.datasets.text.tokens import split_at_spaces, split_tweet


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("I can’t WAIT, so-so!!", "I can't WAIT , so-so !!"),
        (
            "@Jo_1 #NewDay http://t.co/a1?b=2, jo@example.org.",
            "@Jo_1 #NewDay http://t.co/a1?b=2 , jo@example.org .",
        ),
        ("fine:) bad :-( <3 ;D -_- (:", "fine :) bad :-( <3 ;D -_- (:"),
        ("Note:Done at 10:30pm, $1,200.50 in the U.S.", "Note : Done at 10:30pm , $ 1,200.50 in the U.S."),
        ("you &amp; me &lt;3 wait...", "you & me <3 wait ..."),
        ("go😂😂👍🏽👨‍👩‍👧🇫🇷🇩🇪❤️", "go 😂 😂 👍🏽 👨‍👩‍👧 🇫🇷 🇩🇪 ❤️"),
        ("今日はgood。我很高兴", "今 日 は good 。 我 很 高 兴"),
        ("ดีมาก", "ดี ม า ก"),
        ("मैं खुश हूँ।", "मैं खुश हूँ ।"),
        ("مَرْحَبًا می‌روم Привет 안녕 하세요", "مَرْحَبًا می‌روم Привет 안녕 하세요"),
        ("cafe\u0301 \u200b", "café"),
        ("", ""),
    ],
)
def test_tweets_are_split_into(text, tokens):
    assert split_tweet(text, 100) == tokens.split()


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.text(st.characters(exclude_categories=["Cf", "Cs"], exclude_characters="&’\u2065"), max_size=30))
def test_no_visible_character_is_lost(text):
    assert "".join(split_tweet(text, 1000)) == "".join(unicodedata.normalize("NFC", text).split())


def test_split_text_is_left_as_it_is():
    assert split_at_spaces("can't  :) a\rb\u00a0c &amp; more", 4) == ["can't", ":)", "a\rb\u00a0c", "&amp;"]


@pytest.mark.parametrize("most", [1, 50, 2000])
def test_buckets_hold_each_row_once_and_keep_to_their_size(most):
    lengths = np.random.default_rng(0).integers(0, 60, 3000)
    buckets = list(length_buckets(lengths, most))
    assert sorted(np.concatenate(buckets)) == list(range(3000))
    assert all(lengths[rows[0]] == lengths[rows].max() for rows in buckets)
    assert all(len(rows) == 1 or len(rows) * lengths[rows[0]] <= most for rows in buckets)
    assert sum(len(rows) * lengths[rows[0]] for rows in buckets) < 1.2 * lengths.sum()
