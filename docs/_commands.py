"""A MkDocs hook that fills the command reference with the commands' own help."""

from typer.main import get_command
from typer.testing import CliRunner

from hebbkit.cli import app

_PLACE = "<!-- The help of each command. -->"


def on_page_markdown(markdown, **_):
    if _PLACE not in markdown:
        return markdown
    commands = [[], *([name] for name in get_command(app).commands)]
    return markdown.replace(_PLACE, "\n".join(map(_section, commands)))


def _section(command):
    shown = CliRunner().invoke(
        app, [*command, "--help"], prog_name="hebbkit", terminal_width=88, catch_exceptions=False
    )
    return f"## {' '.join(command) or 'hebbkit'}\n\n```text\n{shown.output}```\n"
