"""The ``hebbkit`` command. Commands import what they need, so that ``--help`` stays quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def _overview() -> None:
    """The classical neural learning rules and associative memories."""


@app.command()
def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="Folder for the pictures.")] = Path(
        "hebbkit-demo"
    ),
) -> None:
    """Run each family of models on bundled data, print the results and draw them."""
    from hebbkit.cli.demo import run

    run(output)


def main() -> None:
    """Run the command line. A user's mistake is one line and exit status 2."""
    try:
        app()
    except (ValueError, OSError) as error:
        typer.echo(f"hebbkit: {error}", err=True)
        sys.exit(2)
