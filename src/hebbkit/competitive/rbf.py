"""Radial basis function networks: centres by competitive learning, and a linear readout."""

from __future__ import annotations

import functools
import math
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._core.exposed import Exposed, fitted_property
from hebbkit._core.model import Model
from hebbkit._core.rowwise import rowwise
from hebbkit._core.supervised import Classifier, Regressor
from hebbkit._core.traits import ModelTraits
from hebbkit._data.checks import (
    as_floats_or_bytes,
    check_sample_weight,
)
from hebbkit._data.class_weights import ClassWeight
from hebbkit._data.domain import Data, Domain
from hebbkit._data.rows import Rows, Sums
from hebbkit._engine.arrays import Array, read_only, require_memory
from hebbkit._ops import SERIAL, Nearest, Ops, bands, wild
from hebbkit._ops.quantization import ERRORS
from hebbkit._schema import params
from hebbkit._schema.params import RandomState
from hebbkit._schema.record import Tensor
from hebbkit._train import holdout
from hebbkit._train.loop import Run
from hebbkit._train.state import State
from hebbkit._train.steps import Notes, Steps, Update
from hebbkit._train.warmup import WARMUP_ROWS
from hebbkit.competitive import _codebook, _readout, _seeding

_MOST_CENTERS, _SAMPLE_ROWS, _MOST_WIDTHS = 400, 3000, 12
# A stream remembers this many rows for each centre, and expects this share to be far from all.
_MEMORY, _STRANGERS = 50, 0.03


class RBFState(State):
    """Centres among the rows ``(x - offset) / scale``, and the readout of their activations."""

    offset: Annotated[Array, Tensor("float64", "features")]
    scale: Annotated[Array, Tensor("float64", "features")]
    centers: Annotated[Array, Tensor("float64", "centers features")]
    width: Annotated[float, params.number(above=0)]
    #: The targets' offset, and what `bands` knows of them in a stream.
    target_watch: Annotated[Array, Tensor("float64", f"{bands.WATCH_SIZE} units")]
    #: The `_readout.products` of the rows. Each output's penalty grows with their weight's root.
    products: Annotated[Array, Tensor("float64", "columns columns")]
    penalties: Annotated[Array, Tensor("float64", "units")]
    #: The least and the greatest of each scaled column and each target. Answers keep to these,
    #: since large weights that cancel among the rows do not cancel beyond them.
    box: Annotated[Array, Tensor("float64", "2 features")]
    extremes: Annotated[Array, Tensor("float64", "2 units")]
    #: A row this far from all centres is a stranger. A stream counts those that it did not expect.
    reach: Annotated[float, params.number(0)]
    n_strangers: Annotated[float, params.number(0)]
    weights: Annotated[Array, Tensor("float64", "units centers")]
    bias: Annotated[Array, Tensor("float64", "units")]

    def scaled(self, rows: Rows) -> Rows:
        """Return rows in memory as the centres see them."""
        dtype = np.float64 if rows.X.itemsize == 8 else np.float32
        X = SERIAL.map_rows(
            lambda X: ((X - self.offset) / self.scale).astype(dtype), rows.X, 256 * rows.n_features
        )
        return Rows(read_only(X), rows.y, rows.sample_weight)

    def distances(self, scaled: Array) -> Array:
        """Return the distance from each scaled row to each centre."""
        return SERIAL.distances(Nearest(self.centers), scaled, np.float64)

    def snapshot(self) -> dict[str, Array]:
        return super().snapshot() | {"centers": self.centers * self.scale + self.offset}

    def check(self, domain: Domain) -> None:
        n_units, n_centers = self.weights.shape
        is_whole = n_units == (len(domain.classes) or domain.n_outputs) and n_centers > 0
        if not is_whole or len(self.products) != n_centers + 1 + n_units:
            raise ValueError("weights_ does not lead from the centres to the outputs.")


def gaussians(distances: Array, width: float) -> Array:
    """Return the hidden units' activations, ``exp(-|x - c|^2 / (2 width^2))``."""
    return np.exp(-np.square(distances / width) / 2)


def move_centers(state: RBFState, steps: Steps, ops: Ops) -> Notes:
    """Move each centre to the mean of the rows that it wins."""
    cells = ops.sum_by_nearest(steps.rows, state.centers, "euclidean")
    state.centers = cells.means(state.centers)
    _codebook.count_errors(cells, steps.totals)
    return {}


def fit_readout(state: RBFState, rows: Rows, keep: float, ops: Ops) -> None:
    """Fit each output by ridge regression. Earlier rows count ``keep`` times."""
    products, ends = ops.total(functools.partial(_sums, state), rows, 4 * state.centers.size)
    ends = _ends(np.vstack([*ends, np.hstack([state.box, state.extremes])]))
    state.box, state.extremes = np.hsplit(ends, [len(state.offset)])
    state.products, count = keep * state.products + products, len(state.centers)
    penalties = state.penalties * np.sqrt(state.products[count, count])
    state.weights, bias = _readout.Spectrum.of(state.products, count).solve(penalties)
    state.bias = state.target_watch[0] + bias


def _sums(state: RBFState, rows: Rows) -> Sums:
    hidden = gaussians(state.distances(rows.X), state.width)
    products = _readout.products(hidden, rows.targets - state.target_watch[0], rows.weights)
    seen = np.hstack([rows.X, rows.targets], dtype=np.float64)[rows.weights > 0]
    return products, [_ends(seen)] if len(seen) else []


def _ends(rows: Array) -> Array:
    return np.array([rows.min(axis=0), rows.max(axis=0)])


def _tune(state: RBFState, sample: Rows, width: float | str, radius: float, run: Run) -> None:
    """Set the reach, and the width and penalties that best predict rows which are left out."""
    distances, count = state.distances(sample.X), len(state.centers)
    spacings = np.sort(state.distances(state.centers))[:, min(1, count - 1)]
    state.reach = 2 * float(max(np.quantile(x, 0.95) for x in (distances.min(axis=1), spacings)))
    spacing = min(float(np.median(spacings)), radius) or radius
    if not holdout.can_judge(sample, len(state.bias)):
        state.width = spacing if width == "auto" else float(width)
        state.penalties = np.full(len(state.bias), 1e-6 * np.sqrt(sample.weights.mean()))
        return
    widths = [4 * radius / 2**n for n in range(_MOST_WIDTHS)]
    widths = [w for w in widths if w > spacing / 3] if width == "auto" else [float(width)]
    has_classes = len(run.domain.classes) > 0
    level = 0 if has_classes else state.target_watch[0]
    sample = Rows(sample.X, sample.targets - level, sample.sample_weight)

    def trial(at: slice) -> tuple[float, Array]:
        hidden = gaussians(distances, widths[at.start])
        return _readout.choose_penalties(hidden, sample, has_classes)

    trials = run.ops.map_slices(trial, len(widths), math.inf)
    best = int(np.argmin([cost for cost, _ in trials]))
    state.width, state.penalties = widths[best], trials[best][1] / np.sqrt(sample.weights.sum())


@dataclass(eq=False, repr=False)
class RBFNetwork(Model[RBFState]):
    """`RBFRegressor` documents the parameters."""

    n_centers: int | str = "auto"
    _: KW_ONLY
    width: float | str = "auto"
    n_epochs: int | str = "auto"
    random_state: RandomState = None
    n_jobs: int | None = None
    verbose: bool = False

    _state_type = RBFState
    _traits = ModelTraits(weights="readout")
    _params = {
        "n_centers": params.AUTO | params.integer(1),
        "width": params.AUTO | params.number(above=0),
    }
    _scores = ("error", "squared_error")

    weights_ = Exposed[Array]()
    bias_ = Exposed[Array]()
    width_ = Exposed[float]()

    @fitted_property
    def centers_(self) -> Array:
        """The centres in the data's units, of shape (centres, features)."""
        return self._state.centers * self._state.scale + self._state.offset

    def _outputs(self, X: ArrayLike) -> Array:
        state, X = self._state, self._read_inputs(X)

        def outputs(block: Array) -> Array:
            inside = state.scaled(Rows(block)).X.clip(*state.box)
            hidden = gaussians(state.distances(inside), state.width)
            return (np.vecdot(hidden[:, None], state.weights) + state.bias).astype(block.dtype)

        return self._ops.map_floats(outputs, X, 32 * len(state.centers) + state.centers.size)

    def _start(self, rows: Rows, run: Run) -> RBFState:
        tame, seed, count = run.tame(rows), run.progress.seed, self.n_centers
        most = max(_SAMPLE_ROWS, 0 if count == "auto" else 5 * int(count))
        sample = holdout.merge_copies(holdout.stratified_sample(tame, most, run).with_weight())
        if count == "auto":
            n_rows = rows.n_rows if sample.n_rows > 0.9 * most else sample.n_rows
            count = min(int(6 * math.sqrt(n_rows)), n_rows, _MOST_CENTERS)
        watch, columns, count = bands.watch_targets(tame), run.measure(rows), int(count)
        size = count + 1 + watch.shape[1]
        require_memory(8.0 * size * (40 * size + rows.n_features), f"{count:,} centres")
        state = RBFState(
            offset=columns.mean,
            scale=columns.scale,
            centers=np.zeros((0, rows.n_features)),
            width=1.0,
            target_watch=watch,
            products=np.zeros((size, size)),
            penalties=np.zeros(watch.shape[1]),
            box=np.zeros((2, rows.n_features)),
            extremes=watch[[0, 0]],
            reach=0.0,
            n_strangers=0.0,
            weights=np.zeros((watch.shape[1], count)),
            bias=watch[0],
        )
        sample = state.scaled(sample)
        centers = _seeding.spread_prototypes(sample.X, count, seed, sample.sample_weight)
        state.centers = centers.astype(np.float64)
        radius = float(np.linalg.norm(columns.deviation / columns.scale)) or 1.0
        _tune(state, sample, self.width, radius, run)
        return state

    def _train(self, state: RBFState, rows: Rows, run: Run) -> None:
        rows, count = rows.mapped(state.copy().scaled), len(state.centers)
        for name, fitted in (("n_centers", count), ("width", state.width)):
            if (value := getattr(self, name)) != "auto":
                params.require_same(name, value, fitted)
        if run.is_stream:
            # The centres stay, since the sums of earlier rows hold for them only.
            def refit(state: RBFState, steps: Steps) -> Notes:
                fit_readout(state, steps.rows, math.exp(-rows.n_rows / (_MEMORY * count)), run.ops)
                return {}

            update, warmup_rows = Update(refit, batch_size=None), max(WARMUP_ROWS, 2 * count)
            run.stream(state, rows, update, horizon=1, warmup_rows=warmup_rows)
            return
        update = Update(
            functools.partial(move_centers, ops=run.ops), batch_size=None, totals=ERRORS
        )
        run.epochs(state, rows, update, auto_epochs=5, summarise=_codebook.mean_errors)
        fit_readout(state, rows, 0, run.ops)

    def _has_left_behind(self, state: RBFState, rows: Rows) -> bool:
        distances = SERIAL.nearest(Nearest(state.centers), state.scaled(rows).X)[0][:, 0]
        surplus = (distances[rows.weights > 0] > state.reach) - _STRANGERS
        state.n_strangers = max(0.0, state.n_strangers + float(surplus.sum()))
        return state.n_strangers > max(25, len(state.centers) / 2)

    def _restart(self, state: RBFState) -> bands.Restart:
        # The centres and the readout hold for the first scale of every column.
        return bands.Restart(0.0)


@dataclass(eq=False, repr=False)
class RBFRegressor(Regressor, RBFNetwork):
    r"""A layer of Gaussian units around prototypes of the rows, and a linear readout of it.

    .. math:: y = b + \sum_j w_j \exp\big(-\lVert x - c_j \rVert^2 / 2 \sigma^2\big)

    The columns are standardised. The centres c are learned by k-means, and w by ridge regression,
    with the penalty that best predicts rows left out of a sample. A stream refits w from about the
    last 50 rows for each centre, and starts afresh if its rows leave the centres behind.

    Parameters
    ----------
    n_centers : "auto" or int
        "auto" is :math:`6 \sqrt n`, and at most 400.
    width : "auto" or float
        Sigma, in standard deviations. "auto" is chosen with the penalty.
    n_epochs : "auto" or int
        The steps of k-means. "auto" is 5.
    random_state, n_jobs, verbose
        As in all models.

    Attributes
    ----------
    centers_ : array of shape (centres, features), in the data's units
    weights_, bias_ : the readout, of shapes (outputs, centres) and (outputs,)
    width_ : sigma
    history_ : the mean distance to the nearest centre, ``history_["error"]``, in each epoch

    Notes
    -----
    A rare class has rows among the seeds of k-means. The width and the penalties are chosen by
    leaving out each of up to 3,000 rows in turn, with its copies. A truth table, or a table of
    under 10 rows, is learned by heart. `partial_fit` keeps the centres that the first rows gave,
    unless it starts afresh.

    References
    ----------
    Moody and Darken (1989). Fast learning in networks of locally-tuned processing units. *Neural
    Computation* 1, 281-294.

    Examples
    --------
    >>> x = np.linspace(-3, 3, 100)[:, None]
    >>> RBFRegressor(random_state=0).fit(x, np.sin(x[:, 0])).predict([[1.0]]).round(2)
    array([0.84])
    """

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Give the outputs, which stay within a quarter of the targets' range beyond it.

        Returns
        -------
        array of shape (rows,) or (rows, outputs), as y was
        """
        outputs, (low, high) = self._outputs(X), self._state.extremes
        outputs.clip(low - (high - low) / 4, high + (high - low) / 4, out=outputs)
        return self._domain.like_targets(outputs)

    def _read(self, data: Data, domain: Domain, state: RBFState | None) -> Rows:
        X = as_floats_or_bytes(domain.read_rows(data.X))
        return Rows(X, domain.read_targets(X, data.y), check_sample_weight(X, data.sample_weight))

    def _tolerance(self) -> wild.Tolerance:
        return wild.OF_REGRESSORS

    def _train(self, state: RBFState, rows: Rows, run: Run) -> None:
        if not run.is_fresh:
            revision, state.target_watch = bands.follow_targets(run.tame(rows), state.target_watch)
            if revision is not None:
                state.products, state.extremes = 0 * state.products, state.target_watch[[0, 0]]
        super()._train(state, rows, run)


@dataclass(eq=False, repr=False)
class RBFClassifier(Classifier, RBFNetwork):
    """An `RBFRegressor` with an output for each class, whose target is 1 for it and else 0.

    ``class_weight`` multiplies ``sample_weight``.

    References
    ----------
    Moody and Darken (1989). Fast learning in networks of locally-tuned processing units. *Neural
    Computation* 1, 281-294.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> RBFClassifier(random_state=0).fit(X, np.hypot(*X.T) < 1).predict([[0, 0], [2, 0]])
    array([ True, False])
    """

    _: KW_ONLY
    class_weight: ClassWeight = None

    @rowwise
    def decision_function(self, X: ArrayLike) -> Array:
        """Give the outputs, which estimate the classes' probabilities but may leave 0 to 1.

        Returns
        -------
        array of shape (rows, classes), or for two classes (rows,): the second less the first
        """
        outputs = self._outputs(X)
        return outputs[:, 1] - outputs[:, 0] if outputs.shape[1] == 2 else outputs

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Give the class with the greatest output.

        Returns
        -------
        array of shape (rows,)
        """
        return self._domain.classes[self._outputs(X).argmax(axis=1)]

    def _read(self, data: Data, domain: Domain, state: RBFState | None) -> Rows:
        X = as_floats_or_bytes(domain.read_rows(data.X))
        is_class = domain.read_indicators(X, data.y, data.classes)
        return Rows(X, is_class, check_sample_weight(X, data.sample_weight))

    def _tolerance(self) -> wild.Tolerance:
        return wild.OF_CLASSIFIERS._replace(power=4)
