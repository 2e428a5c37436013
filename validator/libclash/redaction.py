"""Keeping passwords and tokens out of all that libclash prints or stores."""

import re

# A login before the host, a conda token as /t/TOKEN/, and a query, which is where signed links keep their key.
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_CONDA_TOKEN = re.compile(r"(://[^/\s]+(?:/[^/\s]+)*?)/t/[^/\s]+")
_QUERY = re.compile(r"(https?://[^\s?]+)\?[^\s'\"`)]+")


def redact(text: str) -> str:
    """Return the text with every URL in it stripped of its secrets."""
    if "://" not in text:
        return text
    text = _LOGIN.sub("", text)
    text = _CONDA_TOKEN.sub(r"\1", text)
    return _QUERY.sub(r"\1", text)
