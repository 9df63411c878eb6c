"""How much memory this process may still take."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# The files of the limit and of the use, and the statistic of what the kernel can drop.
_VERSION_2 = "memory.max", "memory.current", "inactive_file"
_VERSION_1 = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"


def available_memory() -> int:
    """Return the bytes left by the machine, by any container, and by ``ulimit``."""
    return max(0, min([psutil.virtual_memory().available, *_in_cgroups(), *_under_ulimit()]))


def _in_cgroups() -> Iterator[int]:
    if not _MEMBERSHIP.exists():
        return
    for line in _MEMBERSHIP.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        limit, use, droppable = _VERSION_1 if controllers else _VERSION_2
        group = Path(path.lstrip("/"))
        for folder in (_CGROUPS / controllers / each for each in (group, *group.parents)):
            # A group without a limit has no such file, or has the word "max" in it.
            with contextlib.suppress(OSError, ValueError):
                left = int((folder / limit).read_text()) - int((folder / use).read_text())
                statistics = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield left + int(statistics.get(droppable, 0))


def _under_ulimit() -> Iterator[int]:
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            yield limit - process.memory_info().vms
