"""The forms in which dates are written: those that have one reading, and those that need `date_format`."""

import re
import warnings
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairfront_train.datasets.cells.rules import Rules
from fairfront_train.datasets.cells.values import name_words
from fairfront_train.errors import InputError

MS_PER_DAY = 86_400_000
_TIME = r"(?:[T ,]+\d{1,2}:\d\d.{0,30})?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_YEAR = r"(?:19|20)\d\d"
_MONTH_NUMBER = r"(?:0?[1-9]|1[0-2])"
YEAR_LAST = re.compile(rf"(\d{{1,2}})([/.-])(\d{{1,2}})\2(\d{{4}}|\d\d)({_TIME})")
SHORT_YEAR = re.compile(rf"(\d{{1,2}}/\d{{1,2}}/|\d{{1,2}}[ -]{_MONTH}[ ,-]+)(\d\d)({_TIME})", re.IGNORECASE)
_PLAIN = re.compile(
    rf"(?:\d{{4}}([/.-])\d{{1,2}}\1\d{{1,2}}|\d{{1,2}}[ -]{_MONTH}[ ,-]+(?:\d{{4}}|\d\d)"
    rf"|{_MONTH} \d{{1,2}},? \d{{4}}|{_MONTH}[ -]\d{{4}}|{_YEAR}-(?:0[1-9]|1[0-2])){_TIME}",
    re.IGNORECASE,
)
_RESPELT = {
    re.compile(pattern, re.IGNORECASE): spelling
    for pattern, spelling in {
        rf"(\d{{0,2}}{_MONTH}{_YEAR})(?:[: ](\d\d?:\d\d.{{0,30}}))?": r"\1 \2",
        rf"({_MONTH_NUMBER})[/-]({_YEAR})": r"\2-\1",
        rf"({_YEAR})[/M-]({_MONTH_NUMBER})": r"\1-\2",
        rf"({_YEAR})[ /-]?Q([1-4])": r"\1Q\2",
        rf"Q([1-4])[ /-]?({_YEAR})": r"\2Q\1",
    }.items()
}
"""SAS's dates, months and quarters, each with a spelling that pandas reads."""
_RISING_NUMBERS = ("%Y%m", "%Y%m%d", "%Y%m%d%H%M", "%Y%m%d%H%M%S")
YEAR_LAST_NUMBERS = (
    *("%m%Y", "%m.%Y", "%j%Y", "%j.%Y"),
    *(f"{day}%Y{time}" for time in ("", "%H%M", "%H%M%S") for day in ("%m%d", "%d%m")),
)
OTHER_NUMBERS = ("%Y%m", "%Y.%m", "%Y.%j", "%m%d%y", "%d%m%y", "%m%y", "%m.%y")
_LONGEST_SHORT_SPAN = 40 * 365
"""Any two digits make a year, so they are taken for one only if they stay within so many days."""
_BIRTH_NAME = re.compile(r"birth|born|bday|(^| )dob( |$)|geb(urt|oren)|naissance|nacimiento")
_LAST_BIRTH_YEAR, _LAST_YEAR = 2026, 2046
"""Two-digit years end here. They belong to the reading rules, since a study must not change with the date."""


def last_year(column: str, rules: Rules) -> int | None:
    if not rules.fixes_centuries:
        return None
    return _LAST_BIRTH_YEAR if _BIRTH_NAME.search(name_words(column)) else _LAST_YEAR


def one_reading(text: str, rules: Rules) -> str:
    """A date that has one reading, spelt as pandas reads it. Any other text gives the empty string."""
    if _PLAIN.fullmatch(text):
        return text
    for pattern, spelling in _RESPELT.items() if rules.knows_more_dates else ():
        if match := pattern.fullmatch(text):
            return match.expand(spelling).strip()
    return ""


def day_orders(texts: Iterable[str]) -> set[bool]:
    """The result holds True if some date must be day first, and False if some must be month first."""
    orders = set()
    for match in filter(None, map(YEAR_LAST.fullmatch, texts)):
        if (int(match[1]) > 12) != (int(match[3]) > 12):
            orders.add(int(match[1]) > 12)
    return orders


def days(dates: pd.Series | Sequence[str], form: str = "mixed") -> NDArray[np.float64]:
    """Days since 1970, and NaN for what is no date of this form."""
    try:
        with warnings.catch_warnings(action="ignore"):
            moments = pd.to_datetime(pd.Series(dates), format=form, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"`date_format` cannot be {form!r}: {error}.") from None
    instants = moments.dt.tz_localize(None).to_numpy("datetime64[ms]")
    return np.where(np.isnat(instants), np.nan, instants.astype(np.int64) / MS_PER_DAY)


def formatted_days(texts: Sequence[str], form: str, century_end: int | None = None) -> NDArray[np.float64]:
    """As `days`, with the zeros that a date loses as a number. Two-digit years end with `century_end`."""
    width, restored = len(datetime(2000, 11, 11).strftime(form)), []
    for text in texts:
        if text.removesuffix(".0").isdigit():
            text = text.removesuffix(".0").zfill(0 if form.startswith("%Y") else width)
        elif form.endswith(".%Y") and re.fullmatch(r"\d+\.\d{1,3}", text):
            text = text.ljust(text.index(".") + 5, "0")
        restored.append(text)
    if re.search("%[UVW]", form) and not re.search("%[aAuw]", form):
        # pandas reads no week without a weekday.
        restored, form = [f"{text} 1" for text in restored], f"{form} %u"
    found = days(restored, form)
    if century_end is None or "%y" not in form:
        return found
    moments = pd.Series(pd.to_datetime(found * MS_PER_DAY, unit="ms"))
    for centuries in (-1, 1):
        moved = (century_end - moments.dt.year) // 100 == centuries
        found[moved] = days(moments[moved] + pd.DateOffset(years=100 * centuries))
    return found


def iso(day: float) -> str:
    moment = np.datetime64(round(day * MS_PER_DAY), "ms")
    return str(np.datetime_as_string(moment, "s")).removesuffix("T00:00:00")


def may_start_with_year(texts: Iterable[str]) -> str | None:
    """The format under which dates such as 23-07-21 start with their year, unless the cells rule it out."""
    matches = list(filter(None, map(YEAR_LAST.fullmatch, texts)))
    if not matches:
        return None
    firsts, middles, lasts = (np.array([int(match[part]) for match in matches]) for part in (1, 3, 4))
    padded = all(len(match[1]) == 2 for match in matches)
    if not padded or middles.max() > 12 or not lasts.all() or lasts.max() > 31 or _are_days(firsts, lasts):
        return None
    return matches[0][2].join(["%y", "%m", "%d"])


def _are_days(field: NDArray[Any], other: NDArray[Any]) -> bool:
    """Days cover their month, and the years of one table seldom cover as much."""
    return bool(field.max() <= 31 and np.ptp(field) > 24 >= np.ptp(other))


def hidden_format(texts: Sequence[str], numbers: NDArray[np.float64], forms: Iterable[str]) -> str | None:
    """The first of `forms` under which these distinct numbers are dates, and in another order."""

    def reading(form: str) -> NDArray[np.float64] | None:
        found = formatted_days(texts, form)
        found[(found < -70 * 365) | (found > 130 * 365)] = np.nan
        # A few cells may be fill values.
        if np.isnan(found).mean() > 0.2:
            return None
        return None if "%y" in form and np.nanmax(found) - np.nanmin(found) > _LONGEST_SHORT_SPAN else found

    def rises(found: NDArray[np.float64]) -> bool:
        known = ~np.isnan(found)
        ranks = [np.unique(each[known], return_inverse=True)[1] for each in (found, numbers)]
        return bool((ranks[0] == ranks[1]).all())

    if any((found := reading(form)) is not None and rises(found) for form in _RISING_NUMBERS):
        return None
    if reading("%y%m%d") is not None and _are_days(numbers % 100, numbers // 10_000):
        return None
    return next((form for form in forms if (found := reading(form)) is not None and not rises(found)), None)
