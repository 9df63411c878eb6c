"""How a command ends: mistakes, warnings, signals and closed pipes."""

import os
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any

from hebbkit.cli._console import say
from hebbkit.io.atomic import remove_drafts

MISTAKE, INTERRUPTED, PIPE_CLOSED = 2, 130, 1
_SECONDS_TO_CLEAN_UP = 0.6
_ENDING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
# A shell reports this plus the signal's number.
_SIGNALLED = 128


def one_line_endings(command: Callable[[], int | None]) -> int:
    """Run a command and return its status. A mistake or a warning is one line, not a traceback."""
    said: set[str] = set()

    def warn(message: Any, *_: Any, **__: Any) -> None:
        if (line := " ".join(str(message).split())) not in said:
            said.add(line)
            say(f"hebbkit: warning: {line}")

    try:
        with warnings.catch_warnings():
            warnings.showwarning = warn
            status = command()
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except Exception as error:
        if (line := _explain(error)) is None:
            raise
        say("hebbkit: " + " ".join(part.strip() for part in line.split("\n")))
        return MISTAKE
    return status or 0


def _explain(error: Exception) -> str | None:
    """Word a user's mistake. Any other error is a fault of ours, and keeps its traceback."""
    # The class of usage errors differs between versions of Typer.
    if hasattr(error, "format_message"):
        context = getattr(error, "ctx", None)
        hint = f" See '{context.command_path} --help'." if context else ""
        return error.format_message() + hint
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return f"There is not enough memory. {error}"
    return str(error) if isinstance(error, ValueError | OSError) else None


def prompt_interrupts() -> None:
    """End the process soon after Ctrl-C, a kill or a hang-up, and leave no unfinished file.

    That holds even in a compiler or a library that does not look for signals.
    """
    known = (getattr(signal, name) for name in _ENDING_SIGNALS if hasattr(signal, name))
    endings = [number for number in known if signal.getsignal(number) is not signal.SIG_IGN]
    listener, alarm = socket.socketpair()
    alarm.setblocking(False)
    signal.set_wakeup_fd(alarm.detach())

    def watch() -> None:
        while (number := ord(listener.recv(1))) not in endings:
            pass
        time.sleep(_SECONDS_TO_CLEAN_UP)
        remove_drafts()
        os._exit(_SIGNALLED + number)

    def interrupt(number: int, _: Any) -> None:
        if number == signal.SIGINT and sys.stderr.isatty():
            os.write(2, b"\n")
        # An import or a callback that is cut short reports it in many ways, all of them noise.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(_SIGNALLED + number)

    for number in endings:
        signal.signal(number, interrupt)
    threading.Thread(target=watch, daemon=True).start()
