"""The `openwam` command. Each subcommand imports what it needs only when it runs."""

import sys
import warnings

import typer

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
    help="Training data for robot world-action models.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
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
    warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
    try:
        app()
    except (DatasetError, OSError) as error:
        sys.exit(f"Error: {error}")
