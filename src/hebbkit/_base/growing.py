"""Arrays of stored rows to which a stream adds in linear time."""

from typing import Any

import numpy as np

from hebbkit._engine.arrays import Array, read_only, require_memory


def append_rows(model: Any, name: str, new: Array, dtype: Any = None) -> None:
    """Make a model's field ``name`` end with ``new``, in ``dtype`` or one that holds both.

    The field is the front of a longer array, and what it held is never written to. The first rows
    are adopted without a copy, so the caller must own them.
    """
    attributes, room_name = vars(model), f"_ready_room_for_{name}"
    kept, room = attributes[name], attributes.get(room_name)
    dtype = dtype or np.result_type(kept, new)
    if not len(kept) and new.dtype == dtype:
        attributes[name] = new
        return
    total = len(kept) + len(new)
    if room is None or kept.base is not room or len(room) < total or room.dtype != dtype:
        require_memory(total * new[:1].size * dtype.itemsize, "The stored rows")
        room = np.empty((total + total // 2, *kept.shape[1:]), dtype)
        room[: len(kept)] = kept
    room[len(kept) : total] = new
    attributes[name], attributes[room_name] = read_only(room[:total]), room
