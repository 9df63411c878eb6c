"""Maps whose units also carry a class or a number."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._base import bands, targets, wild
from hebbkit._base.batch import Batch
from hebbkit._base.large import rowwise
from hebbkit._base.learner import LearningRate
from hebbkit._base.state import Tensor
from hebbkit._base.supervised import Classifier, Regressor
from hebbkit._engine.arrays import Array, read_only, require_memory
from hebbkit.competitive import _neighborhood
from hebbkit.competitive._cells import Cells, gather
from hebbkit.competitive._map import Map

# A unit's output is drawn towards the mean around it, over one of these radii and by the weight of
# one of these numbers of rows. That mean has a little of the mean of all rows in it.
_RADII, _PRIOR_ROWS, _OVERALL_ROWS = (1.0, 2.0, 4.0), (0.1, 1.0, 3.0, 10.0, 100.0), 0.2


class _LabelledMap(Map):
    """The map is learned from X alone. A unit's output is the mean target of the rows near it."""

    _state: ClassVar[Any] = {"outputs_": Tensor("float", "units outputs")}
    # Predictions gain more from a close fit than from a smooth map.
    _auto_final_radius = 0.5

    def _initialise(self, batch: Batch) -> None:
        super()._initialise(batch)
        mean = (
            self._tame(batch)
            .sample(10_000, self.seed_)
            .with_weight()
            .y.mean(axis=0, dtype=np.float64)
        )
        self.outputs_ = np.tile(mean.astype(self.weights_.dtype), (len(self.weights_), 1))

    def _tolerance(self) -> wild.Tolerance | None:
        tolerance = super()._tolerance()
        kind = "classes" if isinstance(self, Classifier) else "numbers"
        return tolerance._replace(targets=kind) if tolerance else None

    def _outdating_share(self) -> float | None:
        # By then the radius is too small to unfold the map anew.
        return 0.5 if isinstance(self.learning_rate, str) and isinstance(self.init, str) else None

    def _count_warmup_rows(self) -> int:
        return max(256, super()._count_warmup_rows())

    def _stream_horizon(self) -> int:
        # While the radius is wide, each row overwrites what its neighbours knew of other targets.
        return 5 * len(self.weights_)

    def _train(self, batch: Batch, *, is_fresh: bool, partial: bool) -> None:
        super()._train(batch, is_fresh=is_fresh, partial=partial)
        if not partial:
            cells = gather(
                batch.mapped(_with_squares),
                self.weights_,
                self.metric_,
                self.n_jobs,
                of_targets=True,
            )
            radius = _neighborhood.TARGET_RADIUS_SHARE * self._radius_schedule().end
            grid = self._grid(_neighborhood.GAUSSIAN)
            self.outputs_ = _neighborhood.smooth(
                grid, radius, self._shrunk(cells), self.outputs_, self.n_jobs
            )

    def _shrunk(self, cells: Cells) -> Cells:
        """Add to each unit's targets as much of its surroundings' as best predicts a row left out.

        A unit with few rows would give their noise, and certainty that they cannot justify.
        """
        # A weight counts a row that many times, unless the weights are mere fractions.
        one_row = min(self.mean_weight_, 1.0)
        counts, (sums, squares) = cells.hits[:, None] / one_row, np.hsplit(cells.sums / one_row, 2)
        # Errors do not depend on the targets' offset, but their rounding does.
        overall = sums.sum(axis=0) / (counts.sum() or 1)
        squares, sums = squares - 2 * overall * sums + counts * overall**2, sums - counts * overall
        grid, own = self._grid(_neighborhood.GAUSSIAN), np.minimum(counts, 1)
        options: list[tuple[float, int, float, Array]] = []
        for radius in _RADII:
            around = _neighborhood.spread(grid, radius, np.hstack([counts, sums]), self.n_jobs)
            weight, near = around[:, :1] + _OVERALL_ROWS, around[:, 1:]
            for n_rows in _PRIOR_ROWS:
                # Without a row y, its unit's output is level - slope * y.
                share = n_rows / (weight - own)
                level, slope = sums + share * near, own * (1 + share)
                level, slope = (part / (counts - own + n_rows) for part in (level, slope))
                errors = (
                    (1 + slope) ** 2 * squares - 2 * (1 + slope) * level * sums + counts * level**2
                )
                options.append((errors.sum(), len(options), n_rows, near / weight))
        _, _, n_rows, prior = min(options)
        added = n_rows * (counts > 0)
        weights = counts + added
        return cells._replace(sums=sums + added * prior + weights * overall, weights=weights)

    def _outputs(self, X: ArrayLike) -> Array:
        """Return the winners' outputs, and for an empty row the mean of all units'."""
        units = self._search(self._rows(X))[1][:, 0]
        outputs = self.outputs_[units]
        if units.min() < 0:
            outputs[units < 0] = self.outputs_.mean(axis=0)
        return outputs

    def _check_consistency(self) -> None:
        super()._check_consistency()
        if self.outputs_.dtype != self.weights_.dtype:
            raise ValueError("outputs_ and weights_ differ in dtype.")
        if self.warmup_y_ is not None and self.warmup_y_.shape[1:] != self.outputs_.shape[1:]:
            raise ValueError("warmup_y_ and outputs_ differ in width.")


def _with_squares(block: Batch) -> Batch:
    return block._replace(y=read_only(np.hstack([block.y, block.y * block.y])))


class SOMClassifier(Classifier, _LabelledMap):
    """A `SOM` whose units each hold the class shares of the rows that they win.

    A unit that wins no row takes them from its neighbours on the grid. The parameters and the
    measures of the map are those of `SOM`; ``outputs_`` has the shares. By default the map has
    twice as many units, and a final radius of 0.5. ``class_weight`` multiplies ``sample_weight``.
    NaN in X marks a missing value.

    Examples
    --------
    >>> SOMClassifier((1, 4)).fit([[0], [1], [8], [9]], list("aabb")).predict([[2], [7]]).tolist()
    ['a', 'b']
    """

    _state = {**targets.CLASSIFIER_STATE, "outputs_": Tensor("float", "units classes")}
    _density = 10

    def __init__(
        self,
        shape: tuple[int, int] | int | None = None,
        *,
        algorithm: str = "auto",
        grid: str = "rectangular",
        topology: str = "plane",
        neighborhood: str = "gaussian",
        radius: float | str = "auto",
        final_radius: float | str = "auto",
        learning_rate: LearningRate = "auto",
        n_epochs: int | str = "auto",
        init: Any = "pca",
        metric: str = "euclidean",
        class_weight: Any = None,
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            shape,
            algorithm=algorithm,
            grid=grid,
            topology=topology,
            neighborhood=neighborhood,
            radius=radius,
            final_radius=final_radius,
            learning_rate=learning_rate,
            n_epochs=n_epochs,
            init=init,
            metric=metric,
            shuffle=shuffle,
            random_state=random_state,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.class_weight = class_weight

    @rowwise
    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the class shares of each row's nearest unit."""
        shares = self._outputs(X)
        return shares / shares.sum(axis=1, keepdims=True)

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return the commonest class of each row's nearest unit."""
        places = self._outputs(X).argmax(axis=1)
        return self.classes_[places]

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Batch:
        batch = super()._check_batch(X, y, reset=reset, **options)
        codes = targets.encode_labels(self, batch.X, y, reset=reset, classes=options.get("classes"))
        require_memory(len(codes) * len(self.classes_), f"{len(self.classes_):,} classes")
        is_class = codes[:, None] == np.arange(len(self.classes_))
        return batch._replace(y=read_only(is_class.view(np.uint8)))


class SOMRegressor(Regressor, _LabelledMap):
    """A `SOM` whose units each hold the mean target of the rows that they win.

    A unit that wins no row takes it from its neighbours on the grid. The parameters and the
    measures of the map are those of `SOM`; ``outputs_`` has the means. By default the final radius
    is 0.5. NaN in X marks a missing value.

    Examples
    --------
    >>> SOMRegressor((1, 2)).fit([[0], [1], [8], [9]], [1, 3, 10, 20]).predict([[2], [7]]).round()
    array([ 2., 15.])
    """

    _state = {
        **targets.REGRESSOR_STATE,
        # See `bands`. None under the plain rule.
        "target_watch_": Tensor("float64", f"{bands.WATCH_SIZE} outputs", optional=True),
    }

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return the output of each row's nearest unit."""
        outputs = self._outputs(X)
        return targets.like_targets(self, outputs)

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Batch:
        batch = super()._check_batch(X, y, reset=reset, **options)
        return batch._replace(y=targets.check_targets(self, batch.X, y, reset=reset))

    def _initialise(self, batch: Batch) -> None:
        super()._initialise(batch)
        self.target_watch_ = (
            None if self._follows_plain_rule() else bands.watch_targets(self._tame(batch))
        )

    def _train(self, batch: Batch, *, is_fresh: bool, partial: bool) -> None:
        if not is_fresh and self.target_watch_ is not None:
            revision, self.target_watch_ = bands.follow_targets(
                self._tame(batch), self.target_watch_
            )
            if revision is not None:
                # A unit that seldom wins would keep the old level almost for ever.
                self.outputs_ = self.outputs_.copy()
                self.outputs_[:, revision.columns] = revision.offset[revision.columns]
        super()._train(batch, is_fresh=is_fresh, partial=partial)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
