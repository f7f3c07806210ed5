"""Keeps passwords and tokens out of everything that is shown or saved."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

# A URL that has been taken for a path has lost one of its slashes.
_SCHEME = r"(?:[a-zA-Z][\w+.-]{0,30}://|(?:https?|s?ftps?|s3a?|gs|ray|postgres(?:ql)?):/(?!/))"
_HOST = r"(?:[\w.,%-]*|\[[\w:.%]+\])(?::\d+)?"
_URL_IN_TEXT = re.compile(rf"\b{_SCHEME}[^\s\"]+")
_STARTS_WITH_HOST = re.compile(rf"{_SCHEME}{_HOST}/")
_QUERY = re.compile(rf"(?:[^/?#]*@)?{_HOST}(?:/[^?#@]*)?(?=\?[\w-]+=)")
_SECRET_NAME = r"(?:[\w-]*(?:password|token|secret|signature|credential|api_?key)[\w-]*|sig|key|pwd)"
_QUERY_SECRET = re.compile(rf"(?<=[?&]){_SECRET_NAME}=([^\s&'\"]*)&?", re.IGNORECASE)
# As in PostgreSQL's `host=db password=...`.
_KEYWORD_SECRET = re.compile(r"(?:^|\s)password\s*=\s*(?:'(?:\\.|[^'])*'|\S*)")
_DATABASE_SCHEMES = ("postgres", "mysql", "mssql")
_SECRET_VARIABLES = (
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "HF_TOKEN",
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
    "PGPASSWORD",
    "RAY_AUTH_TOKEN",
)
_URL_VARIABLES = (
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "FAIRFRONT_DATABASE",
    "FAIRFRONT_STORAGE",
    "HF_ENDPOINT",
    "MLFLOW_S3_ENDPOINT_URL",
    "MLFLOW_TRACKING_URI",
    "RAY_ADDRESS",
)
# Replacing a shorter one would garble ordinary words.
_SHORTEST_SECRET = 8


class _Url(NamedTuple):
    scheme: str
    login: str | None
    """All before the `@`."""
    rest: str


def is_url(text: str) -> bool:
    return re.match(rf"\s*{_SCHEME}", text) is not None


def without_password(url: str) -> str:
    """The address, which still works once its password or token is given by other means."""
    parts = _split(url)
    user = "" if parts.login is None else _user(parts)
    rest = _KEYWORD_SECRET.sub("", _QUERY_SECRET.sub("", parts.rest))
    return f"{parts.scheme}{user}{'@' if user else ''}{rest}"


def with_encoded_login(url: str) -> str:
    """The address as libraries can read it. They take the pieces of a raw password for a host or a path."""
    scheme, login, rest = _split(url)
    if login is None:
        return url
    return (
        f"{scheme}{':'.join(quote(unquote_to_bytes(part), safe='') for part in login.split(':', 1))}@{rest}"
    )


def redact(text: str, urls: Iterable[str] = ()) -> str:
    """The text without the secrets of its addresses, of the environment and of the given addresses."""
    secrets = [os.environ.get(variable, "") for variable in _SECRET_VARIABLES]
    for url in (*urls, *(os.environ.get(variable, "") for variable in _URL_VARIABLES)):
        if (parts := _split(url)).login and (user := _user(parts)) != parts.login:
            for login in {parts.login, re.sub("/+", "/", parts.login)}:
                text = text.replace(f"/{login}@", f"/{user}@" if user else "/")
            secrets.append(parts.login.removeprefix(f"{user}:"))
        secrets += _QUERY_SECRET.findall(url)
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return _QUERY_SECRET.sub("", _URL_IN_TEXT.sub(_cleared, text))


def redact_reply(text: str, urls: Iterable[str] = ()) -> str:
    """As `redact`. A gateway's error page may also quote the request's Authorization header."""
    return re.sub(r"\b(Basic|Bearer) [\w+/=.~-]+", r"\1 ***", redact(text, urls))


def _cleared(match: re.Match[str]) -> str:
    # In running text, an @ after a sound host is part of the path.
    return match[0] if _STARTS_WITH_HOST.match(match[0]) else without_password(match[0])


def _split(url: str) -> _Url:
    """The login ends at the last @ outside the query, since people paste passwords without encoding them."""
    scheme = match[0] if (match := re.match(rf"\s*{_SCHEME}", url)) else ""
    rest = url.removeprefix(scheme)
    end = query.end() if (query := _QUERY.match(rest)) else len(rest)
    if rest.startswith("/") or (at := rest.rfind("@", 0, end)) < 0 or (not scheme and " " in rest[:at]):
        return _Url(scheme, None, rest)
    return _Url(scheme, rest[:at], rest[at + 1 :])


def _user(url: _Url) -> str:
    """The user's name; empty if what stands in its place may be a token."""
    name, _, password = (url.login or "").partition(":")
    if re.search(r"[/?#]", name):
        return ""
    if url.scheme.startswith(_DATABASE_SCHEMES) or password not in ("", "x-oauth-basic"):
        return name
    is_word = name.isalpha() and name.islower() and len(name) < _SHORTEST_SECRET
    has_password = os.environ.get("MLFLOW_TRACKING_PASSWORD") or re.search(
        rf"://{re.escape(name)}:(?!x-oauth-basic@)[^@]", os.environ.get("MLFLOW_TRACKING_URI", "")
    )
    return name if is_word or (has_password and _may_be_name(name)) else ""


def _may_be_name(name: str) -> bool:
    """Such as `ann.smith2` or an e-mail address. Tokens are longer, or mix digits in among their letters."""
    return re.fullmatch(r"[a-zA-Z]{1,15}(?:(?:[._@-]|%40)[a-zA-Z]{1,15}){0,4}\d{0,4}", name) is not None
