"""The examination of one folder of HDF5 episodes, through its reader."""

from functools import partial
from pathlib import Path

import numpy as np

from openwam.dataloader.bases.hdf5_reader import Hdf5Reader
from openwam.doctor.findings import Notebook
from openwam.doctor.pictures import CameraCheck, side_by_side
from openwam.doctor.report import Examined, Report
from openwam.doctor.rows import RowCheck, report_constants
from openwam.doctor.selection import chosen_episodes
from openwam.doctor.work import Effort
from openwam.errors import DatasetError
from openwam.sources.hdf5 import Hdf5Source
from openwam.sources.hdf5.source import Causes
from openwam.sources.source import Rows


def report_unusable(report: Report, root: Path, causes: Causes) -> None:
    notebook = Notebook(root, np.array(list(causes), np.int64))
    for at, (file, problem) in enumerate(causes.values()):
        notebook.add("damaged-rows", problem, file, [at])
    report.include(notebook)


def examine_hdf5(report: Report, reader: Hdf5Reader, effort: Effort, is_named_folder: bool) -> None:
    source = reader._source
    notebook = Notebook(source.folder.root, source.numbers)
    episodes = chosen_episodes(notebook, source.folder, source.lengths, None)
    columns, check_episode = list(source.column_layouts), partial(_instructions, reader)
    file = source.names.__getitem__
    rows = RowCheck(source, notebook, columns, file, reader._checked_vectors, check_episode)
    statistics, result = rows.run(episodes, effort)
    for column, block in statistics.items():
        report_constants(notebook, column, block, getattr(reader, "action_names", ()))
    report.note_prompts(notebook, result.prompts)

    used = {camera.name: camera for camera in reader._cameras if camera}
    needed = list(used)[: 1 if reader._settings.black_fill_failed_cameras else None]
    others = [name for name in reader._color_cameras if is_named_folder and name not in used]
    sound = notebook.sound(episodes)
    for name, camera in (used | {name: reader._camera(name, False) for name in others}).items():
        own, states = notebook.blank(), partial(_states, source)
        CameraCheck(own, camera, source.lengths, reader.fps, file, states).run(sound, effort)
        notebook.findings += [f if name in needed else f.tolerated() for f in own.findings]
    hands = getattr(reader._settings, "hand_model", None)  # One folder may hold several.
    form = f"{reader.DATASET_NAME} HDF5" + f" ({hands})" * bool(hands)
    report.include(notebook, Examined.of(notebook, form, episodes, source.lengths))


def _instructions(reader: Hdf5Reader, notebook: Notebook, episode: int, rows: Rows) -> list[str]:
    try:
        return reader.instructions(episode)
    except DatasetError as error:
        notebook.add("prompt", error, reader._source.names[episode], [episode])
        return []


def _states(source: Hdf5Source, episode: int) -> np.ndarray | None:
    return side_by_side(list(source.rows(episode, range(source.lengths[episode])).values()))
