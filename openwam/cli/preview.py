"""`openwam preview`."""

from pathlib import Path
from typing import Annotated

import typer

from openwam.cli.arguments import Config, Modules, Overrides, read_settings, separated
from openwam.errors import ConfigError


def preview(
    config: Config,
    overrides: Overrides = None,
    modules: Modules = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The page. The PNG goes beside it.")
    ] = Path("preview.html"),
    samples: Annotated[int, typer.Option(min=1, max=256, help="How many to show.")] = 8,
    episodes: Annotated[
        list[str] | None,
        typer.Option(
            "--episode",
            metavar="NUMBER",
            help="Show only its samples. Repeat it, or separate numbers with commas.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Another one shows other samples.")] = 0,
) -> None:
    """Show what the model will see, as one HTML page and a PNG contact sheet.

    It shows the training split; add split=val for the other.
    """
    settings, page = read_settings(config, overrides, modules), output.expanduser()
    try:
        numbers = list(map(int, separated(episodes) or ()))
    except ValueError:
        raise ConfigError(f"--episode takes numbers, such as 3 or 3,7, not {episodes}.") from None

    from openwam.preview.writing import write_preview

    sheet = write_preview(settings, Path(config).stem, page, samples, numbers, seed)
    print(f"Page           {page}\nContact sheet  {sheet}")
