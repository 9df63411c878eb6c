"""Lets a restricted machine's chains move between modes."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from hebbkit._engine.arrays import Array
from hebbkit._ops import gibbs
from hebbkit._ops.logistic_units import softplus_sums
from hebbkit._ops.visible_units import VisibleLayer

_MOST_JUMPS = 32
#: The rows that jumps aim at.
N_AIMS = 32


def offer_jumps(
    workspace: gibbs.CDWorkspace, layer: VisibleLayer, v_pos: Array, rng: np.random.Generator
) -> None:
    """Let one group of the coldest chains jump towards the data."""
    first = int(rng.integers(-(-workspace.n_chains // _MOST_JUMPS))) * _MOST_JUMPS
    chains = slice(first, min(first + _MOST_JUMPS, workspace.n_chains))

    def log_masses(states: Array) -> Array:
        fields, biases = workspace.visible_fields(states)
        # The visible biases only add a constant, which a ratio cancels.
        return np.asarray(layer.log_sums(fields, np.zeros(fields.shape[1])) + biases)

    with np.errstate(all="ignore"):  # Divergence is reported after the steps.
        row_fields = workspace.hidden_fields(v_pos[:N_AIMS])
        jumped = metropolis_jumps(workspace.get_chains(chains), row_fields, log_masses, rng)
    workspace.set_chains(chains, jumped)


def metropolis_jumps(
    hidden: Array,
    row_fields: Array,
    log_masses: Callable[[Array], Array],
    rng: np.random.Generator,
    n_offers: int = 1,
) -> Array:
    """Offer each chain hidden states, each drawn given one of some visible rows.

    Gibbs sweeps cannot cross between sharp modes, whose masses would then be wrong. This
    Metropolis-Hastings move can, and it leaves the machine's distribution as it is.
    """
    count, chances, log_totals = len(hidden), expit(row_fields), softplus_sums(row_fields)

    def log_ratios(states: Array) -> Array:
        log_given_row = states @ row_fields.T - log_totals
        top = log_given_row.max(axis=1)
        log_proposal = top + np.log(np.exp(log_given_row - top[:, None]).sum(axis=1))
        return np.asarray(log_masses(states) - log_proposal)

    held = log_ratios(hidden)
    for _ in range(n_offers):
        proposals = rng.random(hidden.shape) < chances[rng.integers(len(chances), size=count)]
        offered = log_ratios(proposals.astype(hidden.dtype))
        is_accepted = offered - held > -rng.standard_exponential(count)
        hidden = np.where(is_accepted[:, None], proposals, hidden)
        held = np.where(is_accepted, offered, held)
    return hidden
