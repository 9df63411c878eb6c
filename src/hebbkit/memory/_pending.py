"""Weights that are worked out when they are first needed, so that a stream takes linear time."""

import functools
from typing import Any

from hebbkit._data.rows import Rows
from hebbkit._engine.blas import serial_blas


class Pending:
    """A memory as it was after storing some patterns, with its parameters of that time."""

    def __init__(self, kind: type, attributes: dict[str, Any]) -> None:
        self._kind, self.attributes = kind, attributes

    @functools.cached_property
    def finished(self) -> Any:
        """A copy of it whose weights are up to date."""
        memory: Any = object.__new__(self._kind)
        vars(memory).update(self.attributes)
        with memory._all_or_nothing(), serial_blas:
            memory._finish(Rows(memory.patterns_))
            memory._prepare()
        return memory
