"""What can be set when loading PACK data, and when generating it."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from openwam.config import Settings, one_of
from openwam.pack.instances import MAX_BLOCKS, MAX_COORDINATE, Layout

InputType = Literal[
    "simple", "rot", "rot-old", "bot", "bot-rot", "use-static", "use-pnet", "mul", "mul-with"
]
HeightmapType = Literal["diff", "full", "zero"]
MOVE_ONLY_TYPES = ("simple", "rot", "rot-old")
SIDE_TYPES = ("bot", "mul", "mul-with")
TWO_CONTAINER_TYPES = ("mul", "mul-with")

_MAX_WIDTH = 128


class PackSettings(Settings):
    input_type: Annotated[InputType, one_of(InputType)] = "bot"
    """Which precedences and container ids a sample has."""
    heightmap_type: Annotated[HeightmapType, one_of(HeightmapType)] = "diff"
    """Sets the shape of decoder_dynamic."""
    allow_rot: bool = True
    """A column for each rotation of a block, or only for the first."""
    container_width: int = Field(default=5, ge=1, le=1024)
    """The width of the target container."""
    unit: float = Field(default=1.0, gt=0, le=1024)
    """Scales the sizes and container_width, which are then rounded up."""
    no_precedence: bool = False
    """Make dynamic all zeros."""
    mix_data_file: str | None = None
    """A second folder of equal size, which supplies the second half of the samples."""
    blocks_num: PositiveInt | None = None
    """If set, the folder must have this many blocks in an instance."""
    num_samples: PositiveInt | None = None
    """If set, the folder must have this many instances."""
    layout: Annotated[Layout | None, one_of(Layout)] = None
    """By default, the one that each folder's geometry shows."""
    follow_links: bool = False
    """Allow symbolic links that lead out of the dataset's folder."""


class Recipe(Settings):
    """All that decides the contents of a training and a validation folder. RAND has no target."""

    blocks_num: int = Field(ge=1, le=MAX_BLOCKS)
    train_size: NonNegativeInt
    valid_size: NonNegativeInt
    obj_dim: Literal[2, 3]
    initial_container_width: int = Field(le=_MAX_WIDTH)
    initial_container_height: int = Field(ge=1, le=MAX_COORDINATE)
    arm_size: int = Field(ge=1, le=_MAX_WIDTH)
    size_range: list[PositiveInt] = Field(min_length=2, max_length=2)
    seed: int | None = Field(default=None, ge=0, lt=2**32)
    layout: Annotated[Layout, one_of(Layout)] = "reference"

    @field_validator("initial_container_width")
    @classmethod
    def _has_a_geometry(cls, width: int) -> int:
        if width < 0:
            raise ValueError(
                "TAP-Net's random precedences, which a negative width asks for, can be loaded but "
                "not generated. Give a width, or 0 to draw one for each instance."
            )
        return width

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        shortest, limit = self.size_range
        if not shortest < limit <= _MAX_WIDTH + 1:
            raise ValueError(
                f"`size_range` is {self.size_range}. Its end is exclusive, so it must be above the "
                f"start, and at most {_MAX_WIDTH + 1}."
            )
        if shortest > min(self.initial_container_width or 5, self.initial_container_height):
            raise ValueError(f"No block of `size_range` {self.size_range} fits the container.")
        if self.obj_dim == 3 and self.arm_size != 1:
            raise ValueError(
                f"`arm_size` is {self.arm_size}, but in 3D the arm is always one column. Use 1."
            )
        return self

    def record(self, split: str) -> dict[str, Any]:
        """What one split's folder depends on."""
        # RAND draws the validation instances after the training ones.
        return self.model_dump(exclude={"valid_size"} if split == "train" else None)


class PpsgRecipe(Recipe):
    target_container_width: int = Field(ge=1, le=_MAX_WIDTH)
    target_container_height: int = Field(ge=1, le=MAX_COORDINATE)
    input_type: Annotated[InputType, one_of(InputType)]

    @property
    def needs_free_sides(self) -> bool:
        return self.input_type != "simple"

    def record(self, split: str) -> dict[str, Any]:
        other_size = "valid_size" if split == "train" else "train_size"
        settings = self.model_dump(exclude={other_size, "input_type"})
        return settings | {"free_sides": self.needs_free_sides}
