"""The annealer as a dimod sampler. It needs the ``dimod`` extra."""

from typing import Any

import dimod
import numpy as np
import scipy.sparse

from hebbkit.optimize.solvers import Options, solve_ising

# dimod's samplers spell these differently.
_SPELLINGS = {"num_reads": "n_reads", "num_sweeps": "n_sweeps", "seed": "random_state"}


class AnnealingSampler(dimod.Sampler):  # type: ignore[misc]
    """Samples binary quadratic models with `solve_ising`, whose options it takes.

    ``num_reads``, ``num_sweeps`` and ``seed`` stand for ``n_reads``, ``n_sweeps`` and
    ``random_state``.

    >>> AnnealingSampler().sample_qubo({("a", "a"): -1, ("a", "b"): -2}, num_reads=4).first.energy
    np.float64(-3.0)
    """

    @property
    def parameters(self) -> dict[str, list[str]]:
        """The keywords that `sample` takes."""
        return {name: [] for name in (*_SPELLINGS, *Options.__annotations__)}

    @property
    def properties(self) -> dict[str, Any]:
        """There are none."""
        return {}

    def sample(self, bqm: Any, **options: Any) -> Any:
        """Return a ``SampleSet`` with one low-energy sample for each read."""
        options = {
            _SPELLINGS.get(key, key): value
            for key, value in self.remove_unknown_kwargs(**options).items()
        }
        variables = list(bqm.variables)
        if not variables:
            return dimod.SampleSet.from_samples_bqm([], bqm)
        h, (rows, columns, values), _ = bqm.change_vartype("SPIN", False).to_numpy_vectors(
            variables
        )
        J = scipy.sparse.coo_array((np.asarray(values, float), (rows, columns)), (len(h), len(h)))
        states = solve_ising(h, J, **options).states.astype(np.int8)
        states = states if bqm.vartype is dimod.SPIN else (states + 1) // 2
        return dimod.SampleSet.from_samples_bqm((states, variables), bqm)
