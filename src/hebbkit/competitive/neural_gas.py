"""Neural gas: every unit learns, by its rank in distance."""

from __future__ import annotations

import functools
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from hebbkit import schedules
from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array
from hebbkit._ops.quantization import ERRORS, move_by_rank
from hebbkit._schema import params
from hebbkit._schema.params import LearningRate, RandomState
from hebbkit._schema.record import Tensor
from hebbkit._train.loop import Run
from hebbkit._train.steps import Notes, Steps, Update, rate_or
from hebbkit.competitive import _codebook
from hebbkit.competitive._prototypes import Quantizer, QuantizerState

_AUTO_RATE = schedules.exponential(0.5, 0.01)


class GasState(QuantizerState):
    """Prototypes, with the step at which each last won."""

    won_at: Annotated[Array, Tensor("int64", "units", in_place=True)]


def online_steps(
    state: GasState, steps: Steps, rate: LearningRate, radius: LearningRate, follows_drift: bool
) -> Notes:
    """For each row x in turn, move every unit: ``w += rate * exp(-rank / radius) * (x - w)``."""
    shown, radii = _codebook.present(state, steps, rate), steps.values(radius)
    revival = _codebook.revival(state.won_at, steps, follows_drift)
    state.weights, winner = move_by_rank(state.weights, shown, radii, revival)
    return {"winner": winner}


@dataclass(eq=False, repr=False)
class NeuralGas(Quantizer[GasState]):
    r"""Prototypes that all move towards each row, by rank (Martinetz and Schulten, 1991).

    .. math:: \Delta w = \eta \, e^{-k / \lambda} \, (x - w)

    k is the unit's rank in distance, from 0. As :math:`\lambda` shrinks the units settle like a
    cooling gas, and the result depends little on where they started.

    Parameters
    ----------
    n_units : int
    radius, final_radius : "auto" or float
        :math:`\lambda` falls exponentially from one to the other. "auto" is a quarter of the units.
    n_epochs : "auto" or int
        "auto" gives at least 400 steps a unit.
    learning_rate, init, metric, shuffle, random_state, n_jobs, verbose
        As in `VectorQuantizer`.

    References
    ----------
    Martinetz and Schulten (1991). A "neural-gas" network learns topologies. *Artificial Neural
    Networks*, 397-402.

    Examples
    --------
    >>> gas = NeuralGas(2, random_state=0).fit([[0.0], [0.2], [10.0], [10.2]])
    >>> gas.quantize([[1.0], [9.0]]).round().ravel()
    array([ 0., 10.])
    """

    n_units: int = 8
    _: KW_ONLY
    radius: float | str = "auto"
    final_radius: float = 0.05
    learning_rate: LearningRate = "auto"
    n_epochs: int | str = "auto"
    init: str | ArrayLike = "sample"
    metric: str = "euclidean"
    shuffle: bool = True
    random_state: RandomState = None
    n_jobs: int | None = None
    verbose: bool = False

    _state_type = GasState
    _params = {
        "radius": params.AUTO | params.number(above=0),
        "final_radius": params.number(above=0),
        "init": params.one_of("k-means++", "sample") | params.ARRAY,
    }

    def _start(self, rows: Rows, run: Run) -> GasState:
        codebook = self._start_codebook(rows, run, int(self.n_units))
        return GasState(**vars(codebook), won_at=np.zeros(len(codebook.weights), np.int64))

    def _train(self, state: GasState, rows: Rows, run: Run) -> None:
        n_units = len(state.weights)
        radius = n_units / 4 if self.radius == "auto" else float(self.radius)
        rule = functools.partial(
            online_steps,
            rate=rate_or(_AUTO_RATE, self.learning_rate),
            radius=schedules.exponential(radius, self.final_radius),
            follows_drift=run.is_stream and self.learning_rate == "auto",
        )
        update = Update(rule, work=2 * state.weights.size + 512, totals=ERRORS)
        n_epochs = _codebook.epochs_for(400 * n_units, rows)
        self._run_rule(state, rows, run, update, stream_steps=200 * n_units, auto_epochs=n_epochs)
