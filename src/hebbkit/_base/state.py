"""The schema of a model's fitted state. Saving, checking on load and rolling back all read it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hebbkit._base.params import Allowed


@dataclass(frozen=True)
class Tensor:
    """A fitted array.

    ``dtypes`` and ``axes`` are words with spaces between them. The dtype "float" is float32 or
    float64, "records" has named columns, and "any" also admits labels.
    Axes of one name have one length throughout a model,
    "features" is the input's width, and a last axis "..." stands for any further axes.
    """

    dtypes: str
    axes: str
    optional: bool = False
    # The axis that these integers point into. Kernels do not check bounds, so loading does.
    indexes: str | None = None
    allows_nan: bool = False
    # Training writes into the array instead of replacing it, so partial_fit works on a copy.
    in_place: bool = False

    def check(self, name: str, value: Any, sizes: dict[str, int]) -> None:
        """Raise a ValueError unless ``value`` fits, and add the axes that it fixes to ``sizes``."""
        if not isinstance(value, np.ndarray):
            raise ValueError(f"{name} must be an array, not {type(value).__name__}.")
        names = self.dtypes.split()
        names += ["float32", "float64"] * ("float" in names)
        if (
            self.dtypes != "any"
            and ("records" if value.dtype.names else value.dtype.name) not in names
        ):
            raise ValueError(f"{name} has dtype {value.dtype} where {self.dtypes} is expected.")
        axes = self.axes.removesuffix("...").split()
        if value.ndim < len(axes) or (value.ndim > len(axes) and "..." not in self.axes):
            raise ValueError(f"{name} has shape {value.shape} where ({self.axes}) is expected.")
        for axis, length in zip(axes, value.shape, strict=False):
            expected = int(axis) if axis.isdecimal() else sizes.setdefault(axis, length)
            if length != expected:
                raise ValueError(f"{name} has shape {value.shape}, but {axis} is {expected}.")
        if value.dtype.kind == "f" and self.dtypes != "any":
            is_bad = np.isinf(value) if self.allows_nan else ~np.isfinite(value)
            if is_bad.any():
                raise ValueError(f"{name} holds NaN or infinity.")


Field = Tensor | Allowed


def check_state(
    schema: Mapping[str, Field], state: Mapping[str, Any], sizes: dict[str, int]
) -> None:
    """Raise a ValueError that names the first field in which ``state`` breaks ``schema``."""
    if unmatched := schema.keys() ^ state.keys():
        name = min(unmatched)
        raise ValueError(f"{name} is {'missing' if name in schema else 'not part of this model'}.")
    for name, field in schema.items():
        if isinstance(field, Allowed):
            field.check(name, state[name])
        elif state[name] is not None or not field.optional:
            field.check(name, state[name], sizes)
    for name, field in schema.items():
        if isinstance(field, Tensor) and field.indexes and (indices := state[name]) is not None:
            length = sizes.get(field.indexes, 0)
            if ((indices < 0) | (indices >= length)).any():
                raise ValueError(f"{name} points outside the {length} {field.indexes}.")
