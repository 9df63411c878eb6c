"""Turns a user's keys into packed bits, and their values into an array."""

from typing import Any

import numpy as np

from hebbkit._data.checks import common_dtype
from hebbkit._engine.arrays import Array
from hebbkit._engine.hamming import Bits
from hebbkit._ops import Ops
from hebbkit.memory._recall import Cues


def from_bytes(keys: Any, packed: bool) -> Any:
    """Turn ``bytes``, or a sequence of them, into uint8 rows."""
    if isinstance(keys, bytes):
        rows = [keys]
    elif isinstance(keys, list | tuple) and keys and all(isinstance(k, bytes) for k in keys):
        rows = list(keys)
    elif getattr(keys, "ndim", 0) == 1 and (array := np.asarray(keys)).dtype.kind in "OS":
        # NumPy drops the trailing zeros of fixed-width bytes.
        is_fixed = array.dtype.kind == "S"
        rows = array.view(f"V{array.itemsize}").tolist() if is_fixed else array.tolist()
        return from_bytes(rows, packed) if rows and isinstance(rows[0], bytes) else keys
    else:
        return keys
    if not packed:
        raise ValueError("Keys that are bytes need CAM(packed=True).")
    if len(lengths := set(map(len, rows))) > 1:
        raise ValueError(f"Keys must be of one length, not {min(lengths)} to {max(lengths)} bytes.")
    array = np.frombuffer(b"".join(rows), np.uint8)
    return array if isinstance(keys, bytes) else array.reshape(len(rows), lengths.pop())


def pack(cues: Cues, packed: bool, ops: Ops) -> Bits:
    """Return keys or queries with eight bits to a byte. If ``packed``, they are so already."""
    values = cues.values
    if packed:
        if values.dtype.kind not in "iu" or values.min() < 0 or values.max() > 255:
            raise ValueError("Packed keys must be whole numbers from 0 to 255, such as uint8.")
        return Bits(values.astype(np.uint8, copy=False))
    n_keys, n_bits = values.shape
    parts = ops.map_slices(
        lambda rows: Bits.from_spins(cues.take(rows).spins()), n_keys, 64 * n_bits
    )
    if len(parts) == 1:
        return parts[0]
    has_gaps = any(part.care is not None for part in parts)
    care = np.concatenate([care_of(part, n_bits) for part in parts]) if has_gaps else None
    return Bits(np.concatenate([part.values for part in parts]), care)


def care_of(bits: Bits, n_bits: int) -> Array:
    """Return the packed bits that count in each row, even where all do."""
    if bits.care is not None:
        return bits.care
    return np.broadcast_to(np.packbits(np.ones(n_bits, bool)), bits.values.shape)


def lossless_dtype(*arrays: Array) -> np.dtype[Any]:
    """Return a dtype for the values of two arrays, in which large integers are not rounded."""
    dtype = common_dtype(*arrays)
    if dtype.kind == "f":
        for array in arrays:
            if array.dtype.kind in "iu" and ((array > 2**53) | (array < -(2**53))).any():
                return np.dtype(object)
    return dtype


def as_values(values: Any) -> Array:
    """Return values as an array, without NumPy's habit of turning all into text or floats."""
    if isinstance(values, list | tuple):
        objects = np.empty(len(values), object)
        objects[:] = list(values)
        try:
            array = np.asarray(values)
        except ValueError:
            return objects
        is_large = array.dtype.kind == "f" and array.ndim == 1 and (abs(array) >= 2.0**53).any()
        may_differ = is_large or array.dtype.kind in "US"
        return objects if may_differ and array.tolist() != list(values) else array
    if not (array := np.asarray(values)).ndim:
        raise ValueError("y must hold one value for each key.")
    return array
