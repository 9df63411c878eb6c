"""Brings the models of older files up to the present format, one version at a time."""

from collections.abc import Callable
from typing import Any

from hebbkit.io._migrations import v2_models, v2_tables

#: Edits a fitted model's decoded parameters and state in place.
Migration = Callable[[dict[str, Any], dict[str, Any]], None]

#: For each version, what turns a model of the version before into it, by the model's class.
_MIGRATIONS: dict[int, dict[str, Migration]] = {2: v2_models.MIGRATIONS | v2_tables.MIGRATIONS}
FORMAT_VERSION = max(_MIGRATIONS)


def migrate(version: int, name: str, params: dict[str, Any], state: dict[str, Any]) -> None:
    """Update the parameters and state that a file of ``version`` holds for the class ``name``."""
    for later in range(version + 1, FORMAT_VERSION + 1):
        if name in _MIGRATIONS[later]:
            _MIGRATIONS[later][name](params, state)
