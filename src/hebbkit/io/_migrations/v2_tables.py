"""Format 1 to 2, for the models that prepare their own input."""

from typing import Any

MIGRATIONS: dict[str, Any] = {}
