"""Content-addressable memory."""

import functools
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._data import alphabet as alphabets
from hebbkit._schema import params
from hebbkit._data.rows import Rows
from hebbkit._core.growing import append_rows
from hebbkit._data.checks import as_floats, check_rows, check_same_length, common_dtype
from hebbkit._core.rowwise import rowwise
from hebbkit._schema.record import Tensor
from hebbkit._core.traits import Traits
from hebbkit._engine.arrays import Array, require_memory
from hebbkit._engine.hamming import Bits, HammingIndex
from hebbkit._engine.threads import block_rows, map_blocks
from hebbkit.memory._base import Memory, as_matrix, either
from hebbkit.memory._recall import Cues, Recall, SingleStep
from hebbkit.memory.diagnosis import Probe


class CAM(Memory):
    """A table that is searched by content: exactly, or by Hamming distance, at any bit width.

    Keys and queries are rows of bits. NaN is a don't-care, which agrees with anything, and so is 0
    in a query among bipolar keys. Ties go to the key that was stored first. `recall` returns the
    value of the nearest key, or the key itself if there are no values, and reports the distance as
    the energy.

    Parameters
    ----------
    packed : bool
        Keys and queries are bytes of eight bits each, as uint8 rows or ``bytes`` objects, and are
        never unpacked. They have no don't-cares.
    threshold : float, optional
        Reads any numbers as bits, on where they exceed it.
    n_jobs : int, optional
        Threads. By default, all cores.

    Attributes
    ----------
    keys_, care_ : uint8 arrays of shape (keys, bytes)
        The packed keys, and the bits of them that count; None if all do.
    values_ : array or None

    Examples
    --------
    A routing table finds the longest matching prefix:

    >>> x = float("nan")
    >>> routes = CAM().fit([[1, x, x, x], [1, 0, x, x], [x, x, x, x]], ["east", "west", "default"])
    >>> routes.lookup([[1, 0, 1, 1], [1, 1, 0, 0], [0, 0, 0, 1]]).tolist()
    ['west', 'east', 'default']
    """

    _traits = Traits(
        weights="examples",
        answer="recall",
        may_take_targets=True,
        takes_bits=True,
        learns_in_epochs=False,
        keeps_rows=True,
    )
    _params = {"packed": params.FLAG}
    _state = {
        "packed_": params.FLAG,
        "keys_": Tensor("uint8", "keys bytes"),
        "care_": Tensor("uint8", "keys bytes", optional=True),
        "values_": Tensor("any", "keys ...", optional=True),
    }
    _has_dont_cares = True

    keys_: Array
    care_: Array | None
    values_: Array | None

    def __init__(
        self, *, packed: bool = False, threshold: float | None = None, n_jobs: int | None = None
    ) -> None:
        self.packed = packed
        self.threshold = threshold
        self.n_jobs = n_jobs

    def fit(self, X: Any = None, y: Any = None, *, keys: Any = None, values: Any = None) -> Self:
        """Empty the table and store ``keys`` (or X), with optional ``values`` (y) of any type."""
        return self._learn(either(X=X, keys=keys), either(y=y, values=values), partial=False)

    def partial_fit(
        self, X: Any = None, y: Any = None, *, keys: Any = None, values: Any = None
    ) -> Self:
        """Store more keys after those in the table."""
        return self._learn(either(X=X, keys=keys), either(y=y, values=values), partial=True)

    def add(self, keys: Any, values: Any = None) -> Self:
        """`partial_fit` that also takes one key, with its value."""
        keys, is_single = as_matrix(self._from_bytes(keys))
        return self.partial_fit(keys, [values] if is_single and values is not None else values)

    def remove(self, keys: Any = None, *, indices: ArrayLike | None = None) -> Self:
        """Remove every copy of ``keys``, don't-cares alike, or else the entries at ``indices``.

        Later entries move up. If one of them is not in the table, nothing is removed.
        """
        self._require_fitted()
        if (keys is None) == (indices is None):
            raise ValueError("Give either the keys to remove or their indices=.")
        is_kept = np.ones(len(self.keys_), bool)
        is_kept[self._check_indices(indices) if keys is None else self._find(keys)] = False
        with self._all_or_nothing():
            self.keys_, self.care_ = Bits(self.keys_, self.care_).take(is_kept)
            self.values_ = None if self.values_ is None else self.values_[is_kept]
            self._prepare()
        return self

    @rowwise
    def search(self, queries: Any, k: int = 1) -> tuple[Array, Array]:
        """Return the Hamming ``distances`` and the ``indices`` of each query's k nearest keys.

        Both have shape (queries, k), nearest first, or (k,) for a single query.
        """
        bits, is_single = self._check_queries(queries)
        params.integer(1).check("k", k)
        if k > len(self.keys_):
            raise ValueError(f"k is {k}, but the table holds only {len(self.keys_)} keys.")
        require_memory(16.0 * k * len(bits.values), "The result", "Lower k, or search in batches.")
        distances, indices = self._ready.index.nearest(bits, int(k), self.n_jobs)
        return (distances[0], indices[0]) if is_single else (distances, indices)

    @rowwise
    def match(self, queries: Any) -> Any:
        """Return a list with, for each query, the indices of all keys that agree with it."""
        bits, is_single = self._check_queries(queries)
        matches = self._ready.index.matches(bits, self.n_jobs)
        return matches[0] if is_single else matches

    @rowwise
    def lookup(self, queries: Any, default: Any = None) -> Any:
        """Return the value of the matching key with the fewest don't-cares, or else ``default``.

        Without values, it is that key's index. If ``default`` is needed and is not of the values'
        kind, the result is an array of objects.
        """
        bits, is_single = self._check_queries(queries)
        order, index = self._ready.by_specificity
        is_found, places = index.first_matches(bits, self.n_jobs)
        found = order[places] if self.values_ is None else self.values_[order[places]]
        if not is_found.all():
            filler = np.asarray(default)
            result = np.empty((len(is_found), *found.shape[1:]), _lossless_dtype(found, filler))
            result[is_found], result[~is_found] = found, filler
            found = result
        return found[0] if is_single else found

    def _from_bytes(self, keys: Any) -> Any:
        """Turn ``bytes``, or a sequence of them, into uint8 rows."""
        if isinstance(keys, bytes):
            rows = [keys]
        elif isinstance(keys, list | tuple) and keys and all(isinstance(k, bytes) for k in keys):
            rows = list(keys)
        elif getattr(keys, "ndim", 0) == 1 and (array := np.asarray(keys)).dtype.kind in "OS":
            # NumPy drops the trailing zeros of fixed-width bytes.
            is_fixed = array.dtype.kind == "S"
            rows = array.view(f"V{array.itemsize}").tolist() if is_fixed else array.tolist()
            return self._from_bytes(rows) if rows and isinstance(rows[0], bytes) else keys
        else:
            return keys
        if not self.packed:
            raise ValueError("Keys that are bytes need CAM(packed=True).")
        if len(lengths := set(map(len, rows))) > 1:
            raise ValueError(
                f"Keys must be of one length, not {min(lengths)} to {max(lengths)} bytes."
            )
        array = np.frombuffer(b"".join(rows), np.uint8)
        return array if isinstance(keys, bytes) else array.reshape(len(rows), lengths.pop())

    def _check_params(self) -> None:
        super()._check_params()
        if self.packed and self.threshold is not None:
            raise ValueError("threshold= does not apply to packed keys.")

    def _check_cues(self, cues: Any) -> Cues:
        checked = super()._check_cues(self._from_bytes(cues))
        self._require_unchanged("packed")
        return checked

    def _recall(self, cues: Any, return_info: bool, **options: Any) -> Any:
        return super()._recall(self._from_bytes(cues), return_info)

    def _check_queries(self, queries: Any) -> tuple[Bits, bool]:
        queries, is_single = as_matrix(self._from_bytes(queries))
        return self._pack(self._check_cues(queries)), is_single

    def _pack(self, cues: Cues) -> Bits:
        values = cues.values
        if self.packed:
            if values.dtype.kind not in "iu" or values.min() < 0 or values.max() > 255:
                raise ValueError("Packed keys must be whole numbers from 0 to 255, such as uint8.")
            return Bits(values.astype(np.uint8, copy=False))
        block = block_rows(64 * values.shape[1])
        parts = map_blocks(
            lambda rows: Bits.from_spins(cues.take(rows).spins()), len(values), block, self.n_jobs
        )
        return self._join(parts)

    def _care(self, bits: Bits) -> Array:
        if bits.care is not None:
            return bits.care
        n_bits = self.n_features_in_ * (8 if self.packed else 1)
        return np.broadcast_to(np.packbits(np.ones(n_bits, bool)), bits.values.shape)

    def _join(self, parts: list[Bits]) -> Bits:
        if len(parts) == 1:
            return parts[0]
        has_gaps = any(part.care is not None for part in parts)
        care = np.concatenate([self._care(part) for part in parts]) if has_gaps else None
        return Bits(np.concatenate([part.values for part in parts]), care)

    def _find(self, keys: Any) -> Array:
        wanted, _ = self._check_queries(keys)
        stored_care, wanted_care = self._care(Bits(self.keys_, self.care_)), self._care(wanted)
        places = []
        for row, matches in enumerate(self._ready.index.matches(wanted, self.n_jobs)):
            places.append(matches[(stored_care[matches] == wanted_care[row]).all(axis=1)])
            if not places[-1].size:
                raise ValueError(f"Key {row} is not in the table. Nothing was removed.")
        return np.concatenate(places)

    def _check_indices(self, indices: Any) -> Array:
        indices, n_keys = np.ravel(indices), len(self.keys_)
        is_whole = indices.dtype.kind in "iu" or not indices.size
        if not is_whole or ((indices < 0) | (indices >= n_keys)).any():
            raise ValueError(f"indices must be whole numbers from 0 to {n_keys - 1}.")
        return np.asarray(indices, np.int64)

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Rows:
        if reset:
            self.alphabet_, self.packed_ = "binary" if self.packed else "ones", bool(self.packed)
        self._require_unchanged("packed")
        X = alphabets.binarise(check_rows(self, self._from_bytes(X), reset=reset), self.threshold)
        if not self.packed:
            if X.dtype.kind == "f":
                as_floats(X, allow_nan=True)
            self.alphabet_ = alphabets.require_two_valued(X, self.alphabet_)
        bits = self._pack(Cues(X, self.alphabet_, X.dtype))
        if not reset and (y is None) != (self.values_ is None):
            raise ValueError("Either every key in the table has a value, or none has.")
        if y is not None:
            y = _as_values(y)
            check_same_length(X, y, "y")
            if not reset and self.values_ is not None and y.shape[1:] != self.values_.shape[1:]:
                raise ValueError(
                    f"Each value must have shape {self.values_.shape[1:]}, not {y.shape[1:]}."
                )
        return Rows(bits.values, (bits, y))

    def _initialise(self, batch: Rows) -> None:
        self.keys_, self.care_ = batch.X[:0], None
        self.values_ = None if batch.y[1] is None else batch.y[1][:0]

    def _advance(self, batch: Rows, start: int, stop: int) -> None:
        (bits, values), rows = batch.y, slice(start, stop)
        new = bits.take(rows)
        if new.care is not None or self.care_ is not None:
            self.care_ = self._care(Bits(self.keys_, self.care_))
            append_rows(self, "care_", self._care(new).copy())
        append_rows(self, "keys_", new.values.copy())
        if self.values_ is not None:
            is_alike = values.dtype == self.values_.dtype
            dtype = values.dtype if is_alike else _lossless_dtype(self.values_, values)
            append_rows(self, "values_", values[rows].copy(), dtype)

    def _learn_blocks(self, blocks: Any, *, is_fresh: bool, partial: bool, **options: Any) -> None:
        from hebbkit._core.shards import leave_rows_in_place

        leave_rows_in_place(self, blocks, is_fresh=is_fresh, **options)

    def _wanted_rows(self, name: str, queries: Any, *arguments: Any, **options: Any) -> Array:
        """Return the keys on which the answer of the method ``name`` depends."""
        bits, _ = self._check_queries(queries)
        if name == "match":
            return np.concatenate(self._ready.index.matches(bits, self.n_jobs))
        if name == "lookup":
            order, index = self._ready.by_specificity
            return order[index.first_matches(bits, self.n_jobs)[1]]
        k = arguments[0] if arguments else options.get("k", 1)
        params.integer(1).check("k", k)
        return self._ready.index.nearest(bits, min(k, len(self.keys_)), self.n_jobs)[1]

    def _renumber(self, name: str, answer: Any, places: Array) -> Any:
        """Return an answer with its indices of keys replaced by ``places``."""
        if name == "search":
            return answer[0], places[answer[1]]
        if name == "match":
            return (
                [places[found] for found in answer] if isinstance(answer, list) else places[answer]
            )
        if name == "lookup" and self.values_ is None:
            raise ValueError(
                "lookup on distributed keys needs values. Fit with some, or use match."
            )
        return answer

    def _prepare(self) -> None:
        self._ready = _Indexes(Bits(self.keys_, self.care_))

    def _block_size(self) -> int:
        return block_rows(self.keys_.size / 8 + 64 * self.n_features_in_, least=64)

    def _start(self, cues: Cues, **options: Any) -> Recall:
        if not len(self.keys_):
            raise ValueError("The table is empty, so there is nothing to recall.")
        return _NearestKey(self, cues, **options)

    def _probe(self) -> Probe:
        n_bits = self.n_features_in_ * (8 if self.packed else 1)
        keys = np.unpackbits(self.keys_, axis=1, count=n_bits).view(bool)

        def answer(cues: Array) -> tuple[Array, Array]:
            _, nearest = self._ready.index.nearest(Bits(np.packbits(cues, axis=1)), 1, self.n_jobs)
            return keys[nearest[:, 0]], np.zeros(len(cues), bool)

        return Probe(keys, keys, answer)

    def _snapshot(self) -> dict[str, Any]:
        return {"weights": self.keys_}

    def _check_consistency(self) -> None:
        n_bytes = self.n_features_in_ if self.packed_ else -(-self.n_features_in_ // 8)
        if self.keys_.shape[1] != n_bytes or self.alphabet_ == "real":
            raise ValueError(f"keys_ must hold two-valued keys of {n_bytes} bytes.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _lossless_dtype(*arrays: Array) -> np.dtype[Any]:
    """Return a dtype for the values of two arrays, in which large integers are not rounded."""
    dtype = common_dtype(*arrays)
    if dtype.kind == "f":
        for array in arrays:
            if array.dtype.kind in "iu" and ((array > 2**53) | (array < -(2**53))).any():
                return np.dtype(object)
    return dtype


def _as_values(values: Any) -> Array:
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


class _Indexes:
    """The layouts that searches scan. Each is built on first use, so that adding stays cheap."""

    def __init__(self, keys: Bits) -> None:
        self._keys = keys

    @functools.cached_property
    def index(self) -> HammingIndex:
        return HammingIndex(self._keys)

    @functools.cached_property
    def by_specificity(self) -> tuple[Array, HammingIndex]:
        """The order of the keys from most to least specific, and an index in that order."""
        if self._keys.care is None:
            return np.arange(len(self._keys.values)), self.index
        n_cared = np.bitwise_count(self._keys.care).sum(axis=1, dtype=np.int64)
        order = np.argsort(-n_cared, kind="stable")
        return order, HammingIndex(self._keys.take(order))


class _NearestKey(SingleStep):
    def __init__(self, model: CAM, cues: Cues) -> None:
        super().__init__(cues)
        self.model, self.bits = model, model._pack(cues)
        self.distances, self.nearest = model._ready.index.nearest(self.bits, 1, 1)

    def output(self) -> Array:
        model, nearest = self.model, self.nearest[:, 0]
        if model.values_ is not None:
            return model.values_[nearest]
        keys = model.keys_[nearest]
        if model.care_ is not None:
            keys |= self.bits.values & ~model.care_[nearest]
        if model.packed:
            return keys
        return self.cues.answer(np.unpackbits(keys, axis=1, count=model.n_features_in_))

    def energy(self) -> Array:
        return self.distances[:, 0].astype(np.float64)
