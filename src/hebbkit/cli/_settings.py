"""Reads ``--set name=value``. Values are data: nothing in them is run."""

import ast
import re
from collections.abc import Collection, Iterable
from typing import Any

from hebbkit.cli._console import suggest

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def parse_value(text: str) -> Any:
    """Return a number, boolean, None, tuple, list or dict, or else the word itself.

    >>> [parse_value(text) for text in ("1e-3", "true", "10x12", "64,32", "[[0, 1]]", "lvq2.1")]
    [0.001, True, (10, 12), (64, 32), [[0, 1]], 'lvq2.1']
    """
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if re.fullmatch(r"\d+(\s*[xX]\s*\d+)+", text):
        return tuple(map(int, re.split("[xX]", text)))
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            pass
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if text.startswith(("[", "(", "{")):
            raise ValueError(f"Cannot read {text!r} as a list of values.") from None
        return text


def parse_settings(settings: Iterable[str] | None) -> dict[str, Any]:
    """Return the value for each name."""
    values = {}
    for setting in settings or ():
        name, equals, text = setting.partition("=")
        if not (equals and name.strip() and text.strip()):
            raise ValueError(f"--set takes name=value, not {setting!r}.")
        values[name.strip().replace("-", "_")] = parse_value(text)
    return values


def require_known(names: Iterable[str], known: Collection[str], owner: str) -> None:
    """Refuse a parameter that ``owner`` does not have, and suggest one that it has."""
    for name in names:
        if name not in known:
            raise ValueError(f"{owner} has no parameter {name!r}. {suggest(name, known)}")
