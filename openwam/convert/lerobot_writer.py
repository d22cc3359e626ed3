"""Write a LeRobot dataset.

Each episode is first staged on its own, in any order and on any worker. Only then are the episodes
numbered and laid out, so the result does not depend on who did what, or on interruptions.
"""

import os
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from shutil import rmtree
from typing import Any

from filelock import FileLock, Timeout
from tqdm import tqdm

from openwam.convert.assembly import assemble
from openwam.convert.episode import Episode, Output, Recording
from openwam.convert.metadata import write_json
from openwam.convert.staging import FORMAT_VERSION, Staged, is_sound, read_staged, stage
from openwam.errors import ConfigError, DataError, listing
from openwam.executors import Executor, Failure, InProcess
from openwam.files import published_whole
from openwam.stats.store import digest

RECORD_FILE = "meta/openwam_conversion.json"
RECORD_VERSION = 1
WORK_FOLDER = "openwam-unfinished"
_ASSEMBLED = "assembled"  # The whole dataset, while its parts move to the target.
_MAX_CAUSES_SHOWN = 20
_PARTS = ("data", "videos", "meta")  # In this order: without `meta`, a folder is no dataset.


@dataclass(frozen=True)
class Report:
    episodes: int
    rows: int
    resumed: int  # Episodes that an earlier run had converted.
    skipped: dict[str, str]  # The cause, by the recording's name.


def convert(
    target: Path,
    recordings: Sequence[Recording],
    read: Callable[[Recording], Episode],
    output: Output,
    executor: Executor | None = None,
    skip_bad: bool = False,
) -> Report:
    """Write one episode for each recording to `target`. Call it again to resume.

    Args:
        target: A new or empty folder, or one that an unfinished call left.
        read: Runs in the workers, and must pickle.
        executor: By default, this process does the work.
        skip_bad: Finish without the recordings that fail. Otherwise they are named in a
            DataError once all have been tried, and `target` stays unfinished.
    """
    executor, target = executor or InProcess(), target.expanduser().absolute()
    names = Counter(recording.name for recording in recordings)
    if not names or max(names.values()) > 1:
        repeated = listing(name for name, count in names.items() if count > 1)
        raise ConfigError(f"There must be recordings, each named once. Repeated: {repeated}.")
    settings = {
        "fps": output.fps,
        "format": output.format,
        "encoding": output.encoding and asdict(output.encoding.with_defaults()),
        "robot_type": output.robot_type,
        "options": output.options,
    }
    with _work_folder(target) as work:
        recipe = digest([FORMAT_VERSION, settings])
        jobs = [(one, work / digest([recipe, one.name, one.version])[:32]) for one in recordings]
        failures, resumed = _stage_all(jobs, partial(_stage, read, output), executor)
        staged = {one.name: read_staged(path) for one, path in jobs if one.name not in failures}
        failures |= _odd_ones(staged)
        kept = [recording for recording in recordings if recording.name not in failures]
        skipped = {name: failures[name] for name in names if name in failures}
        if skipped and not (skip_bad and kept):
            raise _unfinished(work, skipped, len(kept))
        root = work / f".{uuid.uuid4().hex}.partial"
        info = assemble(root, [staged[one.name] for one in kept], kept, output, executor)
        sources = {"episodes": [recording.name for recording in kept], "skipped": skipped}
        write_json(root / RECORD_FILE, {"format_version": RECORD_VERSION} | settings | sources)
        root = root.rename(work / _ASSEMBLED)
        for part in filter(Path.exists, (root / name for name in _PARTS)):
            part.rename(target / part.name)
    rmtree(work)
    return Report(len(kept), info["total_frames"], resumed, skipped)


def write_lerobot(
    target: Path,
    episodes: Iterable[Episode],
    fps: float,
    robot_type: str | None = None,
    **output: Any,
) -> None:
    """Write episodes as they come, in this process. A failure leaves nothing.

    `output` takes the other fields of `Output`.
    """
    _require_empty(target)
    description = Output(fps, robot_type=robot_type, **output)
    target.absolute().parent.mkdir(parents=True, exist_ok=True)
    with published_whole(target.absolute()) as root:
        work, staged = root / WORK_FOLDER, {}
        work.mkdir(parents=True)
        for number, episode in enumerate(episodes):
            try:
                stage(episode, work / str(number), description)
            except DataError as error:
                raise DataError(f"Episode {number}: {error}") from error
            staged[f"episode {number}"] = read_staged(work / str(number))
        if not staged:
            raise DataError("There are no episodes to write.")
        for name, cause in _odd_ones(staged).items():
            raise DataError(f"{name.capitalize()}: {cause}")
        recordings = [Recording(name, "") for name in staged]
        assemble(root, list(staged.values()), recordings, description, InProcess())
        rmtree(work)


def _unfinished(work: Path, failures: Mapping[str, str], kept: int) -> DataError:
    causes = [f"  {name}: {cause}" for name, cause in failures.items()]
    if len(causes) > _MAX_CAUSES_SHOWN:
        (work / "failures.txt").write_text("\n".join(causes) + "\n", encoding="utf-8")
        causes[_MAX_CAUSES_SHOWN:] = [f"  All are listed in {work / 'failures.txt'}."]
    remedy = (
        f"The work on the others is kept in {work}. Repair or remove those that failed and run the "
        "same command again, or add --skip-bad to finish without them."
    )
    summary = f"{len(failures)} of {len(failures) + kept} episodes failed"
    lines = [f"{summary}, so {work.parent} is not a dataset yet:", *causes]
    return DataError("\n".join([*lines, remedy] if kept else lines))


def _require_empty(target: Path) -> None:
    if target.exists() and not (
        target.is_dir() and {path.name for path in target.iterdir()} <= {"lost+found"}
    ):
        raise ConfigError(f"{target} already exists. Choose a new folder.")


@contextmanager
def _work_folder(target: Path) -> Iterator[Path]:
    """It is inside the target, which may be a disk of its own."""
    work = target / WORK_FOLDER
    if not work.is_dir():
        _require_empty(target)
    work.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(work / "lock").acquire(timeout=2)  # A killed run's workers take a moment.
    except Timeout:
        raise ConfigError(f"Another conversion is writing to {target}. Wait for it.") from None
    with lock:
        if (target / "meta").exists():
            raise ConfigError(f"{target} is already finished. Delete {work}, which was left over.")
        assembled = work / _ASSEMBLED
        for part in filter(os.path.lexists, (target / name for name in _PARTS)):
            if not assembled.exists() or (assembled / part.name).exists():
                raise ConfigError(f"{part} is in the way, and is not this conversion's. Move it.")
            part.rename(assembled / part.name)
        if assembled.exists():  # Half deleted, it would seem to have given up its parts.
            assembled.rename(work / f".{uuid.uuid4().hex}.partial")
        for leftover in work.glob(".*.partial"):
            rmtree(leftover, ignore_errors=True)
        yield work


def _stage(
    read: Callable[[Recording], Episode], output: Output, job: tuple[Recording, Path]
) -> bool:
    """Whether it was staged already."""
    recording, folder = job
    if not folder.parent.is_dir():
        raise ConfigError(f"its worker cannot see {folder.parent}. All nodes must share it.")
    if is_sound(folder):
        return True
    rmtree(folder, ignore_errors=True)
    stage(read(recording), folder, output)
    return False


def _stage_all(
    jobs: Sequence[tuple[Recording, Path]],
    function: Callable[[tuple[Recording, Path]], bool],
    executor: Executor,
) -> tuple[dict[str, str], int]:
    """The cause of each failure, and how many episodes were staged before."""
    failures, resumed = {}, 0
    with tqdm(total=len(jobs), desc="Converting", unit=" episodes", delay=1) as progress:
        for (recording, _), result in zip(jobs, executor.map(function, jobs), strict=True):
            if isinstance(result, Failure):
                failures[recording.name] = result.cause
                progress.set_postfix(failed=len(failures), refresh=False)
            resumed += result is True
            progress.update()
    return failures, resumed


def _odd_ones(staged: Mapping[str, Staged]) -> dict[str, str]:
    """The episodes whose robot, columns or cameras are not those of most, with the difference."""
    kinds = Counter(episode.kind for episode in staged.values())
    if len(kinds) < 2:
        return {}
    [(usual, _)] = kinds.most_common(1)
    model = next(name for name, episode in staged.items() if episode.kind == usual)
    expected, odd = _traits(staged[model]), {}
    for name, episode in staged.items():
        if episode.kind != usual:
            found = _traits(episode)
            key = next(
                key for key in expected | found if expected.get(key, ...) != found.get(key, ...)
            )
            odd[name] = (
                f"{key} is {found.get(key, 'absent')!s:.200}, but in {model} it is "
                f"{expected.get(key, 'absent')!s:.200}. Convert each kind to a dataset of its own."
            )
    return odd


def _traits(episode: Staged) -> dict[str, Any]:
    description = episode.description()
    traits = {"the robot": description["robot_type"]}
    for name, feature in description["features"].items():
        traits[repr(name)] = f"{feature['dtype']} {feature['shape']}"
        traits |= {f"{key!r} of {name!r}": value for key, value in feature.items()}
    return traits | {f"the type of {cells.name!r}": cells.type for cells in episode.rows().schema}
