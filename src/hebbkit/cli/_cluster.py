"""Hands work to the user's own Dask cluster. Nothing connects without ``--scheduler``."""

import collections
import contextlib
import copy
import importlib.util
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from distributed import Client

    from hebbkit._core.model import Model

Answer = TypeVar("Answer")
Tag = TypeVar("Tag")

_SECONDS_TO_WAIT = 10


@contextlib.contextmanager
def connected(address: str | None) -> Iterator["Client | None"]:
    """Yield the active client of the scheduler at ``address``, or None if there is no address."""
    if address is None:
        yield None
        return
    if not address.strip():
        raise ValueError("--scheduler takes an address, as tcp://HOST:PORT.")
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ValueError('--scheduler needs Dask: pip install "hebbkit[dask]".') from None
    try:
        client = Client(address, timeout=_SECONDS_TO_WAIT)  # type: ignore[no-untyped-call]
    except OSError:
        raise ValueError(f"No Dask scheduler answers at {address}.") from None
    except (ValueError, TypeError, AssertionError):
        raise ValueError(f"--scheduler takes tcp://HOST:PORT, not {address!r}.") from None
    with client:
        try:
            client.wait_for_workers(1, _SECONDS_TO_WAIT)
        except TimeoutError:
            raise ValueError(f"The scheduler at {address} has no workers.") from None
        # A lambda travels by value, so a worker without hebbkit can run it.
        if not all(client.run(lambda: bool(importlib.util.find_spec("hebbkit"))).values()):
            raise ValueError(f"Some workers at {address} lack hebbkit. Install it on each.")
        try:
            yield client
        except (KilledWorker, CancelledError) as error:
            raise ValueError(f"The cluster at {address} lost the work. {error}") from None


def in_order(
    client: "Client | None",
    function: Callable[["Model[Any]", Any], Answer],
    model: "Model[Any]",
    work: Iterable[tuple[Any, Tag]],
) -> Iterator[tuple[Answer, Tag]]:
    """For each pair of rows and a tag, yield ``function(model, rows)`` and the tag.

    With a client, enough calls are under way to keep its workers busy. The model and the rows are
    parts of tasks, so the scheduler can give them to another worker if one is lost.
    """
    if client is None:
        yield from ((function(model, rows), tag) for rows, tag in work)
        return
    most = 2 * sum(client.nthreads().values())  # type: ignore[no-untyped-call]
    waiting = collections.deque[tuple[Any, Tag]]()

    def submit(*call: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return client.submit(*call, pure=False)

    sent = submit(copy.copy, model)
    for rows, tag in work:
        waiting.append((submit(function, sent, rows), tag))
        if len(waiting) > most:
            future, first = waiting.popleft()
            yield future.result(), first
    yield from ((future.result(), tag) for future, tag in waiting)
