"""`meta/info.json`: the frame rate, the features and the declared splits."""

import re
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from openwam.errors import DataError, MissingFileError, listing
from openwam.sources.folder import DatasetFolder

INFO_FILE = "meta/info.json"


class Feature(BaseModel):
    dtype: str
    shape: list[int] | None = None
    names: Any = None
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None

    @property
    def is_camera(self) -> bool:
        return self.dtype in ("video", "image")

    @property
    def is_depth(self) -> bool:
        details = (self.info or {}, self.video_info or {})
        flags = ("is_depth_map", "video.is_depth_map")
        return any(block.get(flag) for block in details for flag in flags)


class Info(BaseModel):
    """The fields that reading needs. The totals are left out because they are often stale."""

    codebase_version: str = Field(pattern=r"^[vV]?[23]\.\d+")
    fps: float = Field(gt=0, allow_inf_nan=False)
    features: dict[str, Feature]
    data_path: str
    video_path: str | None = None
    chunks_size: int = Field(default=1000, gt=0, lt=2**62)
    splits: dict[str, Any] | None = None

    @property
    def is_v3(self) -> bool:
        return self.codebase_version.lstrip("vV").startswith("3")

    @property
    def color_cameras(self) -> list[str]:
        return [
            name for name, kind in self.features.items() if kind.is_camera and not kind.is_depth
        ]

    def dimension_names(self, column: str) -> list[str]:
        """Empty where they are not given."""
        names = self.features[column].names if column in self.features else None
        groups = list(names.values()) if isinstance(names, dict) else names
        if not isinstance(groups, list):
            return []
        return [
            str(name)
            for group in groups
            for name in (group if isinstance(group, list) else [group])
        ]


def read_info(folder: DatasetFolder) -> tuple[Info, dict[str, Any]]:
    """The checked fields, and the file as it is."""
    if not folder.has(INFO_FILE):
        raise MissingFileError(
            f"{folder.root} is not a LeRobot dataset: it has no {INFO_FILE}. "
            "Point `dataset_dir` at the folder that holds `meta` and `data`."
        )
    document = folder.read_json(INFO_FILE)
    try:
        return Info.model_validate(document), document
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, item['loc'])) or 'the file'}: {item['msg']}"
            + ("" if item["type"] == "missing" else f", found {item['input']!r:.60}")
            for item in error.errors()
        )
        raise DataError(
            f"{folder.path(INFO_FILE)} does not describe a LeRobot v2.0, v2.1 or v3.0 dataset "
            f"({listing(problems, limit=5)}). Correct those fields."
        ) from None


def declared_splits(info: Info, folder: DatasetFolder) -> dict[str, range]:
    """The episode numbers of each split that the file declares."""
    splits = {}
    for name, text in (info.splits or {}).items():
        bounds = re.fullmatch(r"\s*(\d{1,18})\s*:\s*(\d{1,18})\s*", str(text))
        if not bounds:
            raise DataError(
                f"{folder.path(INFO_FILE)}: split {name!r} is {text!r:.60}. "
                'Write it as "first:end", such as "0:50".'
            )
        splits[name] = range(int(bounds[1]), int(bounds[2]))
    return splits
