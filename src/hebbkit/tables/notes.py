"""What was done to a table, as sentences that a program can also read."""

from collections.abc import Iterable
from typing import Any, Self

from hebbkit.tables.columns import listed


class Note(str):
    """A sentence, with the facts that it states.

    Attributes
    ----------
    kind : a word for what happened, such as "identifier" or "scaled"
    columns : the names of the columns that it concerns
    value : a count, a unit or some words, by the kind; else None
    """

    kind: str
    columns: tuple[str, ...]
    value: Any

    def __new__(
        cls, text: str, kind: str = "", columns: Iterable[str] = (), value: Any = None
    ) -> Self:
        note = super().__new__(cls, text)
        note.kind, note.columns, note.value = kind, tuple(columns), value
        return note

    def to_state(self) -> list[Any]:
        """Return the arguments that make this note again."""
        return [str(self), self.kind, list(self.columns), self.value]


class UnknownCategoryWarning(UserWarning):
    """A column has words that ``fit`` did not meet. Its one argument is a `Note`."""


def on_unknown_words(name: str, words: Iterable[str]) -> Note:
    """Return the note on a column's words that ``fit`` did not meet."""
    words = sorted(words)
    return Note(
        f"Column {name!r} has unknown categories, which count as none of the known ones: "
        f"{listed(words)}.",
        "unknown categories",
        [name],
        words,
    )
