"""The `openwam` command. Each subcommand imports what it needs only when it runs."""

import atexit
import gc
import sys
import warnings
from typing import Annotated

import typer

from openwam.cli.arguments import error_line
from openwam.cli.convert import convert
from openwam.cli.demo import demo
from openwam.cli.doctor import doctor
from openwam.cli.pack import pack
from openwam.cli.prepare import prepare
from openwam.cli.preview import preview
from openwam.cli.serve import serve
from openwam.cli.stats import stats
from openwam.cli.text_cache import text_cache
from openwam.errors import DatasetError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"openwam {version('openwam-data')}")
        raise typer.Exit


@app.callback()
def _openwam(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Training data for robot world-action models. Start with `openwam demo`."""


app.command()(demo)
app.command()(doctor)
app.command()(stats)
app.command()(text_cache)
app.command()(prepare)
app.command()(preview)
app.command()(serve)
app.add_typer(convert, name="convert")
app.add_typer(pack, name="pack")


def main() -> None:
    atexit.register(gc.freeze)  # Collecting torch's objects on the way out takes half a second.
    warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
    try:
        sys.exit(app(prog_name="openwam", standalone_mode=False) or 0)
    except typer.TyperException as error:
        if message := " ".join(error.format_message().split()):  # None after a bare group's help.
            command = getattr(getattr(error, "ctx", None), "command_path", "openwam")
            print(f"Error: {message} (see `{command} --help`)", file=sys.stderr)
        sys.exit(error.exit_code)
    except (DatasetError, OSError) as error:
        sys.exit(error_line(error))
