"""The arguments and options that converters share, and their closing message."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from openwam.convert.lerobot_writer import Report

_PANEL = "Encoding"

Source = Annotated[Path, typer.Argument(metavar="SRC", help="The recordings. They are only read.")]
Target = Annotated[
    Path, typer.Argument(metavar="DST", help="A new folder, or an unfinished one to resume.")
]
Format = Annotated[
    Literal["v3.0", "v2.1"],
    typer.Option("--format", case_sensitive=False, help="The LeRobot version to write."),
]
SkipBad = Annotated[
    bool, typer.Option("--skip-bad", help="Finish without the episodes that cannot be converted.")
]
Cameras = Annotated[
    list[str] | None,
    typer.Option("--camera", help="A camera to keep. Repeat it, or separate names with commas."),
]
Codec = Annotated[
    Literal["h264", "hevc", "av1"],
    typer.Option(case_sensitive=False, help="Of the videos to encode.", rich_help_panel=_PANEL),
]
Crf = Annotated[
    int | None,
    typer.Option(
        help="Lower is better and larger. By default 18, or 30 (av1).",
        rich_help_panel=_PANEL,
    ),
]
Gop = Annotated[
    int, typer.Option(help="Frames from one keyframe to the next.", rich_help_panel=_PANEL)
]
Preset = Annotated[
    str | None,
    typer.Option(
        help="The encoder's speed. By default veryfast (h264), ultrafast (hevc) or 12 (av1).",
        rich_help_panel=_PANEL,
    ),
]
Height = Annotated[
    int | None, typer.Option(help="Shrink taller frames to this height.", rich_help_panel=_PANEL)
]


def conclude(target: Path, report: "Report") -> None:
    """The exit status is 3 if the dataset was finished without some episodes."""
    for name, cause in report.skipped.items():
        typer.echo(f"Skipped {name}: {cause}", err=True)
    resumed = f" ({report.resumed} converted by an earlier run)" if report.resumed else ""
    print(f"Wrote {report.episodes} episodes{resumed}, {report.rows} rows, to {target}")
    if report.skipped:
        raise typer.Exit(3)
