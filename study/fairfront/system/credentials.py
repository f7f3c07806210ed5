"""Keeps passwords and tokens out of everything that is shown or saved."""

import os
import re

_URL_PASSWORD = re.compile(r"(\b[a-zA-Z][\w+.-]{0,30}://[^\s:/@]*):[^\s/]*@")
_QUERY_SECRET = re.compile(r"(?<=[?&])\w*(?:password|token|secret)\w*=[^\s&'\"]*&?", re.IGNORECASE)
_SECRET_VARIABLES = (
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "HF_TOKEN",
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
    "PGPASSWORD",
    "RAY_AUTH_TOKEN",
)
# Replacing a shorter one would garble ordinary words.
_SHORTEST_SECRET = 8


def without_password(url: str) -> str:
    """The address, which still works once its password is given by other means."""
    return _QUERY_SECRET.sub("", _URL_PASSWORD.sub(r"\1@", url))


def redact(text: str) -> str:
    """The text without the passwords of its addresses, and without the secrets in the environment."""
    for variable in _SECRET_VARIABLES:
        if len(secret := os.environ.get(variable, "")) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return without_password(text)
