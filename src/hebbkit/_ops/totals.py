"""Running sums over a pass."""

import numpy as np


class Totals:
    """Sums by name. Kernels add to ``values`` step by step, so slicing cannot change their bits."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names, self.values = names, np.zeros(len(names))

    def __getitem__(self, name: str) -> float:
        return self.values[self._names.index(name)]

    def add(self, **amounts: float) -> None:
        """Add to some of the sums."""
        for name, amount in amounts.items():
            self.values[self._names.index(name)] += amount
