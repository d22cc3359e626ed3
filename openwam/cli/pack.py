"""`openwam pack`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from openwam.cli.arguments import FollowLinks
from openwam.errors import ConfigError, DataError

pack = typer.Typer(
    help="Generate, check and draw TAP-Net's block-packing datasets.", no_args_is_help=True
)

Folder = Annotated[Path, typer.Argument(help="The folder that holds blocks.txt.")]
StoredLayout = Annotated[
    str | None, typer.Option(help="reference or document. By default, as the geometry shows.")
]


@pack.command()
def generate(
    kind: Annotated[str, typer.Argument(help="rand, or ppsg for perfectly packable blocks.")],
    root: Annotated[Path, typer.Option(help="Where rand_2d, gt_3d and so on go.")] = Path("data"),
    dim: Annotated[int, typer.Option(min=2, max=3, help="The number of axes.")] = 2,
    blocks: Annotated[int, typer.Option(min=1, help="Blocks in an instance.")] = 10,
    train: Annotated[int, typer.Option(min=0, help="Training instances.")] = 12800,
    valid: Annotated[int, typer.Option(min=0, help="Validation instances.")] = 1000,
    width: Annotated[int, typer.Option(help="Of the initial container; 0 draws 5 to 10.")] = 7,
    height: Annotated[int, typer.Option(help="Of the initial container.")] = 50,
    size_range: Annotated[
        tuple[int, int], typer.Option(help="The shortest side, and one more than the longest.")
    ] = (1, 5),
    arm_size: Annotated[int, typer.Option(help="Columns that the arm needs, in 2D.")] = 1,
    target_width: Annotated[int | None, typer.Option(help="PPSG.", show_default="5")] = None,
    target_height: Annotated[int | None, typer.Option(help="PPSG.", show_default="50")] = None,
    input_type: Annotated[
        str | None, typer.Option(help="PPSG: simple leaves no side free.", show_default="bot")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Another one gives other instances.")] = 12345,
    layout: Annotated[str, typer.Option(help="reference or document.")] = "reference",
    workers: Annotated[int | None, typer.Option(help="Threads.", show_default="cores")] = None,
) -> None:
    """Write a training and a validation folder. Those already written this way are kept."""
    from openwam.config import choose
    from openwam.pack.generate import create_dataset, create_dataset_gt

    options: dict[str, Any] = {"root": root, "layout": layout, "workers": workers, "progress": True}
    counts, rules = (blocks, train, valid, dim), (arm_size, size_range, seed)
    if choose(kind, ("rand", "ppsg", "gt"), "kind") == "rand":
        if (target_width, target_height, input_type) != (None, None, None):
            raise ConfigError("--target-width, --target-height and --input-type are only for ppsg.")
        folders = create_dataset(*counts, width, height, *rules, **options)
    else:
        target = (
            5 if target_width is None else target_width,
            50 if target_height is None else target_height,
        )
        containers = (*target, width, height)
        folders = create_dataset_gt(*counts, *containers, input_type or "bot", *rules, **options)
    for folder, count in zip(folders, (train, valid), strict=True):
        if count:
            print(folder)


@pack.command()
def check(
    folder: Folder,
    layout: StoredLayout = None,
    width: Annotated[
        int | None, typer.Option(min=0, help="Of the container. By default, as in the name.")
    ] = None,
    height: Annotated[int | None, typer.Option(min=1, help="Of the container.")] = None,
    arm_size: Annotated[int | None, typer.Option(help="By default, the best fit.")] = None,
    follow_links: FollowLinks = False,
) -> None:
    """Recompute bounds, overlap, support and the precedences, and compare them with the files."""
    from openwam.pack.check import check_folder

    report = check_folder(folder, layout, width, height, arm_size, follow_links)
    print(report.summary, *report.faults, sep="\n")
    if report.fault_count:
        raise DataError(
            f"Faults in {folder}: {report.fault_count}, of which {len(report.faults)} shown."
        )
    print("Bounds, overlap, support and precedences are all in order.")


@pack.command()
def show(
    folder: Folder,
    instance: Annotated[int, typer.Argument(help="Counted from 0.")] = 0,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The PNG file.", show_default="pack-INSTANCE.png"),
    ] = None,
    layout: StoredLayout = None,
    follow_links: FollowLinks = False,
) -> None:
    """List an instance's blocks and obstacles, and draw its pile and precedence graphs."""
    from openwam.files import published_whole
    from openwam.pack.picture import describe, draw_instance
    from openwam.pack.reading import PackFolder

    output = (output or Path(f"pack-{instance}.png")).expanduser()
    if output.suffix.lower() != ".png":
        raise ConfigError(f"--output is {output}, but it must end in .png.")
    source = PackFolder(folder, layout, follow_links)
    if not 0 <= instance < len(source.instances):
        raise ConfigError(
            f"{folder} has instances 0 to {len(source.instances) - 1}, not {instance}."
        )
    chosen = source.instances[instance : instance + 1]
    output.parent.mkdir(parents=True, exist_ok=True)
    with published_whole(output) as partial:
        draw_instance(chosen, source.name.width if source.name else 0).save(partial, "PNG")
    print(f"{describe(chosen)}\nPicture: {output}")
