"""Splits texts into tokens. Ids travel as rows of a matrix: from 1, with 0 after a text's end."""

import html
import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairfront_train.datasets.text.model_files import ModelFiles
from fairfront_train.errors import InputError

Ids = NDArray[np.int32]

TEXTS_PER_CALL = 1024
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d{1,6});")
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese, Khmer
    "\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\uff66-\uff9f"  # Kana
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
)
_INVISIBLE = "\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff"


@cache
def _token_pattern() -> re.Pattern[str]:
    # `\w` leaves out combining marks, and so would cut most words of India apart at each vowel.
    points = chain(range(0x20000), range(0xE0100, 0xE01F0))
    codes = np.array([code for code in points if unicodedata.category(chr(code))[0] == "M"])
    runs = np.split(codes, np.flatnonzero(np.diff(codes) > 1) + 1)
    marks = "".join(f"{chr(run[0])}-{chr(run[-1])}" for run in runs)
    letter = rf"[^\W{_UNSPACED}]"
    word = rf"(?:{letter}++[{marks}\u200c\u200d]*+)++"
    sign = rf"[^\s{_INVISIBLE}][{marks}\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]*+"
    alternatives = [
        r"(?:https?://|www\.)[!-~]*[A-Za-z0-9/=#_-]",
        r"[A-Za-z0-9][A-Za-z0-9._+-]{0,63}+@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)++",
        rf"[@#]{word}",
        r">?[:;=]['’]?[-^]?(?:\)+|\(+|[\]\[/\\|*]|(?:D+|[Pp3OoSs])(?!\w))",  # :-) :'( ;D
        r"\(+-?[:;](?![\w)])|</?3+(?!\d)|[-^>;T]_+[-^<;T]|\^\^+|[oO0]\.[oO](?!\w)",  # (: <3 -_- o.O
        r"(?:[A-Za-z]\.){2,}+",
        rf"\d++(?:[.,:/]\d++)++{letter}*+",
        rf"{word}(?:['-]{word})*+",
        r"[!?]++|\.{2,}+|-{2,}+",
        "[\U0001f1e6-\U0001f1ff]{2}",  # A flag
        rf"{sign}(?:\u200d(?!\w){sign})*+",
    ]
    return re.compile("|".join(alternatives))


def split_tweet(text: str, most: int) -> list[str]:
    """Cased words, with links, mentions, hashtags, emoticons and emoji whole.

    In scripts that put no spaces between words, each character with its marks is a token.
    """
    text = _ENTITY.sub(lambda match: html.unescape(match[0]), text)
    text = unicodedata.normalize("NFC", text).replace("’", "'")
    return [match[0] for match in islice(_token_pattern().finditer(text), most)]


def split_at_spaces(text: str, most: int) -> list[str]:
    """For text that is tokenised already. Its tokens may hold any other kind of space."""
    return [match[0] for match in islice(re.finditer(r"[^ \t\n]+", text), most)]


SPLITTERS: dict[str, Callable[[str, int], list[str]]] = {"tweets": split_tweet, "spaces": split_at_spaces}


class PieceTokenizer:
    """A Hugging Face model's own tokenizer. It needs no weights, so a fine-tuned export can use it."""

    def __init__(self, files: ModelFiles, max_tokens: int) -> None:
        self._tokenizer, self._max_tokens = _load_tokenizer(files), max_tokens
        self._lowers = bool(files.read("sentence_bert_config.json").get("do_lower_case"))
        if max_tokens <= (added := self._tokenizer.num_special_tokens_to_add(False)):
            raise InputError(f"`max_tokens` must be above the {added} that {files.name!r} adds to each text.")
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(max_tokens)
        self.size: int = self._tokenizer.get_vocab_size()
        self.unknown: int | None = next(
            (
                code + 1
                for name in ("[UNK]", "<unk>")
                if (code := self._tokenizer.token_to_id(name)) is not None
            ),
            None,
        )

    def __call__(self, texts: Sequence[Sequence[str]]) -> tuple[Ids, NDArray[np.bool_]]:
        """The ids of each text or pair, given as a list of one or two, and whether it was cut."""
        ids, cut = np.zeros((len(texts), self._max_tokens), np.int32), np.zeros(len(texts), bool)
        for first in range(0, len(texts), TEXTS_PER_CALL):
            cased = (
                [s.lower() if self._lowers else s for s in own]
                for own in texts[first : first + TEXTS_PER_CALL]
            )
            some = [tuple(own) if len(own) > 1 else own[0] for own in cased]
            for row, encoding in enumerate(self._tokenizer.encode_batch_fast(some), first):
                ids[row, : len(encoding)] = np.add(encoding.ids, 1)
                cut[row] = bool(encoding.overflowing)
        return ids, cut


def _load_tokenizer(files: ModelFiles) -> Any:
    from tokenizers import Tokenizer

    try:
        if "tokenizer.json" in files.digests:
            return Tokenizer.from_file(str(files.folder / "tokenizer.json"))
        from transformers import AutoTokenizer

        loaded = AutoTokenizer.from_pretrained(files.folder, local_files_only=True, trust_remote_code=False)
        return loaded.backend_tokenizer
    except Exception as error:  # tokenizers raises nothing narrower.
        raise InputError(f"Cannot load the tokenizer of the encoder {files.name!r}: {error}") from error
