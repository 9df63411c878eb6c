"""Format 1 to 2, for the models that learn."""

from typing import Any

MIGRATIONS: dict[str, Any] = {}
