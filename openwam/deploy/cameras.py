"""From the base64 pictures of an observation to the canvas that the policy was trained on."""

import io
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Self

from PIL import Image, UnidentifiedImageError
from pydantic import Field, NonNegativeInt, model_validator

from openwam.config import Settings
from openwam.dataloader.canvas import Canvas
from openwam.dataloader.settings import Count
from openwam.deploy.messages import ObsValidationError
from openwam.errors import listing, suggestion
from openwam.extras import import_extra
from openwam.pictures import FORMATS, PICTURE_ERRORS, open_picture, stretched
from openwam.processes import cores
from openwam.wire import CAMERA_SLOTS

MAX_IMAGE_PIXELS = 4096 * 4096
# One pool bounds the memory of decoded pictures, however many clients there are.
_decoders = ThreadPoolExecutor(min(cores(), 16), "decoder")

Pictures = dict[str, bytes]  # Slot -> an encoded picture.


class Camera(Settings):
    name: str
    """What the dataset calls it."""
    top: NonNegativeInt
    left: NonNegativeInt
    height: Count
    width: Count


class Layout(Settings):
    height: Count
    width: Count
    cameras: dict[str, Camera] = Field(min_length=1, max_length=64)
    """By the name that they have in a message, the head camera first."""

    @classmethod
    def of(cls, canvas: Canvas) -> Self:
        # Every tiling fills its places from the top left on.
        places = sorted([*(tile for _, tile in canvas._places), *canvas._empty_tiles])
        cameras = {
            _slot(places.index(tile), camera.name): Camera(name=camera.name, **tile._asdict())
            for camera, tile in canvas._places
        }
        return cls(height=canvas.shape[0], width=canvas.shape[1], cameras=cameras)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        for slot, camera in self.cameras.items():
            if camera.top + camera.height > self.height or camera.left + camera.width > self.width:
                raise ValueError(f"the tile of {slot} lies outside the canvas.")
        return self

    def checked(self, images: Mapping[str, str | None] | None) -> Pictures:
        """The pictures that the canvas shows. Their files are checked, but no pixel is decoded."""
        given = {slot: text for slot, text in (images or {}).items() if text is not None}
        valid = list(dict.fromkeys([*CAMERA_SLOTS, *self.cameras]))
        for slot in (slot for slot in given if slot not in valid):
            raise ObsValidationError(f"Unknown camera {slot!r:.80}. {suggestion(slot, valid)}")
        if CAMERA_SLOTS[0] not in given:
            raise ObsValidationError(f"`images` must hold {CAMERA_SLOTS[0]}, as a base64 PNG.")
        return {slot: _checked(slot, given[slot]) for slot in self.cameras if slot in given}

    def compose(self, pictures: Pictures) -> Image.Image:
        """A camera without a picture stays black."""
        canvas = Image.new("RGB", (self.width, self.height))
        for slot, tile in self.tiles(pictures).items():
            canvas.paste(tile, (self.cameras[slot].left, self.cameras[slot].top))
        return canvas

    def tiles(self, pictures: Pictures) -> dict[str, Image.Image]:
        def tile(slot: str) -> Image.Image:
            with _blaming(slot), open_picture(io.BytesIO(pictures[slot])) as picture:
                return stretched(picture, self.cameras[slot].height, self.cameras[slot].width)

        return dict(zip(pictures, _decoders.map(tile, pictures), strict=True))


def _slot(place: int, camera: str) -> str:
    """Places past the third have no name in the protocol, so they go by the camera's."""
    return CAMERA_SLOTS[place] if place < len(CAMERA_SLOTS) else camera


def _checked(slot: str, text: str) -> bytes:
    pybase64 = import_extra("pybase64", "serve")
    with _blaming(slot):
        try:
            encoded = pybase64.b64decode(text, validate=True)
        except ValueError:  # Some encoders wrap their lines.
            encoded = pybase64.b64decode(text, validate=False)
        with open_picture(io.BytesIO(encoded)) as picture:
            if picture.width * picture.height > MAX_IMAGE_PIXELS:
                raise ValueError(
                    f"{picture.height}x{picture.width} is over the limit of "
                    f"{MAX_IMAGE_PIXELS} pixels"
                )
            picture.verify()
    return encoded


@contextmanager
def _blaming(slot: str) -> Iterator[None]:
    try:
        yield
    except (*PICTURE_ERRORS, IndexError) as error:
        is_unknown = isinstance(error, UnidentifiedImageError)
        raise ObsValidationError(
            f"{slot} cannot be read: {f'it is none of {listing(FORMATS)}' if is_unknown else error}"
            ". Send a whole RGB image file, in plain base64."
        ) from None
