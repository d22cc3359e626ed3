"""The kinds of finding: how grave each is, and what to do about it."""

from typing import Literal, NamedTuple

Level = Literal["error", "warning", "note"]
LEVELS: tuple[Level, ...] = ("error", "warning", "note")


class Check(NamedTuple):
    level: Level
    remedy: str
    blames_episodes: bool = False  # Whether leaving the episodes out is a cure.


def _faulty(repair: str) -> Check:
    return Check("error", f"{repair}, or leave the episodes out with --exclude.", True)


_FOR_OTHERS = "openwam is not misled; for other tools,"
_OWN_STATISTICS = "openwam computes its own statistics. For other tools, compute them again."

CHECKS = {
    "metadata": Check("error", "Correct or restore the metadata."),
    "config": Check("error", "Correct the config, or the data that it names."),
    "missing-rows": _faulty("Complete the download"),
    "damaged-rows": _faulty("Restore or export the file again"),
    "bad-values": _faulty("Repair those rows"),
    "column": Check("error", "Correct the feature in meta/info.json, or do not use the column."),
    "prompt": _faulty("Add the text"),
    "missing-camera": Check("error", "Download its videos, or use other cameras."),
    "missing-video": _faulty("Complete the download, use other cameras"),
    "damaged-video": _faulty("Restore or export the video again"),
    "black-camera": _faulty("Use other cameras"),
    "frozen-camera": _faulty("Use other cameras"),
    "text-embeddings": Check("error", "Run `openwam text-cache` on this config."),
    "pack": Check("error", "Restore the folder, or generate it again."),
    "reader": Check("warning", "Make sure that this is intended."),
    "empty-episode": Check("warning", "Readers skip it. Remove it from the dataset."),
    "black-frames": Check("warning", "Look at those steps; exclude the episode if they matter."),
    "frozen-frames": Check("warning", "Look at those steps; exclude the episode if they matter."),
    "timestamps": Check(
        "warning",
        "openwam pairs row k with frame k. For tools that look frames up by time, rewrite "
        "`timestamp` as frame_index / fps.",
    ),
    "frame-rate": Check("warning", "Set the rate that was recorded in meta/info.json."),
    "frame-times": Check(
        "warning", "openwam counts frames. For lerobot, raise `tolerance_s` above that gap."
    ),
    "surplus-frames": Check("warning", "They are never read. Make sure that no rows were lost."),
    "stream": Check("warning", "openwam goes by the stream. Correct meta/info.json."),
    "undeclared-depth": Check("warning", "Set `is_depth_map: true` in the feature's `info`."),
    "stale-pointer": Check("warning", f"{_FOR_OTHERS} correct data/file_index."),
    "row-range": Check("warning", f"{_FOR_OTHERS} correct the two columns."),
    "totals": Check("warning", "If the download is whole, correct meta/info.json."),
    "splits": Check("warning", "If the download is whole, correct `splits`."),
    "constant-dimensions": Check(
        "warning", "They normalize to a constant. Check the sensor, or leave them out of the model."
    ),
    "stored-statistics": Check("warning", _OWN_STATISTICS),
    "given-statistics": Check(
        "warning", "Unless a checkpoint needs these, remove `normalization_stats_path`."
    ),
    "stored-quantiles": Check(
        "note", "None is needed: lerobot estimates them by episode, and openwam computes its own."
    ),
    "statistics-files": Check("note", "None is needed: openwam computes its own statistics."),
    "slow-seeking": Check("note", "Keep the frame cache on, or run `openwam prepare`."),
    "no-usual-column": Check("note", "Name the columns in `action_keys` and `state_keys`."),
    "binary-column": Check("note", "openwam never reads them. Do not unpickle them."),
    "task-labels": Check("note", "None is needed: prompts come from the rows' `task_index`."),
    "depth-camera": Check("note", "None is needed: it is never taken for colour."),
    "excluded": Check("note", "To examine them again, take them off the list."),
    "layout": Check("note", "None is needed."),
}
