"""The ``hebbkit`` command. Commands import what they need, so that ``--help`` stays quick."""

import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from hebbkit import __version__
from hebbkit.cli import (
    compare,
    describe,
    fit,
    impute,
    predict,
    recall,
    replay,
    report,
    sample,
    segments,
    solve,
    trace,
)
from hebbkit.cli._process import one_line_endings, prompt_interrupts

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"hebbkit {__version__}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """The classical neural learning rules and associative memories.

    Results go to standard output, messages to standard error, and progress bars only to a terminal.
    --json prints one JSON value, with null for a number that is not finite. Output paths are
    checked before the work starts. A file appears whole or not at all, and never replaces an input,
    even through a link.

    The exit status is 0 for success, 2 for a mistake in the command or its input, which one line
    explains, and 130 after Ctrl-C. It is 1 if standard output was closed early, or after a fault in
    hebbkit, which prints a traceback.
    """


def _demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="Folder for the results.")] = Path(
        "hebbkit-demo"
    ),
) -> None:
    """Run each family on bundled data, and draw the results."""
    from hebbkit.cli.demo import run as run_demo

    run_demo(output)


for _command in (
    fit.fit,
    predict.predict,
    impute.impute,
    segments.profile,
    segments.recluster,
    recall.recall,
    replay.replay,
    compare.compare,
    trace.trace,
    solve.solve,
    report.report,
    describe.inspect,
    describe.models,
    sample.sample,
):
    app.command()(_command)
app.command("demo")(_demo)


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    return one_line_endings(
        lambda: app(list(arguments) or ["--help"], prog_name="hebbkit", standalone_mode=False)
    )


def main() -> None:
    """Run the command line of this process."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    prompt_interrupts()
    sys.exit(run(sys.argv[1:]))
