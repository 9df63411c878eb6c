"""Memories that keep their patterns, or a summary of those that come in blocks."""

import functools
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._data import alphabet as alphabets
from hebbkit._base import fitted, large
from hebbkit._data.rows import Rows
from hebbkit._core.growing import append_rows
from hebbkit._data.checks import as_floats, check_matrix, check_rows, check_same_length
from hebbkit._schema.record import Tensor
from hebbkit._core.traits import Traits
from hebbkit._engine.arrays import Array
from hebbkit._data import Block, Blocks
from hebbkit.memory import _storage
from hebbkit.memory._base import Memory, either
from hebbkit.memory._pending import Pending
from hebbkit.memory._recall import Cues
from hebbkit.memory.diagnosis import Probe

# Fewer rows of bytes are not worth compiling the kernels again.
_LEAST_BYTE_ROWS = 1024


class PatternMemory(Memory):
    """A memory that keeps its patterns, and for pairs their targets, as they were given.

    Weights are a function of them, so storing in any number of calls gives the same memory.
    Patterns that come in blocks are too many to keep. ``summary_`` stands for them: a few rows of
    coded patterns, targets and a constant, with the same sums of products.
    """

    _state: ClassVar[Any] = {
        "patterns_": Tensor("bool int8 uint8 float", "patterns features"),
        "targets_": Tensor("bool int8 float", "patterns ...", optional=True),
        "target_alphabet_": alphabets.ANY_ALPHABET,
        "summary_": Tensor("float64", "summary_rows summary_columns", optional=True),
    }
    _takes_targets: ClassVar[Literal["never", "optional", "always"]] = "never"
    _takes_reals: ClassVar[bool] = False
    #: The fields that `_finish` works out from the stored patterns.
    _derived: tuple[str, ...] = ()

    patterns_: Array
    targets_: Array | None
    target_alphabet_: str
    summary_: Array | None

    @property
    def _traits(self) -> Traits:  # type: ignore[override]
        return Traits(
            weights="examples" if self._takes_targets == "optional" else "synapses",
            answer="recall",
            may_take_targets=self._takes_targets == "optional",
            takes_bits=not self._takes_reals or getattr(self, "rule", "") == "willshaw",
            learns_in_epochs=False,
            keeps_rows=not self._is_linear(),
        )

    def fit(self, X: ArrayLike, y: ArrayLike | None = None, *, Y: ArrayLike | None = None) -> Self:
        """Forget everything and store the rows of X. Memories of pairs tie them to y, or Y."""
        return self._learn(X, self._given_targets(y, Y), partial=False)

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike | None = None, *, Y: ArrayLike | None = None
    ) -> Self:
        """Store more patterns. The memory is the same as if all had been stored at once."""
        return self._learn(X, self._given_targets(y, Y), partial=True)

    def _given_targets(self, y: Any, Y: Any) -> Any:
        # A pipeline passes y to every step, but Y is always meant.
        if Y is not None and self._takes_targets == "never":
            raise ValueError(
                f"{type(self).__name__} stores patterns, not pairs, so it takes no Y. Use BAM, "
                "HeteroAssociator or ModernHopfield."
            )
        return either(y=y, Y=Y)

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Rows:
        if reset:
            is_real = getattr(self, "alphabet", "auto") == "real"
            self.alphabet_ = self.target_alphabet_ = "real" if is_real else "ones"
        X = alphabets.binarise(check_rows(self, X, reset=reset), self.threshold)
        before = self._alphabets()
        is_compact = len(X) >= _LEAST_BYTE_ROWS if reset else self.patterns_.dtype == np.uint8
        X, self.alphabet_ = self._admit(X, self.alphabet_, "X", keeps_bytes=is_compact)
        self._require_same_coding(before)
        if self._takes_targets == "never":
            return Rows(X)
        needs_y = self._takes_targets == "always" or (not reset and self.targets_ is not None)
        if y is None and needs_y:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if y is None:
            return Rows(X)
        if not (reset or needs_y):
            raise ValueError("The patterns stored so far have no y, so these cannot have one.")
        return Rows(X, self._check_targets(X, y, reset=reset))

    def _check_targets(self, X: Array, y: Any, *, reset: bool) -> Array:
        is_vector = np.asarray(y).ndim == 1
        width = None if reset else self._target_rows().shape[1]
        Y = check_matrix(np.asanyarray(y)[:, None] if is_vector else y, "y", width)
        check_same_length(X, Y, "y")
        Y = alphabets.binarise(Y, self._target_threshold(Y))
        before = self._alphabets()
        Y, self.target_alphabet_ = self._admit(Y, self.target_alphabet_, "y")
        self._require_same_coding(before)
        if not reset and self.targets_ is not None:
            is_vector = self.targets_.ndim == 1
        return Y[:, 0] if is_vector else Y

    def _target_threshold(self, Y: Array) -> float | None:
        is_needed = not self._takes_reals and alphabets.detect(Y) == "real"
        return self.threshold if is_needed else None

    def _admit(
        self, rows: Array, known: str, name: str, *, keeps_bytes: bool = False
    ) -> tuple[Array, str]:
        """Return new patterns as they are to be kept, and the alphabet of old and new together."""
        if rows.dtype.kind == "f":
            as_floats(rows, name)
        if self._takes_reals:
            alphabet = alphabets.detect(rows, known)
        else:
            alphabet = alphabets.require_two_valued(rows, known, name)
        if alphabet == "real":
            return rows if keeps_bytes and rows.dtype == np.uint8 else as_floats(
                rows, name
            ), alphabet
        if rows.dtype != bool:
            return rows.view(np.int8) if rows.itemsize == 1 else rows.astype(np.int8), alphabet
        return (alphabets.from_spins(rows, alphabet) if alphabet == "bipolar" else rows), alphabet

    def _initialise(self, batch: Rows) -> None:
        self.patterns_, self.summary_ = batch.X[:0], None
        self.targets_ = None if batch.y is None else batch.y[:0]

    def _advance(self, batch: Rows, start: int, stop: int) -> None:
        append_rows(self, "patterns_", batch.X[start:stop].copy())
        if self.targets_ is not None:
            append_rows(self, "targets_", batch.y[start:stop].copy())

    def _check_storage(self) -> None:
        """Raise a ValueError if `_finish` cannot work with these parameters and patterns."""

    def _learn_batch(self, batch: Rows, *, is_fresh: bool, partial: bool) -> None:
        if is_fresh:
            self._train(batch, is_fresh=True, partial=partial)
            return
        self._check_storage()
        self._run_pass(batch)
        attributes = self.__dict__
        stale = attributes["_ready_pending"].attributes if "_ready_pending" in attributes else {}
        pending = Pending(type(self), stale | fitted.portable(attributes))
        for name in list(attributes):
            if name in self._derived or (name.startswith("_ready") and "room" not in name):
                del attributes[name]
        self._ready_pending = pending

    def _get_ready(self) -> None:
        if "_ready_pending" not in vars(self):
            self._prepare()

    def _catch_up(self) -> None:
        """Adopt the weights that are pending, before some other change."""
        self.__dict__.update(self._portable_attributes())
        self.__dict__.pop("_ready_pending", None)

    def _portable_attributes(self) -> dict[str, Any]:
        attributes = super()._portable_attributes()
        if "_ready_pending" in vars(self):
            finished = self._ready_pending.finished._portable_attributes()
            attributes |= {name: finished[name] for name in self._derived}
        return attributes

    if not TYPE_CHECKING:  # Type checkers would take any attribute for declared.

        def __getattr__(self, name):
            pending = vars(self).get("_ready_pending")
            if pending and (name in self._derived or name.startswith("_ready")):
                return getattr(pending.finished, name)
            return object.__getattribute__(self, name)

    def _coded(self, rows: Array, alphabet: str) -> Array:
        """Return stored rows as the numbers that the weights are made from."""
        return rows if alphabet == "real" else spins_of(rows)

    def _is_linear(self) -> bool:
        """Say whether the weights depend on the patterns through sums of products only."""
        return False

    def _reads_in_place(self, X: Any) -> bool:
        return isinstance(X, np.memmap) and not self._is_linear()

    def _learn_blocks(
        self, blocks: Blocks, *, is_fresh: bool, partial: bool, **options: Any
    ) -> None:
        if not self._is_linear():
            super()._learn_blocks(blocks, is_fresh=is_fresh, partial=partial)
        self._catch_up()
        first = self._start_on(blocks.take(np.arange(1)), is_fresh=is_fresh)
        if blocks.n_rows <= self.n_features_in_:
            # So few patterns are smaller than any summary of them.
            everything = self._start_on(blocks.take(np.arange(blocks.n_rows)), is_fresh=is_fresh)
            self._train(everything, is_fresh=is_fresh, partial=partial)
            return
        if is_fresh:
            self._initialise(first)
        before, reals = self._alphabets(), {"allow_real": self._takes_reals}
        self.alphabet_ = large.alphabet_of(blocks, self.alphabet_, self.threshold, **reals)
        if self.targets_ is not None:
            self.target_alphabet_ = large.alphabet_of(
                blocks, self.target_alphabet_, None, 1, **reals
            )
        self._require_same_coding(before)
        checker = large.Frozen(self)
        summary = blocks.fold(functools.partial(_summarise, checker), _storage.join_summaries)
        self.summary_ = _storage.join_summaries(self.summary_, summary)
        self.n_steps_ += blocks.n_rows
        self._finish(first)

    def _alphabets(self) -> tuple[bool, bool]:
        return self.alphabet_ == "real", self.target_alphabet_ == "real"

    def _require_same_coding(self, before: tuple[bool, bool]) -> None:
        if getattr(self, "summary_", None) is not None and before != self._alphabets():
            raise ValueError("The patterns so far were two-valued, and these are not. Call fit.")

    def _equivalent_rows(self) -> tuple[Array, Array, Array | None]:
        """Return coded patterns and answers, and with a summary the column that stands for 1."""
        X = self._coded(self.patterns_, self.alphabet_)
        Y = X if self.targets_ is None else self._coded(self._target_rows(), self.target_alphabet_)
        if self.summary_ is None:
            return X, Y, None
        width = self.n_features_in_
        left = np.vstack([self.summary_[:, :width], X])
        right = left if self.targets_ is None else np.vstack([self.summary_[:, width:-1], Y])
        return left, right, np.append(self.summary_[:, -1], np.ones(len(X)))

    def _target_rows(self) -> Array:
        """Return what cues are answered with, as a matrix: the targets, or else the patterns."""
        targets = self.patterns_ if self.targets_ is None else self.targets_
        return targets[:, None] if targets.ndim == 1 else targets

    @property
    def _answer_alphabet(self) -> str:
        return self.alphabet_ if self.targets_ is None else self.target_alphabet_

    def _answer(self, cues: Cues, outputs: Array) -> Array:
        """Return spins or real outputs in the form in which the answers were stored."""
        if self._answer_alphabet == "real":
            outputs = outputs.astype(cues.float_dtype, copy=not outputs.flags.writeable)
        elif self.targets_ is None:
            outputs = cues.answer(outputs)
        else:
            outputs = cues.answer_like(outputs, self.targets_, self.target_alphabet_)
        return outputs[:, 0] if self.targets_ is not None and self.targets_.ndim == 1 else outputs

    def _probe(self, **options: Any) -> Probe:
        def answer(values: Array) -> tuple[Array, Array]:
            alphabet = "real" if self.alphabet_ == "real" else "binary"
            output, info = self._settle(self._as_cues(values, alphabet), True, **options)
            assert info is not None
            output = output.reshape(len(values), -1)
            return (output if self._answer_alphabet == "real" else output > 0.5), info.cycled

        def comparable(rows: Array, alphabet: str) -> Array:
            return rows if alphabet == "real" else rows > 0

        expected = comparable(self._target_rows(), self._answer_alphabet)
        return Probe(comparable(self.patterns_, self.alphabet_), expected, answer)

    def _check_consistency(self) -> None:
        has_targets = self.targets_ is not None
        if self._takes_targets == ("never" if has_targets else "always"):
            raise ValueError(
                f"targets_ is {'not part of this model' if has_targets else 'missing'}."
            )
        answers = self._target_rows()
        width = self.n_features_in_ + has_targets * answers.shape[-1] + 1
        if self.summary_ is not None and (not self._is_linear() or self.summary_.shape[1] != width):
            raise ValueError("summary_ does not go with this memory.")
        if answers.ndim != 2 or not answers.shape[1]:
            raise ValueError(f"targets_ has shape {answers.shape}.")
        for rows, alphabet in ((self.patterns_, self.alphabet_), (answers, self._answer_alphabet)):
            is_allowed = alphabet != "real" or self._takes_reals
            if not is_allowed or alphabets.detect(rows, alphabet) != alphabet:
                raise ValueError(f"The stored patterns do not fit the alphabet {alphabet!r}.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._takes_targets == "always"
        tags.target_tags.multi_output = self._takes_targets != "never"
        return tags


def _summarise(checker: large.Frozen, block: Block) -> Array:
    memory, batch = checker.thaw(), checker.check(block)
    columns = [memory._coded(batch.X, memory.alphabet_), np.ones(batch.n_rows)]
    if batch.y is not None:
        columns.insert(1, memory._coded(batch.y, memory.target_alphabet_))
    return _storage.join_summaries(None, np.column_stack(columns))


def spins_of(patterns: Array) -> Array:
    """Return stored two-valued patterns as int8 spins."""
    return alphabets.from_spins(patterns, "bipolar")
