"""Elazar and Goldberg's two tasks: the label that a tweet's own text gives, and the text without it."""

import re
from collections.abc import Callable, Iterator

POSITIVE, NEGATIVE = "positive", "negative"
MIXED = "mixed"

# The private-use characters are the same faces as phones sent them before Unicode had emoji.
_HAPPY = frozenset(
    "😀😁😂😃😄😆😇😉😊😋😌😍😎😗😘😙😚☺🙂🤗🤣🤩🥰🥳😸😹😺😻😽👍🎉❤♥💓💕💖💗💘💙💚💛💜💞🧡"
    "\ue022\ue056\ue057\ue106\ue404\ue405\ue412\ue414\ue415\ue418"
)
_SAD = frozenset(
    "😒😓😔😕😖😞😟😠😡😢😣😥😦😧😨😩😫😭😰☹🙁🤬😾😿👎👿💔"
    "\ue023\ue058\ue059\ue403\ue406\ue407\ue40e\ue411\ue413\ue416"
)
_UNCLEAR = ("🩹", "↔")
"""Joined to a listed emoji, these change its meaning: a mending heart, a shaking head."""

_EMOJI = "[\u2190-\u2bff\ue001-\ue53e\U0001f000-\U0001faff]"
_MODIFIERS = "[\ufe0e\ufe0f\U0001f3fb-\U0001f3ff]*+"
_LINK = r"https?://\S+|www\.\S+"
_SENTIMENT = re.compile(
    # Looking ahead for a possible first character makes the search several times faster.
    rf"""(?=[hw:;=(^<>xXT)\-\u2190-\U0001faff])(?:
        (?P<link>{_LINK})
      | (?P<emoji>{_EMOJI}{_MODIFIERS}(?:\u200d{_MODIFIERS}{_EMOJI}{_MODIFIERS})*+\u200d?)
      | (?P<{POSITIVE}>
            [:;=]['’]?[-o^]?\)++ | [:;=]-?(?:D++|\]++)(?!\w) | (?<!\()\(++-?['’]?[:;](?![\w(])
          | \^[_.-]*+\^ | (?<![\d<])<++3++(?![\d%]|[.,]\d) | (?<!\w)[xX]D++(?!\w) )
      | (?P<{NEGATIVE}>
            >?[:;=]['’]?-?(?:\(++|\[++)(?!\w) | (?<!\S)\)++-?['’]?:(?![\w)]) | [:=]-?/++(?!\S)
          | </+3++(?!\d) | (?<!\w)T[_.]++T(?![\w.]) | ;_++; | -_++- )
    )""",
    re.VERBOSE,
)
_PART_OF_A_FACE = re.compile("[:;=^<_D\u2190-\U0001faff]")
"""Most tweets hold none, and need no closer look."""
# Corpora that hide names put one of the last two in their place.
_NAME = r"(?:[@＠](?!\d++\b)[A-Za-z0-9_]++|<user>|_TWITTER-ENTITY_)"
_MENTION = re.compile(
    rf"""(?=[hwR.@＠<_])(?:
        (?P<other>{_LINK}|(?<=[\w+-])@[\w-]++\.[A-Za-z]{{2}})
      | (?:\bRT\ ?|^\.|(?<![A-Za-z0-9_])|(?![@＠])){_NAME}++(?:['’]s\b)?(?::(?!\S))?
    )""",
    re.VERBOSE,
)
_ENTITIES = {"lt": "<", "gt": ">", "amp": "&", "quot": '"'}
_ENTITY = re.compile(f"&(?:amp;)*({'|'.join(_ENTITIES)});")
_PUNCTUATION = re.compile(r"(?:[.,!?…]|[:;](?!\S))+")
_PAIRS = {"(": ")", "[": "]", "“": "”", '"': '"'}
_MAX_PASSES = 5

Mark = tuple[int, int, str | None]
"""Where a sign of the label starts and ends, and the class that it stands for."""


def _sentiment_marks(text: str) -> Iterator[Mark]:
    if not (_PART_OF_A_FACE.search(text) or "T." in text):
        return
    for match in _SENTIMENT.finditer(text):
        if match.lastgroup in (POSITIVE, NEGATIVE):
            yield *match.span(), match.lastgroup
        elif match.lastgroup == "emoji":
            for name, listed in ((POSITIVE, _HAPPY), (NEGATIVE, _SAD)):
                if not listed.isdisjoint(match[0]):
                    yield *match.span(), None if any(part in match[0] for part in _UNCLEAR) else name


def _mention_marks(text: str) -> Iterator[Mark]:
    if "@" in text or "＠" in text or "<user>" in text or "_TWITTER" in text:
        yield from ((*match.span(), "yes") for match in _MENTION.finditer(text) if not match["other"])


_TASKS: dict[str, tuple[Callable[[str], Iterator[Mark]], str | None]] = {
    "sentiment": (_sentiment_marks, None),
    "mention": (_mention_marks, "no"),
}
"""How to find a task's marks, and the class of a tweet that has none."""


def derive(text: str, task: str) -> tuple[str | None, str]:
    """A tweet's class (MIXED if it has two, None if it has none), and its text without what shows it."""
    find_marks, unmarked = _TASKS[task]
    # Twitter escapes these, which would hide <3 and make a wink of "&amp;)".
    text = _ENTITY.sub(lambda match: _ENTITIES[match[1]], text) if "&" in text else text
    # Spacing is normalised in every tweet, or it would reveal which ones had something removed.
    text, classes = " ".join(text.split()), set()
    # What is left on both sides of a mark can form another.
    for _ in range(_MAX_PASSES):
        if not (marks := list(find_marks(text))):
            break
        classes |= {name for _, _, name in marks if name}
        text = _without(text, marks)
    return MIXED if len(classes) > 1 else next(iter(classes), unmarked), text


def without_label(text: str, task: str) -> str:
    """A tweet as a model that was trained on the task must see it."""
    return derive(text, task)[1]


def _without(text: str, marks: list[Mark]) -> str:
    """The text closed up around the marks, with no stranded punctuation or empty brackets."""
    starts, ends = [start for start, _, _ in marks], [end for _, end, _ in marks]
    kept: list[str] = []
    for first, last in zip([0, *ends], [*starts, len(text)], strict=True):
        if not (piece := text[first:last].strip()):
            continue
        if first:
            if kept and _is_open(kept[-1]) and piece[0] == _PAIRS[kept[-1][-1]]:
                piece, before = piece[1:].lstrip(), kept.pop()[:-1].rstrip()
                kept += [before] * bool(before)
            piece = _following(kept[-1] if kept else "", piece)
        kept += [piece] * bool(piece)
    return "".join(kept).rstrip(" ," if ends[-1] == len(text) else " ").lstrip()


def _is_open(text: str) -> bool:
    return text[-1] in _PAIRS and (text[-1] != '"' or text[-2:-1] in ("", " "))


def _following(before: str, piece: str) -> str:
    """The piece as it is written straight after `before`."""
    if stop := _PUNCTUATION.match(piece):
        if before and not _is_open(before) and before[-1] not in ".,!?…:;":
            return piece
        piece = piece[stop.end() :].lstrip()
    closes = piece[:1] in ")]”" or piece[:2] in ('"', '" ')
    return piece if not before or _is_open(before) or closes else f" {piece}"
