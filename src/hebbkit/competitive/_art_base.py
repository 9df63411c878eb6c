"""What the ART networks share: training and searching, and the coding of real numbers."""

from typing import Any, ClassVar

import numpy as np

from hebbkit import schedules
from hebbkit._base import params, wild
from hebbkit._base.batch import Batch
from hebbkit._base.fitted import fitted_property
from hebbkit._base.inputs import as_floats, check_rows
from hebbkit._base.learner import Learner, LearningRate
from hebbkit._base.scaling import ColumnScale
from hebbkit._base.state import Tensor
from hebbkit._base.traits import Traits
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.threads import block_rows, map_rows
from hebbkit.competitive import _resonance
from hebbkit.competitive._quantizer import floats_or_bytes

_MOST_EPOCHS = 100
# How many ranges beyond its bounds a value may lie. Sums of 32 ranges a column then fit in int32.
_REACH = 15


class Resonator(Learner):
    """A network of categories. A subclass says how rows and weights are coded for the search."""

    _params: ClassVar[Any] = {
        "vigilance": params.number(0, 1),
        "max_categories": params.integer(1) | params.NONE,
    }
    _state: ClassVar[Any] = {
        "vigilance_": params.number(0, 1),
        "counts_": Tensor("int64", "categories"),
    }
    _history_columns = ("changed", "categories")

    vigilance: float | str
    max_categories: int | None
    vigilance_: float
    weights_: Array
    counts_: Array

    @property
    def n_categories_(self) -> int:
        """The number of categories."""
        return len(self.weights_)

    def _check_input(self, X: Any, *, reset: bool = False) -> Array:
        """Validate rows, for training or for inference."""
        raise NotImplementedError

    def _rule(self) -> _resonance.Rule:
        raise NotImplementedError

    def _code(self, X: Array) -> Array:
        """Return checked rows as the search takes them."""
        raise NotImplementedError

    def _templates(self) -> Array:
        """Return the weights as the search takes them."""
        raise NotImplementedError

    def _keep(self, templates: Array, classes: Array) -> None:
        """Store what the search has learned."""
        raise NotImplementedError

    def _needs(self, row_sizes: Array) -> Array:
        """Return the least overlap with which each row passes the vigilance test."""
        raise NotImplementedError

    def _classes(self) -> tuple[Array, int]:
        """Return each category's class and the number of classes; one without a teacher."""
        return np.zeros(self.n_categories_, np.int64), 1

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Batch:
        return Batch(self._check_input(X, reset=reset))

    def _auto_epochs(self, batch: Batch) -> int:
        return _MOST_EPOCHS

    def _auto_rate(self) -> schedules.Schedule:
        return schedules.constant(1.0)

    def _step_work(self, batch: Batch) -> float:
        # Categories grow in number during the first slice.
        return max(self.n_categories_, 500) * self.weights_.shape[1] / 4

    def _end_epoch(self, batch: Batch) -> tuple[float, ...]:
        return batch.tally[0] / batch.n_rows, self.n_categories_

    def _begin(self, batch: Batch) -> None:
        if not isinstance(self.vigilance, str):
            self.vigilance_ = float(self.vigilance)
        super()._begin(batch)

    def _has_converged(self) -> bool:
        return self.n_epochs == "auto" and self.history_["changed"][-1] == 0

    def _advance(self, batch: Batch, start: int, stop: int) -> None:
        if not isinstance(self.vigilance, str):
            self.vigilance_ = float(self.vigilance)
        rule, order, rates = self._rule(), batch.order[start:stop], self._rates(stop - start)
        if rates.max() > 1:
            raise ValueError(f"learning_rate must be at most 1, not {rates.max():g}.")
        rows = self._code(batch.X[order])
        sizes = _resonance.norms(rows, rule.is_packed)
        labels = np.zeros(len(rows), np.int64) if batch.y is None else batch.y[order]
        steps = [read_only(part) for part in (rows, sizes, self._needs(sizes), labels, rates)]
        most = int(self.max_categories or np.iinfo(np.int32).max)
        while len(steps[0]):
            count, (classes, n_classes) = self.n_categories_, self._classes()
            room = min(len(steps[0]), max(count, 1024))
            categories = _resonance.lay_out(self._templates(), rule.is_packed, room)
            categories.classes[:count], categories.counts[:count] = classes, self.counts_
            is_waiting = np.bincount(classes, minlength=n_classes) == 0
            overlaps = _resonance.room_for_overlaps(categories)
            taken, count, n_changes, winner, resets = _resonance.learn(
                categories, count, most, tuple(steps), is_waiting, rule, overlaps
            )
            self._keep(_resonance.templates_of(categories, count), categories.classes[:count])
            self.counts_ = categories.counts[:count].copy()
            batch.tally[0] += n_changes
            batch.notes.update(winner=winner, resets=resets)
            steps = [part[taken:] for part in steps]

    def _prepare(self) -> None:
        self._ready_categories = _resonance.lay_out(self._templates(), self._rule().is_packed)

    def _check_consistency(self) -> None:
        if not self.n_categories_:
            raise ValueError("weights_ holds no category.")

    def _search(self, X: Array, *, is_vigilant: bool) -> Array:
        """Return the winner of each checked row, among the categories that `_prepare` laid out."""
        rule, categories, count = self._rule(), self._ready_categories, self.n_categories_

        def search(block: Array) -> Array:
            rows = read_only(self._code(block))
            if is_vigilant:
                needs = self._needs(_resonance.norms(rows, rule.is_packed))
            else:
                needs = np.full(len(rows), _resonance.ANY_MATCH)
            return _resonance.search(categories, count, rows, read_only(needs), rule)

        block = block_rows(categories.tiles.size / 4 + X.shape[1] * 8, least=_resonance.GROUP)
        return map_rows(search, X, block, self.n_jobs)


class FuzzyResonator(Resonator):
    """Scales and complement-codes real numbers, so that each category is a box."""

    _traits = Traits(weights="boxes")
    _params: ClassVar[Any] = {
        "vigilance": params.AUTO | params.number(0, 1),
        "alpha": params.number(1e-12, 1e12),
        "bounds": params.ARRAY | params.NONE,
    }
    _state: ClassVar[Any] = {
        "weights_": Tensor("float32", "categories inputs"),
        "bounds_": Tensor("float64", "2 features"),
    }

    alpha: float
    bounds: Any
    bounds_: Array

    def __init__(
        self,
        vigilance: float | str = "auto",
        *,
        alpha: float = 1e-3,
        learning_rate: LearningRate = 1.0,
        bounds: Any = None,
        max_categories: int | None = None,
        n_epochs: int | str = "auto",
        shuffle: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.vigilance = vigilance
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.bounds = bounds
        self.max_categories = max_categories
        self.n_epochs = n_epochs
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitted_property
    def boxes_(self) -> Array:
        """Each category's lower and upper corner in the data's units: (categories, 2, features)."""
        lower, complement = np.split(self.weights_.astype(np.float64), 2, axis=1)
        low, high = self.bounds_
        return np.asarray(low + np.stack([lower, 1 - complement], axis=1) * (high - low))

    def _unit(self) -> int:
        """Return the integer that stands for 1: as fine as sums in int32 and float32 allow."""
        return 1 << min(20, 26 - (int(self.n_features_in_) - 1).bit_length())

    def _check_input(self, X: Any, *, reset: bool = False) -> Array:
        return floats_or_bytes(check_rows(self, X, reset=reset))

    def _count_warmup_rows(self) -> int:
        reads_rows = self.bounds is None or self.vigilance == "auto"
        return super()._count_warmup_rows() if reads_rows else 0

    def _tolerance(self) -> wild.Tolerance | None:
        # A wild row must not set the bounds. It is learned, as a category of its own.
        return wild.OF_CLASSIFIERS._replace(targets=None) if self._count_warmup_rows() else None

    def _initialise(self, batch: Batch) -> None:
        X = batch.X
        self.bounds_ = (
            _range_of(self._measure(batch))
            if self.bounds is None
            else _check_bounds(self.bounds, X)
        )
        self.weights_ = np.zeros((0, 2 * X.shape[1]), np.float32)
        self.counts_ = np.zeros(0, np.int64)
        if self.vigilance == "auto":
            # A fixed seed, so that an unshuffled fit is the same every time.
            rows = read_only(self._code(self._tame(batch).sample(2048, 0).with_weight().X))
            self._start_from(rows, rows[:, : X.shape[1]] / self._unit())

    def _start_from(self, rows: Array, shares: Array) -> None:
        """Take what ``vigilance="auto"`` takes from a sample, given both coded and scaled."""
        self.vigilance_ = self._auto_vigilance(rows, shares)

    def _auto_vigilance(self, rows: Array, shares: Array) -> float:
        """Resolve ``vigilance="auto"`` from a sample, given both coded and scaled."""
        raise NotImplementedError

    def _rule(self) -> _resonance.Rule:
        return _resonance.Rule(False, float(self.alpha) * self._unit())

    def _code(self, X: Array) -> Array:
        low, high = self.bounds_
        return _resonance.complement_code(
            read_only(X), read_only(low), high - low, self._unit(), _REACH
        )

    def _templates(self) -> Array:
        return (self.weights_ * np.float32(self._unit())).astype(np.int32)

    def _keep(self, templates: Array, classes: Array) -> None:
        self.weights_ = templates.astype(np.float32, order="C") / np.float32(self._unit())

    def _needs(self, row_sizes: Array) -> Array:
        # Coding may widen a box by one step a column. That must not fail an exact match.
        slack = self.n_features_in_ if self.vigilance_ < 1 else 0
        return np.maximum(np.ceil(self.vigilance_ * row_sizes).astype(np.int64) - slack, 0)

    def _check_consistency(self) -> None:
        super()._check_consistency()
        if self.weights_.shape[1] != 2 * self.n_features_in_:
            raise ValueError("weights_ must have two columns for each feature.")
        if (np.abs(self.weights_ - 0.5) > _REACH + 0.5).any():
            raise ValueError("weights_ lies further outside bounds_ than training allows.")
        if (self.bounds_[0] >= self.bounds_[1]).any():
            raise ValueError("bounds_ must have each low below its high.")


def _range_of(columns: ColumnScale) -> Array:
    """Return each column's least and greatest value. A constant one borrows a wide range."""
    low, high = columns.low, columns.high
    borrowed = np.maximum((high - low).max(), columns.scale)
    return np.stack([low, np.where(columns.is_constant, low + borrowed, high)])


def _check_bounds(bounds: Any, X: Array) -> Array:
    advice = f"bounds must be (low, high), each a number or {X.shape[1]} numbers, with low < high."
    try:
        low, high = (np.broadcast_to(np.asarray(end, np.float64), X.shape[1]) for end in bounds)
    except (TypeError, ValueError):
        raise ValueError(advice) from None
    if not (low < high).all():
        raise ValueError(advice)
    return as_floats(np.stack([low, high]), "bounds").copy()
