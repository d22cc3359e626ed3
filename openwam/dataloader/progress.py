"""Where a loader stands in its order. As a dict, this is version 1 of the loader's state."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from openwam.config import Settings
from openwam.dataloader.order import MAX_RUN, BlockOrder, Permutation, hashed
from openwam.errors import ConfigError, listing

Shuffle = bool | Literal["block"]
MAX_LANES = 2**20


class Progress(Settings):
    version: Literal[1] = 1
    dataset: str
    """Its fingerprint."""
    samples: NonNegativeInt
    seed: int
    shuffle: Shuffle
    epoch: NonNegativeInt = 0
    position: NonNegativeInt = 0
    """The samples of this epoch that all ranks together have been handed."""
    run: int = Field(default=1, ge=1, le=MAX_RUN)
    phases: list[tuple[NonNegativeInt, PositiveInt]] = []  # noqa: RUF012
    """For the block order: from which position on, how many lanes are read."""

    @model_validator(mode="after")
    def _possible(self) -> Self:
        marks = [*(first for first, _ in self.phases), self.position, self.samples]
        has_start = self.shuffle != "block" or marks[0] == 0
        if marks != sorted(marks) or not has_start or any(n > MAX_LANES for _, n in self.phases):
            raise ValueError("its position and phases do not fit its samples.")
        return self

    def resumed(self, state: Mapping[str, Any]) -> "Progress":
        """`state`, provided that it continues this same order."""
        if not isinstance(state, Mapping) or state.get("version") != self.version:
            raise ConfigError(
                f"This is not a loader state of version {self.version}: {state!r:.80}. Pass what "
                "`loader.state_dict()` returned, and upgrade openwam if that was a later release."
            )
        if absent := [name for name in Progress.model_fields if state.get(name) is None]:
            raise ConfigError(f"The loader state is damaged. It lacks {listing(absent)}.")
        try:
            saved = Progress.parse(state)
        except ConfigError as error:
            raise ConfigError(f"The loader state is damaged. {error}") from None
        if (saved.dataset, saved.samples) != (self.dataset, self.samples):
            raise ConfigError(
                f"The loader state is from another dataset: one of {saved.samples} samples, where "
                f"this has {self.samples}, or with other episodes, columns or windows. Restore the "
                "config that it was saved with, or start afresh with `loader.set_epoch`."
            )
        for name in ("seed", "shuffle"):
            if getattr(saved, name) != getattr(self, name):
                raise ConfigError(
                    f"The loader state has {name}={getattr(saved, name)!r}, but this loader has "
                    f"{getattr(self, name)!r}. Build the loader with the saved value."
                )
        return saved

    def at(self, position: int) -> "Progress":
        return self.model_copy(update={"position": position})

    def at_start_of(self, epoch: int) -> "Progress":
        return self.model_copy(update={"epoch": epoch, "position": 0, "run": 1, "phases": []})

    def in_lanes(self, step: int, most: int) -> "Progress":
        """From here on in a multiple of `step` lanes, up to `most`, so each stays with one rank."""
        left, run = self.samples - self.position, self.run if self.position else MAX_RUN
        lanes = max(min(most, left // (run + 1)) // step, 1) * step
        if not self.position:
            # With lanes longer than a run, no two of them are ever in the same run.
            run = min(max(left // lanes - 1, 1), MAX_RUN)
            return self.model_copy(update={"run": run, "phases": [(0, lanes)]})
        too_few_left = left // lanes <= run and self.phases[-1][1] >= step
        if self.keeps_lanes(step, most) or too_few_left:
            return self
        return self.model_copy(update={"phases": [*self.phases, (self.position, lanes)]})

    def keeps_lanes(self, step: int, most: int) -> bool:
        first, lanes = self.phases[-1]
        return lanes <= most and not lanes % step and not (self.position - first) % step

    def order(self) -> Any:
        """A map from each position that is still to come in this epoch to a sample's index."""
        key = hashed(self.seed, self.epoch)
        if self.shuffle == "block":
            return BlockOrder(self.samples, self.run, key, self.phases)
        return Permutation(self.samples, key) if self.shuffle else range(self.samples)
