"""The path that a cue takes through a memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._engine.arrays import Array, require_memory
from hebbkit._engine.blas import serial_blas
from hebbkit._ops.recall import CONVERGED, CYCLED, MOVING
from hebbkit._schema import params
from hebbkit.memory._base import Memory
from hebbkit.memory.bam import BAM
from hebbkit.memory.hopfield import Asynchronous


@dataclass(frozen=True)
class RecallTrace:
    """One entry for the cue, and one after each step. ``trace["energy"]`` is ``trace.energy``."""

    #: What `recall` would answer at that point.
    states: Array
    energy: Array
    #: The step that each entry belongs to; 0 for the cue.
    steps: Array
    converged: bool
    cycled: bool

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, name: str) -> Array:
        return {"states": self.states, "energy": self.energy, "steps": self.steps}[name]

    def animate(self, path: Any = None, **options: Any) -> Any:
        """Make a GIF of the recall, and write it to ``path`` if that is given.

        Returns
        -------
        What `hebbkit.plot.animate` returns.
        """
        from hebbkit.plot.animation import animate

        return animate(self, path, **options)

    def __str__(self) -> str:
        states = self.states.reshape(len(self), -1)
        changes = [0, *(states[1:] != states[:-1]).sum(axis=1)]
        rows = zip(self.steps, changes, self.energy, strict=True)
        ending = "converged" if self.converged else "cycled" if self.cycled else "out of steps"
        lines = ("{:4d}  {:7d}  {:12.6g}".format(*row) for row in rows)
        return "\n".join(["step  changed        energy", *lines, ending])


def trace_recall(
    memory: Memory[Any], cue: ArrayLike, *, flips: bool = False, **options: Any
) -> RecallTrace:
    """Recall one cue with the code that `recall` runs, and keep the state after each step.

    Parameters
    ----------
    memory : a fitted memory
    cue : array of shape (features,)
    flips : bool
        For an asynchronous `Hopfield`, keep an entry for each single unit that changes.
    **options
        What the memory's `recall` takes, such as ``clamp=True``; ``reverse=True`` for a `BAM`.

    Returns
    -------
    RecallTrace

    Examples
    --------
    >>> from hebbkit import Hopfield
    >>> memory = Hopfield("hebb").fit([[1, 1, -1, -1]])
    >>> print(trace_recall(memory, [1, 1, -1, 1]))
    step  changed        energy
       0        0             0
       1        1          -1.5
       2        0          -1.5
    converged
    """
    params.instance("a hebbkit memory", Memory).check("memory", memory)
    if options.get("reverse") and isinstance(memory, BAM):
        cues, _ = memory._read_target_cues(cue)
    else:
        cues, _ = memory._read_cues(cue)
    if len(cues.values) != 1:
        raise ValueError(f"trace_recall follows one cue, but {len(cues.values)} were given.")
    entries: list[tuple[Any, float, int]] = []

    def record(step: int) -> None:
        output = run.output()
        require_memory(2 * len(entries) * output.nbytes, "This trace", "Lower max_steps.")
        entries.append(
            (output[0].copy() if output.ndim > 1 else output[0], run.energy()[0] + 0, step)
        )

    with serial_blas:
        run = memory._start_recall(cues, **options)
        if flips and not isinstance(run, Asynchronous):
            raise ValueError("flips=True needs a Hopfield network with update='async'.")
        record(0)
        for step in range(run.max_steps):
            if flips and isinstance(run, Asynchronous):
                only_row, n_before = np.zeros(1, np.int64), len(entries)
                for unit in run.order(step)[:, None]:
                    if run.visit(only_row, step, unit)[0]:
                        record(step + 1)
                run.outcomes[:] = run.outcome(np.array([len(entries) > n_before]))
            else:
                run.advance(step, step + 1)
                record(step + 1)
            if run.outcomes[0] != MOVING:
                break
    states, energy, steps = map(np.array, zip(*entries, strict=True))
    outcome = int(run.outcomes[0])
    return RecallTrace(states, energy, steps, outcome == CONVERGED, outcome == CYCLED)
