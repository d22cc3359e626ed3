"""`openwam convert`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from openwam.cli.arguments import FollowLinks, separated
from openwam.cli.convert_omnisharing import omnisharing
from openwam.cli.convert_options import (
    Cameras,
    Codec,
    Crf,
    Format,
    Gop,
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

convert = typer.Typer(
    help="Write a LeRobot dataset from another format. Run a command again to resume it.",
    no_args_is_help=True,
)

Tasks = Annotated[
    list[str] | None,
    typer.Option("--task", help="A task folder. Repeat it, or separate names with commas."),
]
Embodiment = Annotated[str | None, typer.Option(help="The robot, as the folders name it.")]
Fps = Annotated[
    float | None, typer.Option(help="The files do not say. By default, the benchmark's usual rate.")
]


@convert.command()
def lerobot(
    source: Source,
    target: Target,
    cameras: Cameras = None,
    follow_links: FollowLinks = False,
    skip_bad: SkipBad = False,
    executor: ExecutorName = None,
    workers: Workers = None,
    ray_address: RayAddress = None,
) -> None:
    """LeRobot v2.1 or v2.0 to v3.0. No video is encoded again."""
    from openwam.convert.from_lerobot import LeRobotEpisodes

    _check_apart(source, target)
    episodes = LeRobotEpisodes(source, separated(cameras), follow_links)
    if episodes.root.info.is_v3:
        raise ConfigError(f"{source} is LeRobot v3.0 already.")
    _run(target, episodes, episodes.output(), skip_bad, executor, workers, ray_address)


@convert.command()
def vlabench(
    source: Source,
    target: Target,
    follow_links: FollowLinks = False,
    skip_bad: SkipBad = False,
    executor: ExecutorName = None,
    workers: Workers = None,
    ray_address: RayAddress = None,
) -> None:
    """VLABench's own release to canonical LeRobot v3.0. No video is encoded again."""
    from openwam.convert.from_vlabench import VLABenchEpisodes

    _check_apart(source, target)
    episodes = VLABenchEpisodes(source, follow_links)
    _run(target, episodes, episodes.output(), skip_bad, executor, workers, ray_address)


def two_arms(
    context: typer.Context,
    source: Source,
    target: Target,
    tasks: Tasks = None,
    embodiment: Embodiment = None,
    variant: Annotated[
        str | None,
        typer.Option(help="RoboTwin: clean_50, randomized_500 or both. RoboDojo: sim or real."),
    ] = None,
    action_mode: Annotated[
        Literal["eef", "joint"], typer.Option(case_sensitive=False, help="joint: RoboTwin only.")
    ] = "eef",
    cameras: Cameras = None,
    fps: Fps = None,
    version: Format = "v3.0",
    follow_links: FollowLinks = False,
    skip_bad: SkipBad = False,
    codec: Codec = "h264",
    crf: Crf = None,
    gop: Gop = 2,
    preset: Preset = None,
    height: Height = None,
    executor: ExecutorName = None,
    workers: Workers = None,
    ray_address: RayAddress = None,
) -> None:
    for module in ("h5py", "simplejpeg"):  # Or each episode would fail for it in turn.
        import_extra(module, "hdf5")
    from openwam.convert.encoding import Encoding
    from openwam.convert.episode import Output
    from openwam.convert.from_two_arms import TwoArmEpisodes
    from openwam.dataloader.robodojo import RoboDojoDataset
    from openwam.dataloader.robotwin import RoboTwinDataset

    reader = RoboTwinDataset if context.info_name == "robotwin" else RoboDojoDataset
    if action_mode == "joint" and reader is RoboDojoDataset:
        raise ConfigError("RoboDojo is converted as end-effector poses. Remove --action-mode.")
    settings = {
        "tasks": separated(tasks),
        "embodiment": embodiment,
        "variant": variant,
        "action_mode": action_mode,
        "follow_links": follow_links,
    }
    episodes = TwoArmEpisodes(reader, source, settings, separated(cameras))
    encoding = Encoding(codec, crf, gop, preset, height)
    output = Output(reader.FPS if fps is None else fps, version, encoding, options=episodes.options)
    _run(target, episodes, output, skip_bad, executor, workers, ray_address)


convert.command()(omnisharing)
convert.command("robotwin", help="RoboTwin 2.0's HDF5 folders to LeRobot.")(two_arms)
convert.command("robodojo", help="RoboDojo's HDF5 folders to LeRobot.")(two_arms)


def _check_apart(source: Path, target: Path) -> None:
    """A dataset inside another would be taken for a part of it."""
    if source.expanduser().resolve() in target.expanduser().resolve().parents:
        raise ConfigError(f"{target} is inside the dataset {source}. Choose a folder beside it.")


def _run(target: Path, episodes: Any, output: Any, skip_bad: bool, *where: Any) -> None:
    from openwam.convert import lerobot_writer

    recordings = episodes.recordings()
    with open_executor(*where) as executor:
        report = lerobot_writer.convert(
            target, recordings, episodes.read, output, executor, skip_bad
        )
    conclude(target, report)
