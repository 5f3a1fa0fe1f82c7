"""Keeps the secrets in this process's environment out of the traces and errors that it sends."""

from __future__ import annotations

import json
import os
import re

_NAME = re.compile(r"(PASSWORD|PASSWD|_PASS|_PWD|SECRET|_KEY|APIKEY|TOKEN|CREDENTIALS?)(_?\d+)?$", re.IGNORECASE)
# A value that is short, a plain word, a number or a path would also be found where it is no secret.
_ORDINARY = re.compile(r".{0,7}|[a-z_.-]{8,19}|[\d.]+|[~.]?/[\w./-]*\.\w+", re.DOTALL)


def hidden(text: str) -> str:
    """Each secret gives way to its variable's name, also where the text is JSON, or JSON within JSON.

    The environment is read each time, since an agent may load its own `.env` at any moment.
    """
    found = {os.environ.get(name, ""): name for name in list(os.environ) if _NAME.search(name)}
    for secret in sorted((each for each in found if not _ORDINARY.fullmatch(each)), key=len, reverse=True):
        once = {json.dumps(secret, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
        for form in (*(json.dumps(each)[1:-1] for each in once), *once, secret):
            text = text.replace(form, f"[hidden:{found[secret]}]")
    return text


def described(error: BaseException) -> str:
    """An exception's type and message, as they may be sent."""
    return hidden(f"{type(error).__name__}: {error}")
