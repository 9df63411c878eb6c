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
from hebbkit._engine.distinct import distinct_rows
from hebbkit._ops import SERIAL, Nearest, Ops, bands, wild
from hebbkit._ops.quantization import ERRORS
from hebbkit._schema import params
from hebbkit._schema.params import RandomState
from hebbkit._schema.record import Tensor
from hebbkit._train.loop import Run
from hebbkit._train.state import State
from hebbkit._train.steps import Notes, Steps, Update
from hebbkit._train.warmup import WARMUP_ROWS
from hebbkit.competitive import _codebook, _seeding

# The widths that are tried, in root mean square radii of the scaled rows.
_WIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0)
_PENALTIES = np.geomspace(1, 1e-11, 45)[:, None]
# A stream remembers this many rows for each centre.
_MEMORY = 50
# Fewer kinds of row are a table of categories, whose later rows will be of the same kinds.
_LEAST_KINDS = 50


class RBFState(State):
    """Centres among the rows ``(x - offset) / scale``, and the readout of their activations."""

    offset: Annotated[Array, Tensor("float64", "features")]
    scale: Annotated[Array, Tensor("float64", "features")]
    centers: Annotated[Array, Tensor("float64", "centers features")]
    #: The weight of the rows that each centre stands for.
    hits: Annotated[Array, Tensor("float64", "centers")]
    width: Annotated[float, params.number(above=0)]
    #: The targets' offset, and what `bands` knows of them in a stream.
    target_watch: Annotated[Array, Tensor("float64", f"{bands.WATCH_SIZE} units")]
    #: The sums of products of the columns (activations, 1, targets), and the rows behind them.
    products: Annotated[Array, Tensor("float64", "columns columns")]
    n_rows: Annotated[float, params.number(0)]
    weights: Annotated[Array, Tensor("float64", "units centers")]
    bias: Annotated[Array, Tensor("float64", "units")]

    def scaled(self, rows: Rows) -> Rows:
        """Return rows in memory as the centres see them."""
        return Rows(read_only((rows.X - self.offset) / self.scale), rows.y, rows.sample_weight)

    def activations(self, scaled: Array) -> Array:
        """Return ``exp(-|x - c|^2 / (2 width^2))`` for each scaled row x and centre c."""
        distances = SERIAL.distances(Nearest(self.centers), scaled)
        return np.exp(-np.square(distances / self.width) / 2)

    def check(self, domain: Domain) -> None:
        n_units, n_centers = self.weights.shape
        is_whole = n_units == (len(domain.classes) or domain.n_outputs) and n_centers > 0
        if not is_whole or len(self.products) != n_centers + 1 + n_units:
            raise ValueError("weights_ does not lead from the centres to the outputs.")


def move_centers(state: RBFState, steps: Steps, keep: float, ops: Ops) -> Notes:
    """Move each centre to the mean of the rows that it wins. Earlier rows count ``keep`` times."""
    cells, kept = ops.sum_by_nearest(steps.rows, state.centers, "euclidean"), keep * state.hits
    state.hits = kept + cells.hits
    sums = kept[:, None] * state.centers + cells.sums
    state.centers = cells._replace(sums=sums, weights=state.hits[:, None]).means(state.centers)
    if (idle := np.flatnonzero((cells.hits == 0) & (kept < 1e-3 * state.hits.mean()))).size:
        strays = _seeding.stray_rows(steps.rows, state.centers, "euclidean", idle.size, steps.first)
        state.centers[idle[: len(strays)]] = strays
    _codebook.count_errors(cells, steps.totals)
    return {}


def _products(state: RBFState, rows: Rows) -> Sums:
    columns = state.activations(rows.X), np.ones(rows.n_rows), rows.targets - state.target_watch[0]
    weighted = np.column_stack(columns) * np.sqrt(rows.weights)[:, None]
    return (weighted.T @ weighted,)


def _count_evidence(rows: Rows) -> int:
    """Count the rows without their copies, which would make learning by heart seem to pay."""
    if rows.is_large:
        return rows.n_rows
    rows = rows.with_weight()
    n_kinds = len(distinct_rows(np.column_stack([rows.X, rows.targets])).firsts)
    return n_kinds if n_kinds >= _LEAST_KINDS else rows.n_rows


def solve_readout(state: RBFState) -> float:
    """Fit each output by ridge regression, under the penalty with most evidence (MacKay, 1992).

    Return minus twice the logarithm of that evidence, up to a constant.
    """
    k, products = len(state.centers), state.products
    means = products[k] / products[k, k]
    centred = products - np.outer(means, products[k])
    powers, axes = np.linalg.eigh(centred[:k, :k])
    powers, along = np.maximum(powers, 0), axes.T @ centred[:k, k + 1 :]
    penalties = _PENALTIES * max(powers[-1], 1e-3 * products[k, k])
    gains, squares = 1 / (powers + penalties), centred.diagonal()[k + 1 :]
    unexplained = np.maximum(squares - gains @ along**2, 1e-12 * squares + 1e-200)
    complexity = np.log1p(powers / penalties).sum(axis=1, keepdims=True)
    costs = (state.n_rows - 1) * np.log(unexplained) + complexity
    state.weights = (gains[costs.argmin(axis=0)] * along.T) @ axes.T
    state.bias = state.target_watch[0] + means[k + 1 :] - state.weights @ means[:k]
    return float(costs.min(axis=0).sum())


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
        state, X = self._state, self._domain.read_rows(X)

        def outputs(block: Array) -> Array:
            hidden = state.activations(state.scaled(Rows(block)).X)
            return (np.vecdot(hidden[:, None], state.weights) + state.bias).astype(block.dtype)

        return self._ops.map_floats(outputs, X, 32 * len(state.centers) + state.centers.size)

    def _start(self, rows: Rows, run: Run) -> RBFState:
        n_rows = _count_evidence(rows)
        auto = min(int(6 * math.sqrt(n_rows)), n_rows, 400)
        count = auto if self.n_centers == "auto" else int(self.n_centers)
        watch, columns = bands.watch_targets(run.tame(rows)), run.measure(rows)
        size, seed = count + 1 + watch.shape[1], run.progress.seed
        require_memory(8.0 * size * (40 * size + rows.n_features), f"{count:,} centres")
        state = RBFState(
            offset=columns.mean,
            scale=columns.scale,
            centers=np.zeros((0, rows.n_features)),
            hits=np.zeros(count),
            width=1.0,
            target_watch=watch,
            products=np.zeros((size, size)),
            n_rows=0.0,
            weights=np.zeros((watch.shape[1], count)),
            bias=watch[0],
        )
        # Without its rare classes, a sample would give them no centres.
        tame, most = run.tame(rows), max(1900, 5 * count)
        sample = (
            tame.sample_classes(most, 20, seed)
            if len(run.domain.classes)
            else tame.sample(most, seed)
        )
        sample = state.scaled(sample.with_weight())
        state.centers = _seeding.spread_prototypes(sample.X, count, seed, sample.sample_weight)

        def cost(width: float) -> float:
            trial = state.copy()
            trial.width = width
            (trial.products,), trial.n_rows = _products(trial, sample), min(n_rows, sample.n_rows)
            return solve_readout(trial)

        if self.width == "auto":
            radius = float(np.linalg.norm(columns.deviation / columns.scale)) or 1.0
            state.width = min((radius * factor for factor in _WIDTHS), key=cost)
        else:
            state.width = float(self.width)
        return state

    def _train(self, state: RBFState, rows: Rows, run: Run) -> None:
        rows, count = rows.mapped(state.copy().scaled), len(state.centers)
        for name, fitted in (("n_centers", count), ("width", state.width)):
            if (value := getattr(self, name)) != "auto":
                params.require_same(name, value, fitted)
        keep = math.exp(-rows.n_rows / (_MEMORY * count)) if run.is_stream else 0.0
        rule = functools.partial(move_centers, keep=keep, ops=run.ops)
        update = Update(rule, batch_size=None, totals=ERRORS)
        if run.is_stream:
            run.stream(state, rows, update, horizon=1, warmup_rows=max(WARMUP_ROWS, 2 * count))
        else:
            run.epochs(state, rows, update, auto_epochs=5, summarise=_codebook.mean_errors)
        (products,) = run.ops.total(
            functools.partial(_products, state), rows, 4 * state.centers.size
        )
        state.products = keep * state.products + products
        state.n_rows = keep * state.n_rows + _count_evidence(rows)
        solve_readout(state)

    def _restart_fraction(self, state: RBFState) -> float:
        # The centres and the readout hold for the first scale of every column.
        return 0.0


@dataclass(eq=False, repr=False)
class RBFRegressor(Regressor, RBFNetwork):
    r"""A layer of Gaussian units around prototypes of the rows, and a linear readout of it.

    .. math:: y = b + \sum_j w_j \exp\big(-\lVert x - c_j \rVert^2 / 2 \sigma^2\big)

    The columns are standardised. The centres c are learned by k-means, and w by ridge regression,
    whose penalty has the most Bayesian evidence. In a stream both forget all but about
    50 rows for each centre.

    Parameters
    ----------
    n_centers : "auto" or int
        "auto" is :math:`6 \sqrt n`, and at most 400.
    width : "auto" or float
        Sigma, in standard deviations. "auto" is the best of five on a sample.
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
        """Give the outputs.

        Returns
        -------
        array of shape (rows,) or (rows, outputs), as y was
        """
        return self._domain.like_targets(self._outputs(X))

    def _read(self, data: Data, domain: Domain, state: RBFState | None) -> Rows:
        X = as_floats_or_bytes(domain.read_rows(data.X))
        return Rows(X, domain.read_targets(X, data.y), check_sample_weight(X, data.sample_weight))

    def _tolerance(self) -> wild.Tolerance:
        return wild.OF_REGRESSORS

    def _train(self, state: RBFState, rows: Rows, run: Run) -> None:
        if not run.is_fresh:
            revision, state.target_watch = bands.follow_targets(run.tame(rows), state.target_watch)
            if revision is not None:
                state.products, state.n_rows = np.zeros_like(state.products), 0.0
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
