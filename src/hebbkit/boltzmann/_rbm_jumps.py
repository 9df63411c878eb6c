"""Lets a restricted machine's persistent chains move between modes."""

import numpy as np
from scipy.special import expit

from hebbkit._engine.arrays import Array
from hebbkit._ops import gibbs
from hebbkit._ops.gibbs_kernels import RBMParameters
from hebbkit._ops.logistic_units import softplus_sums

_MOST_JUMPS = 32


def offer_jumps(workspace: gibbs.CDWorkspace, v_pos: Array, rng: np.random.Generator) -> None:
    """Let one group of the coldest chains jump towards the data."""
    chains, rows = workspace.chains[0], v_pos[:_MOST_JUMPS] / workspace.buffers.noise
    first = rng.integers(-(-len(chains) // _MOST_JUMPS)) * _MOST_JUMPS
    with np.errstate(all="ignore"):  # Divergence is reported after the steps.
        _metropolis_jump(workspace.rbm, chains[first : first + _MOST_JUMPS], rows, rng)


def _metropolis_jump(
    rbm: RBMParameters, hidden: Array, rows: Array, rng: np.random.Generator
) -> None:
    """Offer each chain, in place, a hidden state drawn given one of these visible rows.

    Gibbs sweeps cannot cross between sharp modes, whose masses would then go unlearned. This
    Metropolis-Hastings move can, and it leaves the machine's distribution as it is.
    """
    count, row_fields = len(hidden), (rows @ rbm.weights + rbm.hidden_bias).astype(np.float64)
    proposals = rng.random(hidden.shape) < expit(row_fields[rng.integers(len(rows), size=count)])
    states = np.concatenate([hidden, proposals])
    fields = (states @ rbm.weights.T + rbm.visible_bias).astype(np.float64)
    log_sums = (fields**2).sum(axis=1) / 2 if rbm.is_gaussian else softplus_sums(fields)
    log_given_row = states @ row_fields.T - softplus_sums(row_fields)
    top = log_given_row.max(axis=1)
    log_proposal = top + np.log(np.exp(log_given_row - top[:, None]).sum(axis=1))
    log_ratios = log_sums + states @ rbm.hidden_bias - log_proposal
    is_accepted = log_ratios[count:] - log_ratios[:count] > -rng.standard_exponential(count)
    hidden[is_accepted] = proposals[is_accepted]
