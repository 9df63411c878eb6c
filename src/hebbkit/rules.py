r"""Local learning rules, and the decorator with which they, and yours, are written.

``pre`` is the input x, ``post`` the output y, and a rule for one synapse returns its change before
the learning rate :math:`\eta` is applied.

**A layer rule** takes ``w``, ``pre``, ``post``, ``rate`` and ``state`` in that order, and asks for
anything else by name.

- ``w`` has the shape (units, inputs). Write ``w += ...`` or ``w[:] = ...``, since ``w = ...`` is
  refused. ``pre`` and ``post`` are copies, which you may overwrite.
- ``state``, ``lateral`` (units, units) and ``eligibility`` (units, inputs) are kept as the layer's
  ``state_``, ``lateral_`` and ``eligibility_``.
- ``modulator`` is a number or has one for each unit, as it was given for the row. With a default,
  it is optional.
- ``input_scale`` is the typical size of one input if the rate is "auto", and else 1.
- A forward function serves both learning and ``transform``. The layer's ``activation`` is applied
  to what it returns.

**An eligibility trace** includes the present row. Its rule sees the rows in order, and the trace
carries on from one ``partial_fit`` to the next.

**In a batch**, a rule for one synapse that is to become a matrix product may do to ``post`` and
``modulator`` only what NumPy does to arrays. So write ``np.tanh(post)``, and not
``math.tanh(post)`` or ``if post > 0``. Any other rule takes the batch's rows in turn. A batch
rule's ``ops`` has ``product``, ``correlate`` (which skips inactive units), ``dots``, ``top``,
``soft_winners``, ``add_scaled``, ``largest`` and ``normalise``. On a GPU its arrays are tensors,
and ``ops.xp`` is PyTorch.

**The automatic rate** divides by the data's size squared, since ``pre`` and ``post`` both grow with
it. Declare ``degree=1`` if the outputs do not, or ``degree=0`` if the weights follow the data's
scale too.

**Compiling** is by Numba, with no slow fallback. Only a layer rule or a forward function may make
new arrays. Loops run faster than array expressions, which can also take ten seconds to compile.
Every index is checked, so ``.flat`` is refused, and a layer rule of your own is slower than a
built-in one. A rule compiles once in each process, and again if anything that it or its helpers
read has changed.

**For noise**, a compiled rule or forward function calls ``np.random`` or ``random``. These follow
the layer's ``random_state``, and leave the global generators alone. A batch rule asks for ``rng``,
a NumPy generator. ``transform`` draws the same noise for the same place in X until the layer learns
again.
"""

from typing import Any

import numpy as np

from hebbkit._engine.arrays import Array
from hebbkit._engine.plasticity import normalise_row
from hebbkit._ops.batch_ops import BatchOps
from hebbkit._ops.rule_traits import RuleFunction, rule

# Földiák's units settle by Euler's method, in so many steps of this length.
_SETTLING_STEPS, _SETTLING_PACE = 40, 0.2


@rule(center=False, normalize=True)
def hebb(w: float, pre: float, post: float, weight_decay: float = 0.0) -> float:
    r"""Growth where both ends are active, less a decay (Hebb, 1949).

    .. math:: \Delta w = \eta \, (y x - \lambda w), \qquad \lambda = \text{weight decay}

    >>> hebb(w=0.5, pre=1.0, post=2.0, weight_decay=1.0)
    1.5
    """
    return post * pre - weight_decay * w


@rule(normalize=True, rates=(0.5, 0.002))
def anti_hebb(w: float, pre: float, post: float) -> float:
    r"""Weakening where both ends are active. At unit length, it finds the axis of least variance.

    .. math:: \Delta w = -\eta \, y x

    >>> anti_hebb(w=0.5, pre=1.0, post=2.0)
    -2.0
    """
    return -post * pre


@rule
def oja(w: float, pre: float, post: float) -> float:
    r"""Hebbian growth with a decay that keeps the weight vector at unit length.

    .. math:: \Delta w = \eta \, y \, (x - y w)

    A linear unit converges to the first principal axis (Oja, 1982).

    >>> oja(w=0.5, pre=1.0, post=1.0)
    0.5
    """
    return post * (pre - post * w)


@rule(center=False, activation="winner", init="sample", rates=(0.2, 0.002), degree=0)
def instar(w: float, pre: float, post: float) -> float:
    r"""An active unit's weights move towards its input (Grossberg, 1976).

    .. math:: \Delta w = \eta \, y \, (x - w)

    >>> instar(w=0.25, pre=1.0, post=1.0)
    0.75
    """
    return post * (pre - w)


@rule(center=False, activation="winner", init="sample", rates=(0.1, 0.002), degree=1)
def outstar(w: float, pre: float, post: float) -> float:
    r"""An active input's weights move towards the layer's output (Grossberg, 1968).

    .. math:: \Delta w = \eta \, x \, (y - w)

    With ``fit(X, y)``, each input learns to evoke the mean target that came with it.

    >>> outstar(w=0.25, pre=1.0, post=0.0)
    -0.25
    """
    return pre * (post - w)


def _covariance_batch(
    w: Array, pre: Array, post: Array, rate: float, state: Array, ops: BatchOps, memory: float
) -> None:
    surprise = post - state
    state += surprise.mean(0) * (1 - (1 - 1 / memory) ** len(pre))
    w += rate * ops.product(surprise.T, pre)


@rule(layer=True, batch=_covariance_batch, normalize=True)
def covariance(
    w: Array, pre: Array, post: Array, rate: float, state: Array, memory: float = 100.0
) -> None:
    r"""Growth when both ends are on one side of their means, and else decay (Sejnowski, 1977).

    .. math:: \Delta w = \eta \, (y - \bar y)(x - \bar x)

    The layer centres x, and ``state`` follows :math:`\bar y` over ``memory`` steps.
    """
    for unit in range(len(w)):
        surprise = post[unit] - state[unit]
        state[unit] += surprise / memory
        for j in range(pre.size):
            w[unit, j] += rate * surprise * pre[j]


def _sanger_batch(w: Array, pre: Array, post: Array, rate: float, ops: BatchOps) -> None:
    overlaps = ops.xp.tril(ops.product(post.T, post))
    change = ops.product(post.T, pre) - ops.product(overlaps, w)
    w += rate * change / (rate * overlaps.diagonal()).clip(min=1)[:, None]


@rule(layer=True, batch=_sanger_batch)
def sanger(w: Array, pre: Array, post: Array, rate: float, state: Array) -> None:
    r"""Oja's rule on what the earlier units leave unexplained: a streaming PCA (Sanger, 1989).

    .. math:: \Delta w_i = \eta \, y_i \Big(x - \sum_{k \le i} y_k w_k\Big)
    """
    for unit in range(len(w)):
        activity, row = post[unit], w[unit]
        for j in range(pre.size):
            pre[j] -= activity * row[j]
            row[j] += rate * activity * pre[j]


def _self_scaling_sanger_batch(
    w: Array, pre: Array, u: Array, rate: float, state: Array, ops: BatchOps
) -> None:
    xp = ops.xp
    # Each unit responds to what the earlier ones leave, which is a triangular system.
    y = ops.product(u, xp.linalg.inv(xp.tril(ops.product(w, w.T))).T)
    overlaps = xp.tril(ops.product(y.T, y))
    power = overlaps.diagonal()
    state += rate * (power - len(pre) * state)
    damped = state + rate * ((pre * pre).sum() - power.cumsum(0) + power).clip(min=0)
    change = ops.product(y.T, pre) - ops.product(overlaps, w)
    w += rate * change / xp.where(damped > 0, damped, 1)[:, None]
    ops.normalise(w)


@rule(layer=True, batch=_self_scaling_sanger_batch, rates=(0.03, 5e-5), degree=0)
def self_scaling_sanger(w: Array, pre: Array, post: Array, rate: float, state: Array) -> None:
    r"""`sanger` at the automatic rate: each unit's is divided by the variance that it has found.

    One rate cannot serve axes whose variances differ a thousandfold. Here each unit also responds
    to the residual only, which has the same fixed points (Yang's PASTd, 1995).
    """
    for unit in range(len(w)):
        row, activity, size = w[unit], w.dtype.type(0), w.dtype.type(0)
        for j in range(pre.size):
            activity += row[j] * pre[j]
            size += pre[j] * pre[j]
        state[unit] += rate * (activity * activity - state[unit])
        # The second term stops a young unit, or an outlier, from taking a wild step.
        damped = state[unit] + rate * size
        step = w.dtype.type(rate * activity / damped if damped else 0)
        for j in range(pre.size):
            pre[j] -= activity * row[j]
            row[j] += step * pre[j]
        normalise_row(row)


def _bcm_batch(
    w: Array, pre: Array, post: Array, rate: float, state: Array, ops: BatchOps, memory: float
) -> None:
    before, share = ops.xp.where(state > 0, state, 1), 1 - (1 - 1 / memory) ** len(pre)
    state[:] = (before + share * ((post * post).mean(0) - before)).clip(min=1e-20)
    w += rate * ops.product((post * (post - state) / state).T, pre)


@rule(
    layer=True, batch=_bcm_batch, center=False, activation="relu", init="small", rates=(0.01, 0.001)
)
def bcm(w: Array, pre: Array, post: Array, rate: float, state: Array, memory: float = 50.0) -> None:
    r"""Growth above a sliding threshold and decay below it, which makes a unit selective.

    .. math:: \Delta w = \eta \, y \, (y - \theta) \, x / \theta

    ``state`` is :math:`\theta`, the mean of :math:`y^2` over ``memory`` steps (Bienenstock, Cooper
    and Munro, 1982). The division keeps it stable (Law and Cooper, 1994).
    """
    for unit in range(len(w)):
        activity, threshold = post[unit], state[unit] or 1.0
        state[unit] = threshold = max(threshold + (activity**2 - threshold) / memory, 1e-20)
        step = w.dtype.type(rate * activity * (activity - threshold) / threshold)
        if step:
            for j in range(pre.size):
                w[unit, j] += step * pre[j]


def _krotov_batch(
    w: Array,
    pre: Array,
    post: Array,
    rate: float,
    ops: BatchOps,
    rank: float,
    repulsion: float,
    power: float,
) -> None:
    xp, best = ops.xp, ops.top(post, int(min(rank, len(w))))
    g, rows = xp.zeros_like(post), xp.arange(len(post))
    if rank <= len(w):
        g[rows, best[:, -1]] = -repulsion
    g[rows, best[:, 0]] = 1
    units, hebb = ops.correlate(g, pre)
    v, decay = w[units], rate * (g * post).sum(0)[units, None]
    if power != 2:
        v = xp.copysign(abs(v) ** (1 / (power - 1)), v)
    v = v + (rate * hebb - decay * v) / abs(decay).clip(min=1)
    w[units] = v if power == 2 else v * abs(v) ** (power - 2)


@rule(layer=True, batch=_krotov_batch, center=False, init="direction", rates=(0.1, 0.002), degree=1)
def krotov(
    w: Array,
    pre: Array,
    post: Array,
    rate: float,
    state: Array,
    rank: float = 2,
    repulsion: float = 0.4,
    power: float = 2,
) -> None:
    r"""The most driven unit learns the input, and the ``rank``-th unlearns it.

    .. math:: \Delta v = \eta \, g \, (x - y v), \qquad w = \operatorname{sign}(v) \, |v|^{p - 1}

    g is 1 for the first and minus ``repulsion`` for the other. Each v converges to length 1 in the
    norm of order p, the ``power`` (Krotov and Hopfield, 2019).
    """
    for place in range(1, int(min(rank, len(w))) + 1):
        unit = np.argmax(post)
        activity, post[unit] = post[unit], -np.inf
        if place == 1 or place == rank:
            step = w.dtype.type(rate if place == 1 else -rate * repulsion)
            for j in range(pre.size):
                v = w[unit, j]
                if power != 2:
                    v = np.copysign(
                        np.sqrt(abs(v)) if power == 3 else abs(v) ** (1 / (power - 1)), v
                    )
                v += step * (pre[j] - activity * v)
                if power != 2:
                    v *= abs(v) if power == 3 else abs(v) ** (power - 2)
                w[unit, j] = v


@rule(
    batch=True, activation="triangle", init="long", batch_size=32, rates=(0.5, 0.5), rescales=True
)
def softhebb(
    w: Array,
    pre: Array,
    u: Array,
    rate: float,
    input_scale: float,
    ops: BatchOps,
    inverse_temperature: float = 1.0,
) -> None:
    r"""The winner learns the input, and its rivals unlearn it (Journé et al., 2023).

    .. math:: \Delta w = \eta \sqrt{\big| \|w\| - 1 \big|} \; y \, (x - u w) / m

    y is a softmax of the summed inputs u, negated for all but the winner, and m is the largest
    entry in the batch's sum of y (x - u w). A unit starts long, and comes to rest at length 1.
    """
    y = ops.soft_winners(u, inverse_temperature / input_scale)
    units, change = ops.correlate(y, pre)
    own = w[units]
    # The sum of y u is w times the sum of y x.
    ops.add_scaled(change, -ops.dots(change, own), own)
    if largest := ops.largest(change):
        ops.add_scaled(own, rate / largest * abs(ops.dots(own, own) ** 0.5 - 1) ** 0.5, change)
        w[units] = own


def _settle_bits(
    u: Array, state: Array, lateral: Array, input_scale: float, ops: BatchOps, steepness: float = 10
) -> Any:
    drive, y = u / input_scale**2 - state, ops.xp.zeros_like(u)
    for _ in range(_SETTLING_STEPS):
        y += _SETTLING_PACE * (0.5 + 0.5 * ops.xp.tanh(steepness / 2 * (drive + y @ lateral)) - y)
    return y.round()


@rule(
    batch=True, forward=_settle_bits, center="dense", batch_size=16, rates=(0.02, 0.002), degree=0
)
def foldiak(
    w: Array,
    pre: Array,
    post: Array,
    rate: float,
    state: Array,
    lateral: Array,
    ops: BatchOps,
    activity: float = 0.125,
    lateral_rate: float = 5.0,
    threshold_rate: float = 1.0,
) -> None:
    r"""A sparse code of bits, which anti-Hebbian lateral weights keep apart (Földiák, 1990).

    .. math:: \Delta w = \eta \, y \, (x - w), \qquad
        \Delta L_{ij} = -\eta_L (y_i y_j - p^2), \qquad \Delta t = \eta_t (y - p)

    The outputs settle to the logistic of ``steepness`` times u + L y - t, and are then rounded.
    p is the ``activity``, ``state`` has the thresholds t, and L is never positive. The two other
    rates are given as multiples of :math:`\eta`.
    """
    counts, units = post.sum(0), ops.xp.arange(len(w))
    pull = rate * counts[:, None]
    w += (rate * ops.product(post.T, pre) - pull * w) / pull.clip(min=1)
    state += rate * threshold_rate * (counts - len(pre) * activity)
    excess = ops.product(post.T, post) - len(pre) * activity**2
    lateral[:] = (lateral - rate * lateral_rate * excess).clip(max=0)
    lateral[units, units] = 0


def _settle_linearly(u: Array, lateral: Array, ops: BatchOps) -> Any:
    return ops.xp.linalg.solve(lateral, u.T).T


@rule(
    batch=True,
    forward=_settle_linearly,
    lateral="identity",
    batch_size=16,
    rates=(0.01, 2e-5),
    degree=0,
)
def similarity_matching(
    w: Array,
    pre: Array,
    post: Array,
    rate: float,
    lateral: Array,
    input_scale: float,
    ops: BatchOps,
    tau: float = 0.5,
) -> None:
    r"""Outputs whose dot products match the inputs' (Pehlevan, Sengupta and Chklovskii, 2018).

    .. math:: y = M^{-1} W x, \qquad \Delta W = 2 \eta \, (y x^T - W), \qquad
        \Delta M = \frac{\eta}{\tau} (y y^T - M)

    M has the lateral weights. The rows of :math:`M^{-1} W` converge to an orthonormal basis of the
    principal subspace.
    """
    # A longer step would leave M without an inverse, as would data of too low a rank.
    share, units = min(rate * len(pre), tau / 2, 0.25), ops.xp.arange(len(w))
    y = post / (len(pre) * input_scale**2)
    w += 2 * share * (ops.product(y.T, pre) - w)
    lateral += share / tau * (ops.product(y.T, post) - lateral)
    lateral[units, units] += share * 8 * ops.xp.finfo(w.dtype).eps * (1 + lateral.max())


BUILT_IN: dict[str, RuleFunction] = {
    function.__name__: function
    for function in (
        *(hebb, covariance, anti_hebb, oja, sanger, bcm, instar, outstar, krotov),
        *(softhebb, foldiak, similarity_matching),
    )
}
