"""The options of every command that spreads its work."""

from typing import Annotated, Literal

import typer

_PANEL = "Where the work runs"

ExecutorName = Annotated[
    Literal["local", "ray"] | None,
    typer.Option(
        "--executor",
        case_sensitive=False,
        help="By default local processes, or Ray with --ray-address.",
        rich_help_panel=_PANEL,
    ),
]
Workers = Annotated[
    int | None,
    typer.Option(
        min=0,
        help="By default, one for each core. 0 works in this process.",
        rich_help_panel=_PANEL,
    ),
]
RayAddress = Annotated[
    str | None, typer.Option(help="A running cluster's HOST:PORT, or auto.", rich_help_panel=_PANEL)
]
