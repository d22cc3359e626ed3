"""`openwam convert omnisharing`."""

from typing import Annotated, Literal

import typer

from openwam.cli.arguments import FollowLinks, separated
from openwam.cli.convert_options import (
    Cameras,
    Codec,
    Crf,
    Format,
    Height,
    Preset,
    SkipBad,
    Source,
    Target,
    conclude,
)
from openwam.cli.work_options import ExecutorName, RayAddress, Workers
from openwam.errors import ConfigError
from openwam.executors import open_executor
from openwam.extras import import_extra

_PANEL = "Encoding"


def omnisharing(
    source: Source,
    target: Target,
    hand_model: Annotated[
        Literal["glove", "mano", "dh13", "dh5"] | None,
        typer.Option(case_sensitive=False, help="Which files, where SRC has several kinds."),
    ] = None,
    cameras: Cameras = None,
    tactile: Annotated[bool, typer.Option(help="Keep the tactile pads.")] = True,
    objects: Annotated[bool, typer.Option(help="Keep the object poses.")] = True,
    prompt: Annotated[str | None, typer.Option(help="In place of each file's own text.")] = None,
    fps: Annotated[float, typer.Option(help="The rate of the rows.")] = 30,
    max_camera_gap_ms: Annotated[
        float, typer.Option(help="How far in time a row may be from the nearest frame.")
    ] = 100,
    version: Format = "v3.0",
    follow_links: FollowLinks = False,
    skip_bad: SkipBad = False,
    copy: Annotated[
        bool | None,
        typer.Option(
            "--copy/--no-copy",
            help="Copy packets where they line up with the rows. It is on unless you give another "
            "codec, --crf, --gop or --preset.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    codec: Codec = "hevc",
    crf: Crf = None,
    gop: Annotated[
        int | None,
        typer.Option(
            help="Frames from one keyframe to the next. By default 2.", rich_help_panel=_PANEL
        ),
    ] = None,
    preset: Preset = None,
    height: Height = None,
    executor: ExecutorName = None,
    workers: Workers = None,
    ray_address: RayAddress = None,
) -> None:
    """OmniSharing's DF-2R or DF-2 files to DF-3, a LeRobot dataset."""
    import_extra("h5py", "hdf5")  # Or each episode would fail for it in turn.
    from openwam.convert.encoding import Encoding
    from openwam.convert.episode import Output
    from openwam.convert.omnisharing import Choices, convert_omnisharing

    if copy and codec != "hevc":
        raise ConfigError(f"Copied packets are hevc, so --copy cannot go with --codec {codec}.")
    if copy is None:
        copy = (codec, crf, gop, preset) == ("hevc", None, None, None)
    encoding = Encoding(codec, crf, Encoding.gop if gop is None else gop, preset, height)
    choices = Choices(
        hand_model=hand_model,
        cameras=separated(cameras),
        tactile=tactile,
        objects=objects,
        task=prompt,
        copy=copy,
        max_gap_ms=max_camera_gap_ms,
        follow_links=follow_links,
    )
    with open_executor(executor, workers, ray_address) as pool:
        output = Output(fps, version, encoding)
        report = convert_omnisharing(source, target, output, choices, pool, skip_bad)
    conclude(target, report)
