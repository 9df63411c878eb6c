"""Stored patterns: how they are read, kept or summarised, and given back."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Annotated, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._core.growing import Room
from hebbkit._data import alphabet as alphabets
from hebbkit._data.checks import as_floats, as_floats_or_bytes, check_matrix, check_same_length
from hebbkit._data.domain import Domain
from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array
from hebbkit._schema.record import Tensor
from hebbkit._train.loop import Run
from hebbkit._train.state import State
from hebbkit._train.steps import Notes, Steps, Update
from hebbkit.memory._recall import Cues


class PatternState(State):
    """Patterns, and for pairs their targets, as they were given.

    Weights are a function of them, so storing in any number of calls gives the same memory.
    """

    patterns: Annotated[Array, Tensor("bool int8 uint8 float", "patterns features")]
    targets: Annotated[Array | None, Tensor("bool int8 float", "patterns ...", optional=True)]
    #: Stands for patterns that came in blocks, and were too many to keep: a few rows of coded
    #: patterns, targets and a constant, with the same sums of products.
    summary: Annotated[Array | None, Tensor("float64", "summary summed", optional=True)]
    room: Room = dataclasses.field(default_factory=Room)

    @property
    def answers(self) -> Array:
        """What cues are answered with, as a matrix: the targets, or else the patterns."""
        answers = self.patterns if self.targets is None else self.targets
        return answers[:, None] if answers.ndim == 1 else answers

    def answer_alphabet(self, domain: Domain) -> str:
        """Return the alphabet of the `answers`."""
        return domain.alphabet if self.targets is None else domain.target_alphabet

    def check_patterns(self, domain: Domain, *, takes_reals: bool, takes_summary: bool) -> None:
        """Raise a ValueError unless loaded patterns fit their alphabets and the summary."""
        answers = self.answers
        if answers.ndim != 2 or not answers.shape[1]:
            raise ValueError(f"targets_ has shape {answers.shape}.")
        width = domain.n_features_in + (0 if self.targets is None else answers.shape[1]) + 1
        if self.summary is not None and not (takes_summary and self.summary.shape[1] == width):
            raise ValueError("summary_ does not go with this memory.")
        sides = (self.patterns, domain.alphabet), (answers, self.answer_alphabet(domain))
        for rows, alphabet in sides:
            is_allowed = alphabet != "real" or takes_reals
            if not is_allowed or alphabets.detect(rows, alphabet) != alphabet:
                raise ValueError(f"The stored patterns do not fit the alphabet {alphabet!r}.")


P = TypeVar("P", bound=PatternState)


def empty_memory(rows: Rows) -> PatternState:
    """Return a state with no patterns yet, for ones like these."""
    like = rows.take(slice(1)) if rows.is_large else rows
    targets = None if like.y is None else like.y[:0]
    return PatternState(patterns=like.X[:0], targets=targets, summary=None)


def read_patterns(
    X: ArrayLike,
    domain: Domain,
    state: PatternState | None,
    threshold: float | None,
    *,
    takes_reals: bool,
) -> Array:
    """Return new patterns as they are to be kept, and widen the domain's alphabet to them."""
    X, domain.alphabet = _admit(domain.read_rows(X), domain.alphabet, threshold, "X", takes_reals)
    if domain.alphabet != "real":
        return X
    if state is None:
        return as_floats_or_bytes(X)
    return X if X.dtype == state.patterns.dtype == np.uint8 else as_floats(X)


def read_targets(
    X: Array,
    y: ArrayLike | None,
    domain: Domain,
    state: PatternState | None,
    threshold: float | None = None,
    *,
    takes_reals: bool,
) -> Array:
    """Like `read_patterns`, for their targets. Two-valued ones are not cut at the threshold."""
    domain.require_y(y)
    stored = None if state is None else state.targets
    if state is not None and stored is None:
        raise ValueError("The patterns stored so far have no y, so these cannot have one.")
    is_vector = np.asarray(y).ndim == 1
    width = None if state is None else state.answers.shape[1]
    Y = check_matrix(np.asanyarray(y)[:, None] if is_vector else y, "y", width)
    check_same_length(X, Y, "y")
    cut = target_threshold(Y, threshold)
    Y, domain.target_alphabet = _admit(Y, domain.target_alphabet, cut, "y", takes_reals)
    if domain.target_alphabet == "real":
        Y = as_floats(Y, "y")
    if stored is not None:
        is_vector = stored.ndim == 1
    return Y[:, 0] if is_vector else Y


def target_threshold(Y: Array, threshold: float | None) -> float | None:
    """Return the threshold, unless Y is two-valued already."""
    return threshold if threshold is not None and alphabets.detect(Y) == "real" else None


def _admit(
    rows: Array, known: str, threshold: float | None, name: str, takes_reals: bool
) -> tuple[Array, str]:
    """Return real rows unchecked or two-valued ones in a byte each, and the widened alphabet."""
    if takes_reals:
        rows = alphabets.binarise(rows, threshold)
        if (alphabet := alphabets.detect(rows, known)) == "real":
            return rows, alphabet
        if rows.dtype.kind == "f":
            as_floats(rows, name)
    else:
        rows, alphabet = alphabets.read_bits(rows, threshold, known, name)
    if rows.dtype != bool:
        return rows.view(np.int8) if rows.itemsize == 1 else rows.astype(np.int8), alphabet
    return spins_of(rows) if alphabet == "bipolar" else rows, alphabet


def spins_of(patterns: Array) -> Array:
    """Return stored two-valued patterns as int8 spins."""
    return alphabets.from_spins(patterns, "bipolar")


class PairCoding(NamedTuple):
    """Turns each side of the stored pairs into the numbers that the weights are made from."""

    patterns: Callable[[Array], Array]
    targets: Callable[[Array], Array]


SPINS = PairCoding(spins_of, spins_of)


def keep(state: PatternState, X: Array, y: Array | None) -> None:
    """Add copies of some patterns, and of their targets, to those stored."""
    state.patterns = state.room.append("patterns", state.patterns, X.copy())
    if state.targets is not None and y is not None:
        state.targets = state.room.append("targets", state.targets, y.copy())


def keep_steps(state: PatternState, steps: Steps) -> Notes:
    """Keep one pattern a step."""
    rows, these = steps.rows, slice(steps.start, steps.stop)
    keep(state, rows.X[these], None if rows.y is None else rows.y[these])
    return {}


def store(
    state: P,
    rows: Rows,
    run: Run,
    update: Update[P],
    coding: PairCoding = SPINS,
    n_steps: int | None = None,
) -> None:
    """Store patterns by an update whose ``finish`` works out the weights from all so far.

    A stream leaves that until the weights are asked for, so that it takes linear time.
    """
    finish = update.finish
    assert finish is not None
    state.postponed = None
    if not rows.is_large:
        if not run.is_fresh:
            state.postponed, update = finish, update._replace(finish=None)
        run.one_pass(state, rows, update, n_steps)
    elif rows.n_rows <= rows.n_features:
        # So few patterns are smaller than any summary of them.
        rows = rows.load()
        if run.is_fresh:
            # Only all of them together show whether bytes stay bytes.
            state.patterns = rows.X[:0]
        run.one_pass(state, rows, update, n_steps)
    else:
        summary = rows.fold(functools.partial(_summarise, coding), _join_summaries)
        state.summary = _join_summaries(state.summary, summary)
        run.progress.n_steps += rows.n_rows
        finish(state)


def _summarise(coding: PairCoding, block: Rows) -> Array:
    targets = [] if block.y is None else [coding.targets(block.y)]
    columns = [coding.patterns(block.X), *targets, np.ones(block.n_rows)]
    return _join_summaries(None, np.column_stack(columns))


def _join_summaries(first: Array | None, second: Array) -> Array:
    """Return a triangle of rows with the same sums of products as both sets of rows."""
    rows = second if first is None else np.vstack([first, second])
    return np.asarray(np.linalg.qr(rows, mode="r"))


def equivalent_rows(
    state: PatternState, coding: PairCoding = SPINS
) -> tuple[Array, Array, Array | None]:
    """Return coded patterns and answers, and with a summary the column that stands for 1."""
    X = coding.patterns(state.patterns)
    Y = X if state.targets is None else coding.targets(state.answers)
    if (summary := state.summary) is None:
        return X, Y, None
    width = X.shape[1]
    left = np.vstack([summary[:, :width], X])
    right = left if state.targets is None else np.vstack([summary[:, width:-1], Y])
    return left, right, np.append(summary[:, -1], np.ones(len(X)))


def as_stored(outputs: Array, cues: Cues, state: PatternState, domain: Domain) -> Array:
    """Return spins or real outputs in the form in which the answers were stored."""
    if state.answer_alphabet(domain) == "real":
        outputs = outputs.astype(cues.float_dtype, copy=not outputs.flags.writeable)
    elif state.targets is None:
        outputs = cues.answer(outputs)
    else:
        outputs = cues.answer_like(outputs, state.targets, domain.target_alphabet)
    return outputs[:, 0] if state.targets is not None and state.targets.ndim == 1 else outputs
