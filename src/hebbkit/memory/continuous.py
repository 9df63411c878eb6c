"""The Hopfield network with graded units."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._data import alphabet as alphabets
from hebbkit._schema import params
from hebbkit._data.checks import check_rows, first_place
from hebbkit._core.rowwise import rowwise
from hebbkit._engine.arrays import Array
from hebbkit._engine.couplings import Couplings
from hebbkit._engine.jit import lean_kernel
from hebbkit._engine.threads import block_rows
from hebbkit.memory._recall import Cues, Recall, converged_where
from hebbkit.memory._symmetric import SymmetricMemory

# A cue of exactly 0 or 1 would need an infinite potential.
_MOST_SATURATED_CUE = 1 - 1e-9
_TINY = np.finfo(np.float64).tiny


class ContinuousHopfield(SymmetricMemory):
    r"""A recurrent memory whose units have graded activities :math:`v` between 0 and 1.

    .. math:: \tau \dot u = -u + W s - \theta, \qquad s = \tanh(g u), \qquad v = (1 + s) / 2

    .. math:: E = -\tfrac12 s^T W s + \theta^T s
              + \frac1g \sum_i \int_0^{s_i} \operatorname{artanh} x \, dx

    Patterns are two-valued and stored as in `Hopfield`. Cues and answers are activities; a memory
    of bipolar patterns also reads rows of -1, 0 and 1 as such (Hopfield, 1984).

    Parameters
    ----------
    gain : float
        The slope g. Patterns are held above a gain of about 1, and the more sharply the higher.
    time_constant, time_step : float
        :math:`\tau`, and the time that a step covers. A step is shortened where it could
        otherwise raise the energy, so the energy never rises.
    tol : float
        Recall ends when no potential is further than this from its field.
    max_steps : int
        The most steps for a cue.
    rule, thresholds, ridge, margin, n_epochs, threshold, n_jobs
        As in `Hopfield`.

    Examples
    --------
    >>> memory = ContinuousHopfield().fit([[1, 1, 1, 0, 0, 0], [1, 0, 1, 0, 1, 0]])
    >>> memory.recall([0.9, 0.8, 0.6, 0.2, 0.3, 0.5]).round(2)
    array([1., 1., 1., 0., 0., 0.])
    """

    _params = dict.fromkeys(("gain", "time_constant", "time_step", "tol"), params.number(above=0))

    def __init__(
        self,
        rule: str = "pseudoinverse",
        *,
        gain: float = 20.0,
        time_constant: float = 1.0,
        time_step: float = 0.2,
        tol: float = 1e-4,
        max_steps: int = 2000,
        thresholds: ArrayLike | None = None,
        ridge: float | str = "auto",
        margin: float = 1.0,
        n_epochs: int = 500,
        threshold: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.rule = rule
        self.gain = gain
        self.time_constant = time_constant
        self.time_step = time_step
        self.tol = tol
        self.max_steps = max_steps
        self.thresholds = thresholds
        self.ridge = ridge
        self.margin = margin
        self.n_epochs = n_epochs
        self.threshold = threshold
        self.n_jobs = n_jobs

    @rowwise
    def energy(self, X: ArrayLike) -> Any:
        """Return the Lyapunov energy of each row of activities, to which no threshold applies."""
        self._require_fitted()
        self._check_params()
        return self._energies(
            X,
            lambda rows: self._as_cues(check_rows(self, rows), self.alphabet_),
            lambda cues: _energy(self._ready, _signed(cues), self.gain),
        )

    def _as_cues(self, values: Array, alphabet: str, threshold: float | None = None) -> Cues:
        if threshold is not None or values.dtype == bool:
            return Cues(alphabets.binarise(values, threshold), "binary", values.dtype)
        return super()._as_cues(values, alphabet)

    def _block_size(self) -> int:
        # A step passes over the block several times, so it should fit in the cache.
        n_units = self.n_features_in_
        return block_rows(self._ready.work / 4 + 64 * n_units, least=48 if n_units < 8192 else 4)

    def _start(self, cues: Cues, **options: Any) -> Recall:
        return _Relaxing(self, cues, **options)


def _signed(cues: Cues) -> Array:
    """Return cues as outputs s between -1 and 1, with 0 where unknown."""
    values = cues.floats()
    signed = 2 * values - 1
    if cues.alphabet == "bipolar":
        is_bipolar = ~((values != 0) & (np.abs(np.abs(values) - 1) > 0)).any(axis=1)
        signed[is_bipolar] = values[is_bipolar]
    if (is_outside := np.abs(signed) > 1).any():
        index, place = first_place(is_outside, cues.first_row)
        raise ValueError(
            f"The cue contains {values[index]:g} at {place}, but activities lie between 0 and 1. "
            "Rescale it, or set threshold= to turn numbers into bits."
        )
    signed[np.isnan(signed)] = 0
    return signed


def _energy(couplings: Couplings, signed: Array, gain: float) -> Array:
    leak = np.zeros(len(signed))
    for side in (1 + signed, 1 - signed):
        leak += np.einsum("ij,ij->i", side, np.log(np.maximum(side, _TINY)))
    return couplings.energy(signed) + leak / (2 * gain)


@lean_kernel
def _drift(
    potentials: Array, active: Array, fields: Array, share: float, tol: float, is_at_rest: Array
) -> None:
    for position in range(active.size):
        row, is_far = active[position], False
        for unit in range(fields.shape[1]):
            drift = fields[position, unit] - potentials[row, unit]
            is_far |= abs(drift) > tol
            potentials[row, unit] += share * drift
        is_at_rest[position] = not is_far


class _Relaxing(Recall):
    def __init__(self, model: ContinuousHopfield, cues: Cues) -> None:
        super().__init__(cues, model.max_steps)
        self.couplings, self.gain, self.tol = model._ready, float(model.gain), model.tol
        limit = _MOST_SATURATED_CUE
        self.potentials = np.arctanh(np.clip(_signed(cues), -limit, limit)) / self.gain
        # A step is mirror descent on the energy, which cannot overshoot up to this length.
        safe = 1 / (1 + self.gain * self.couplings.most_negative_curvature)
        self.share = min(-np.expm1(-model.time_step / model.time_constant), safe)

    def step(self, active: Array, step: int) -> Array:
        outputs, is_at_rest = self.potentials.take(active, axis=0), np.empty(len(active), bool)
        outputs *= self.gain
        fields = self.couplings.fields(np.tanh(outputs, out=outputs))
        _drift(self.potentials, active, fields, float(self.share), float(self.tol), is_at_rest)
        return converged_where(is_at_rest)

    def output(self) -> Array:
        activities = ((1 + np.tanh(self.gain * self.potentials)) / 2).astype(self.cues.float_dtype)
        gap = np.finfo(activities.dtype).epsneg
        return np.clip(activities, gap, 1 - gap)

    def energy(self) -> Array:
        return _energy(self.couplings, np.tanh(self.gain * self.potentials), self.gain)
