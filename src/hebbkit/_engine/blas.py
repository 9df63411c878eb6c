"""Holds BLAS to one thread while hebbkit uses its own, and leaves it as it was found."""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

# From threadpoolctl 3.8, the first thread to set OpenBLAS's limit owns it, and calls from the
# others do nothing. Ours may be set by one thread and restored by another.
_release: Callable[..., None] = getattr(
    OpenBLASController, "clear_controlling_thread", lambda force: None
)


@functools.cache
def _libraries(*, per_thread: bool) -> list[Any]:
    """Return the libraries whose limit holds for the calling thread, or for the whole process."""

    def is_per_thread(blas: Any) -> bool:
        is_openmp = blas.internal_api == "openblas" and blas.threading_layer == "openmp"
        return is_openmp or blas.internal_api == "mkl"

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    return [blas for blas in found if is_per_thread(blas) == per_thread]


def _set_threads(counts: list[tuple[Any, int]]) -> None:
    _release(force=True)
    for blas, count in counts:
        blas.set_num_threads(count)
    _release(force=True)


class _Hold:
    """Limits some libraries from the first `enter` to the last `leave`."""

    def __init__(self, libraries: list[Any]) -> None:
        self._limits, self._depth = [(blas, 1) for blas in libraries], 0
        self._before = self._limits

    def enter(self) -> None:
        if not self._depth:
            self._before = [(blas, blas.get_num_threads()) for blas, _ in self._limits]
            if self._before != self._limits:
                _set_threads(self._limits)
        self._depth += 1

    def leave(self) -> None:
        self._depth -= 1
        if not self._depth and self._before != self._limits:
            _set_threads(self._before)


class _ThreadHold(_Hold, threading.local):
    """A hold of which each thread has its own."""


class _SerialBlas:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._of_process: Any = None
        self._of_thread: _ThreadHold | None = None

    def __enter__(self) -> None:
        with self._lock:
            if self._of_process is None:
                self._of_process = _Hold(_libraries(per_thread=False))
                if libraries := _libraries(per_thread=True):
                    self._of_thread = _ThreadHold(libraries)
            self._of_process.enter()
        if self._of_thread:
            self._of_thread.enter()

    def __exit__(self, *_: object) -> None:
        if self._of_thread:
            self._of_thread.leave()
        with self._lock:
            self._of_process.leave()

    def renew_lock(self) -> None:
        self._lock = threading.Lock()


serial_blas = _SerialBlas()

if hasattr(os, "register_at_fork"):
    # A forked child has the lock, but not the thread that may hold it.
    os.register_at_fork(after_in_child=serial_blas.renew_lock)
