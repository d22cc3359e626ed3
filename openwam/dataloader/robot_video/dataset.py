"""Tensor samples, from the same windows and frames as the canonical ones."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar

import numpy as np
import torch

from openwam.arrays import as_array, same_kind
from openwam.config import choose, load_config, plain
from openwam.dataloader.bases.dataset import BaseDataset
from openwam.dataloader.bases.multi_lerobot_v3_reader import check_dimension_names
from openwam.dataloader.bases.window_dataset import Epoch
from openwam.dataloader.cache_budget import share_memory
from openwam.dataloader.float_video import to_float_video
from openwam.dataloader.frame_cache import empty_clip
from openwam.dataloader.processors import BaseProcessor
from openwam.dataloader.processors.targets import HYDRA_KEYS
from openwam.dataloader.robot_video.layout import Mosaic, stacked, view_sizes
from openwam.dataloader.robot_video.processor_config import build_processor
from openwam.dataloader.robot_video.recording import Recording
from openwam.dataloader.robot_video.settings import RobotVideoSettings
from openwam.dataloader.robot_video.statistics import dataset_statistics
from openwam.dataloader.splits import TRAIN, VAL, split_name
from openwam.dataloader.transforms.augmentation import clip_rng
from openwam.dataloader.visit import current_visit
from openwam.dataloader.windows import locate
from openwam.errors import ConfigError, DataError, EmptySplitError, listing
from openwam.sources.lerobot.discovery import find_roots
from openwam.stats.store import digest
from openwam.text.cache import open_text_cache
from openwam.text.prompts import templated

_MASKS = ("image_is_pad", "action_is_pad", "proprio_is_pad")
_DIM_MASKS = ("action_dim_is_pad", "proprio_dim_is_pad")


class RobotVideoDataset(BaseDataset):
    """FastWAM's and EasyWAM's dataset, with their arguments. See docs/tensor-samples.md.

    Args:
        hf_dataset: A `datasets.Dataset` for each root, to take actions and states from.
        settings: Further config keys, such as `context_mask` or `frame_cache_gb`.
    """

    SETTINGS: ClassVar[type[RobotVideoSettings]] = RobotVideoSettings

    def __init__(
        self,
        dataset_dirs: Any,
        shape_meta: Any,
        num_frames: int = 33,
        video_size: Sequence[int] = (384, 640),
        camera_key: str | None = None,
        processor: Any = None,
        text_embedding_cache_dir: Any = None,
        text_encoder_id: str | None = None,
        context_len: int = 128,
        pretrained_norm_stats: Any = None,
        val_set_proportion: float = 0.05,
        is_training_set: bool = False,
        global_sample_stride: int = 1,
        action_video_freq_ratio: int = 1,
        skip_padding_as_possible: bool = False,
        max_padding_retry: int = 3,
        concat_multi_camera: str = "horizontal",
        override_instruction: str | None = None,
        mixed_precision: str | None = None,
        *,
        hf_dataset: Any = None,
        **settings: Any,
    ) -> None:
        named = {key: value for key, value in locals().items() if key in self.SETTINGS.model_fields}
        self._settings = _parsed(named | settings)
        self.split = TRAIN if self._settings.is_training_set else VAL
        self._epoch, given = Epoch(), self._settings.processor
        self._open(hf_dataset)
        self._lay_out(given)
        path, self.dataset_stats = dataset_statistics(self._recordings, given, self._settings)
        self.normalization_stats_path = path and str(path)
        given.set_normalizer_from_stats(self.dataset_stats, str(path or "The statistics"))
        # One processor may be given to both splits, so each keeps its mode on a copy.
        self.processor: BaseProcessor = copy(given)
        self.processor.include_gt_action = False
        (self.processor.train if self.split == TRAIN else self.processor.eval)()
        self.action_dim, self.state_dim = given.action_output_dim, given.proprio_output_dim
        self._text = open_text_cache(self._settings, self.prompts)

    @classmethod
    def from_config(cls, config: Any, split: str = TRAIN) -> "RobotVideoDataset":
        values = _arguments(config)
        is_training = choose(split_name(split), (TRAIN, VAL), "split") == TRAIN
        if not is_training or values.get("is_training_set") is None:
            values["is_training_set"] = is_training
        return cls(values.pop("dataset_dirs", None), values.pop("shape_meta", None), **values)

    @classmethod
    def config_settings(cls, config: Any) -> RobotVideoSettings:
        """The config's settings, with its processor built. No dataset is opened."""
        values = _arguments(config)
        values.pop("hf_dataset", None)
        return _parsed(values)

    @classmethod
    def config_prompts(cls, config: Any) -> list[str]:
        """The prompts of both splits. That takes no videos, columns or statistics."""
        everything = {"is_training_set": True, "val_set_proportion": 0, "max_padding_retry": 0}
        settings = cls.config_settings(_arguments(config) | everything)
        roots = find_roots(settings.dataset_dirs, settings.follow_links)
        recordings = [Recording(root, settings, cameras=0, vectors=()) for root in roots]
        return list(_prompts(recordings, settings, settings.processor))

    def prompts(self) -> Iterator[str]:
        """Every prompt that a sample can have."""
        return _prompts(self._recordings, self._settings, self.processor)

    def set_epoch(self, epoch: int) -> None:
        """Call before each epoch, to draw new augmentations."""
        self._epoch.set(epoch)

    @property
    def normalization_stats(self) -> Mapping[str, Any]:
        """Those that the processor now uses, as in dataset_stats.json."""
        return self.processor.normalizer.stats

    def denormalize_action(self, action: Any) -> Any:
        """From [..., action_dim] to the raw columns, end to end. Relative actions need the state,
        and so `processor.postprocess`."""
        rows = torch.atleast_2d(torch.as_tensor(action))
        raw = torch.cat([*self.processor.postprocess({"action": rows})["action"].values()], dim=-1)
        return same_kind(action, as_array(raw).reshape(*np.shape(action)[:-1], -1))

    @cached_property
    def fingerprint(self) -> str:
        """Equal for datasets in which each index stands for the same window."""
        parts = [
            [part.episodes.tolist(), part.windows.layout, plain(part.source.head)]
            for part in self._recordings
            if len(part.windows)
        ]
        return digest([parts, list(self._settings.window_rows)])

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def __getitem__(self, index: int) -> dict[str, Any]:
        part, place = locate(self._bounds, index)
        recording, settings, index = self._recordings[part], self._settings, int(index) % len(self)
        window, ratio = recording.windows[place], settings.action_video_freq_ratio
        episode, start = int(recording.episodes[window.entry]), window.steps.start
        wanted = start + np.array(settings.window_rows)
        steps, is_pad = np.minimum(wanted, window.steps[-1]), wanted > window.steps[-1]
        vectors = recording.vectors(episode, steps)
        epoch = self._epoch.get() if self.split == TRAIN else 0
        rng = clip_rng(settings.seed, epoch, index + (current_visit().repeat << 48))
        data = {
            "idx": index,
            "task": settings.override_instruction or recording.task(episode, start),
            "state": {key: torch.from_numpy(rows) for key, rows in vectors["state"].items()},
            "action": {key: torch.from_numpy(rows[:-1]) for key, rows in vectors["action"].items()},
            "image_is_pad": torch.from_numpy(is_pad[::ratio].copy()),
            "action_is_pad": torch.from_numpy(is_pad[:-1].copy()),
            "state_is_pad": torch.from_numpy(is_pad),
            "rng": rng,
        }
        frames = part, window.entry, steps[::ratio].tolist()
        if self._mosaic:
            result = self.processor.preprocess_without_images(data, rng)
            video = self._drawn_video(self._mosaic, *frames, rng)
        else:
            result = self.processor.preprocess(data | {"images": self._recorded_clips(*frames)})
            views = self.processor.camera_views(result["pixel_values"])
            video = self._fitted(view_sizes(views, len(frames[-1]))).assemble(views)

        prompt = templated(settings.override_instruction or result["instruction"])
        sample = {"video": video, "action": result["action"], "proprio": result["proprio"][:-1]}
        if not all(np.isfinite(sample[key].numpy()).all() for key in ("action", "proprio")):
            problem = f"the processed action or state from step {start} on is not finite."
            raise recording.source.damaged(episode, problem)
        sample["prompt"] = prompt
        if self._text:
            sample |= self._text[prompt]._asdict()
        sample |= {key: result[key] for key in (*_MASKS, *_DIM_MASKS)}
        number = int(recording.source.numbers[episode])
        return sample | {"episode_index": number, "start_frame": start}

    @property
    def keeps_uint8(self) -> bool:
        """Whether the video can travel as uint8, which it cannot after the user's own code."""
        return self._mosaic is not None

    def _drawn_video(
        self, mosaic: Mosaic, part: int, entry: int, steps: list[int], rng: np.random.Generator
    ) -> Any:
        """The image transforms, done on the canvas: drawing the tiles is their Resize."""
        new_clip = current_visit().new_clip
        target = empty_clip if mosaic.is_cropped else new_clip or empty_clip
        clip = self.frame_caches[part].read(entry, steps, target)
        cameras, pixels = self.processor.camera_transforms.values(), clip.pixels
        for tile, transforms in zip(clip.tiles, cameras, strict=True):
            for jitter in transforms.jitters:
                jitter.apply([tile.of(pixels)], rng)
        if mosaic.is_cropped:
            shown = mosaic.shown.of(pixels)
            pixels = (new_clip or empty_clip)(shown.shape)
            pixels[:] = shown
        return pixels if new_clip else to_float_video(torch.from_numpy(pixels))

    def _recorded_clips(self, part: int, entry: int, steps: list[int]) -> dict[str, torch.Tensor]:
        clip = self.frame_caches[part].read(entry, steps)
        return {
            key: torch.from_numpy(tile.of(clip.pixels)).permute(0, 3, 1, 2).contiguous()
            for key, tile in zip(self.processor.meta.keys_of("images"), clip.tiles, strict=False)
        }

    def _open(self, hf_dataset: Any) -> None:
        settings = self._settings
        roots = find_roots(settings.dataset_dirs, settings.follow_links)
        tables = list(hf_dataset) if isinstance(hf_dataset, list | tuple) else [hf_dataset]
        if hf_dataset is None:
            tables *= len(roots)
        if len(tables) != len(roots):
            raise ConfigError(f"`hf_dataset` must list one table for each of {len(roots)} roots.")
        cameras = settings.processor.num_output_cameras
        self._recordings = parts = [
            Recording(root, settings, cameras, table)
            for root, table in zip(roots, tables, strict=True)
        ]
        self.fps = parts[0].root.info.fps
        for part in parts:
            if part.root.info.fps != self.fps:
                raise DataError(
                    f"{parts[0].name} has {self.fps:g} fps, but {part.name} has "
                    f"{part.root.info.fps:g}. Give each its own dataset."
                )
            columns = chain.from_iterable(map(dict.values, part.columns.values()))
            check_dimension_names(parts[0].root, part.root, columns)
        self._bounds = np.cumsum([0, *(len(part.windows) for part in parts)])
        if not len(self):
            raise EmptySplitError(
                f"The {self.split} split of {listing(roots)} is empty: {self._why_empty()}"
            )

    def _why_empty(self) -> str:
        if any(len(part.episodes) for part in self._recordings):
            return "every episode is shorter than a window. Turn `skip_padding_as_possible` off."
        if self.split == TRAIN:
            return "no episode is left. Lower `val_set_proportion`, or check `episodes`."
        return (
            "no episode is held out. Set `is_training_set: true` to train, or raise "
            "`val_set_proportion`: to 1 if these folders are only for validation."
        )

    def _lay_out(self, processor: BaseProcessor) -> None:
        self._mosaic: Mosaic | None = None
        if sizes := processor.plain_view_sizes(self.split == TRAIN):
            self._mosaic = self._fitted(sizes)
        self.frame_caches = [
            part.frame_cache(self._mosaic.tiles if self._mosaic else stacked(part.camera_sizes))
            for part in self._recordings
        ]
        share_memory(self.frame_caches)

    def _fitted(self, sizes: Sequence[tuple[int, int]]) -> Mosaic:
        return Mosaic.fitted(self._settings.concat_multi_camera, sizes, self._settings.video_size)


def _arguments(config: Any) -> dict[str, Any]:
    values = plain(load_config(config))
    if (folders := values.pop("dataset_dir", None)) is not None:
        if values.get("dataset_dirs") is not None:
            raise ConfigError("`dataset_dir` and `dataset_dirs` are the same setting. Keep one.")
        values["dataset_dirs"] = folders
    return {key: v for key, v in values.items() if key not in ("type", "split", *HYDRA_KEYS)}


def _parsed(values: dict[str, Any]) -> RobotVideoSettings:
    """The settings, with `processor` as an object."""
    settings = RobotVideoSettings.parse(values)
    return settings.model_copy(update={"processor": build_processor(settings)})


def _prompts(
    recordings: Sequence[Recording], settings: RobotVideoSettings, processor: BaseProcessor
) -> Iterator[str]:
    if settings.override_instruction:
        return iter([templated(settings.override_instruction)])
    tasks = dict.fromkeys(task for recording in recordings for task in recording.tasks())
    return (templated(text) for task in tasks for text in processor.instructions(task))
