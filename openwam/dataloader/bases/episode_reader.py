"""What readers of one folder share, whatever stores its episodes: settings, cameras, windows."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from openwam.config import check_keys
from openwam.dataloader.bases.lerobot_config import CONSTRUCTOR_NAMES
from openwam.dataloader.bases.lerobot_episodes import Selection, empty_split
from openwam.dataloader.bases.lerobot_statistics import Statistics
from openwam.dataloader.bases.lerobot_vectors import VectorHooks, pooled_statistics
from openwam.dataloader.cache_budget import share_memory
from openwam.dataloader.canvas import Canvas
from openwam.dataloader.frame_cache import FrameCache
from openwam.dataloader.settings import ReaderSettings
from openwam.dataloader.splits import TRAIN
from openwam.dataloader.windows import Windows
from openwam.errors import ConfigError, listing
from openwam.sources.camera import Camera

Info = dict[str, Any]  # meta/info.json; empty where the format has none.


def config_keys(settings: type[ReaderSettings]) -> tuple[str, ...]:
    """The `CONFIG_KEYS` of a reader whose `SETTINGS` is that class."""
    return (*settings.model_fields, *CONSTRUCTOR_NAMES.values())


class EpisodeReader(VectorHooks):
    SETTINGS: ClassVar[type[ReaderSettings]] = ReaderSettings
    CONFIG_KEYS: ClassVar[tuple[str, ...]] = config_keys(ReaderSettings)
    DATASET_NAME: str
    HEAD_CAMERA: str | None = None
    LEFT_WRIST_CAMERA: str | None = None
    RIGHT_WRIST_CAMERA: str | None = None
    WRIST_DECODE_TOLERATED: tuple[type[Exception], ...] = (FileNotFoundError, OSError, RuntimeError)

    fps: float
    _one_of_many: bool
    _selection: Selection

    @property
    @abstractmethod
    def _color_cameras(self) -> Sequence[str]: ...

    def _default_cameras(self) -> Sequence[str | None]:
        return self.HEAD_CAMERA, self.LEFT_WRIST_CAMERA, self.RIGHT_WRIST_CAMERA

    def _resolve_cameras(self, info: Info) -> Sequence[str | None]:
        """The head camera, then the others in the order of their tiles."""
        settings, valid = self._settings, self._color_cameras
        head, *others = settings.camera_layout or self._default_cameras()
        if choices := settings.head_camera_choices:
            head = next((name for name in choices if name in valid), choices[0])
        return settings.target_camera or head, *others

    def _train_min_window_len(self) -> int:
        return 1

    def _n_supervised_action_steps(self, n: int) -> int:
        return n

    def _post_init(self, info: Info) -> None:
        """Runs last."""

    @classmethod
    def _parse_settings(cls, given: Mapping[str, Any]) -> Any:
        fields = cls.SETTINGS.model_fields
        check_keys(given, list(dict.fromkeys([*cls.CONFIG_KEYS, *config_keys(cls.SETTINGS)])))
        values = {"normalize_mode": cls.DEFAULT_NORMALIZE_MODE}
        values |= {key: value for key, value in given.items() if key in fields}
        values |= {
            key: given[name]
            for key, name in CONSTRUCTOR_NAMES.items()
            if given.get(name) is not None
        }
        return cls.SETTINGS.parse(values)

    def _adopt_settings(self, given: dict[str, Any]) -> None:
        # A subclass may have set its default on the instance.
        given = {"normalize_mode": self.DEFAULT_NORMALIZE_MODE} | given
        self._settings = settings = self._parse_settings(given)
        self._normalize_mode = settings.normalize_mode
        self._multiview, self._target_camera = settings.multiview, settings.target_camera
        self._camera_layout_param = settings.camera_layout
        self._height, self._width = settings.height, settings.width
        self._raw_action_dim = self.ACTION_DIM

    def _camera_names(self, info: Info) -> Sequence[str | None]:
        names = self._resolve_cameras(info)
        if not names[0]:
            key = "camera_layout" if self._multiview else "target_camera"
            raise ConfigError(
                f"{self._name} needs a head camera: set `{key}`. "
                f"Its colour cameras: {listing(self._color_cameras)}."
            )
        if self._target_camera and not names[0].endswith(self._target_camera):
            raise ConfigError(
                f"`target_camera` is {self._target_camera!r}, but {type(self).__name__} chooses "
                f"{names[0]!r} itself. Remove that key."
            )
        return names if self._multiview else names[:1]

    def _new_canvas(self, cameras: Sequence[Camera | None]) -> Canvas:
        numbers, tolerated = self._source.numbers, self.WRIST_DECODE_TOLERATED
        return Canvas(cameras, self._settings, self._name, numbers, tolerated)

    def _lay_windows(self) -> None:
        settings, chosen = self._settings, self._selection
        # Held-out windows are always whole, so that their losses compare.
        min_steps = (
            max(1, self._train_min_window_len()) if self.split == TRAIN else settings.num_frames
        )
        self._windows = Windows(
            chosen.starts, chosen.ends, settings.num_frames, settings.window_stride, min_steps
        )
        # One of many roots may lack samples of its own, and still count towards the statistics.
        if not len(self._windows) and not (self._one_of_many and len(self._training)):
            raise empty_split(self._name, self.split, chosen, min_steps)

    def _set_up_frames(self, canvas: Canvas) -> None:
        self._frames = FrameCache(
            canvas,
            self._windows,
            self._settings,
            origin=self._source.folder.root,
            episodes=self._selection.episodes,
            lengths=self._source.lengths,
        )
        if not self._one_of_many:
            share_memory([self._frames])

    def _finish_or_wait(self, info: Info) -> None:
        self._set_up_vectors()
        # Statistics of raw vectors are pooled, so among many roots they wait until all are open.
        self._unfinished_info = info if self._one_of_many and self._raw_widths else None
        if self._unfinished_info is None:
            self._finish(info, partial(pooled_statistics, [self]))

    def _finish(self, info: Info, find_statistics: Callable[[], Statistics]) -> None:
        self._set_up_statistics(info, find_statistics)
        self._post_init(info)
        self._set_up_text()

    def _identity(self) -> list:
        first_rows = {name: rows.tolist() for name, rows in self._source.head.items()}
        return [self._source.numbers[self._selection.episodes].tolist(), first_rows]
