"""What candidate filters see in a case: as a volume, a picture or a contact sheet."""

import io
import math

import numpy as np
import torch
from PIL import Image, ImageDraw

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array, Grid, resample
from gliomark.cases.separable import averaged
from gliomark.cases.sequences import Sequence
from gliomark.errors import InputError
from gliomark.flim.encoder import Layer, pool
from gliomark.flim.gallery import Gallery

_WINDOW = (-4, 6)
_ACTIVE, _SELECTED = np.array([255, 170, 0]), (0, 220, 120)
_CAPTION_HEIGHT = 14


class Activations:
    """One layer's view of one case."""

    @torch.no_grad()
    def __init__(self, gallery: Gallery, sequence: Sequence, layer: int, case: Case) -> None:
        self._candidates = gallery.candidates(sequence, layer)
        if sequence not in case.sequences:
            raise InputError(f"{case.id} has no {sequence.caption} scan.")
        self._case, self._scan = case, case.image[..., sequence.channel].astype(np.float32)
        coarse = averaged(torch.from_numpy(self._scan), gallery.design.scale)[None, None]
        self._input = (
            pool(gallery.encoder(sequence, layer - 1)(coarse)[-1]) if layer > 1 else coarse
        )
        self._step = gallery.design.scale * 2 ** (layer - 1)
        self._grid = case.working.pooled(self._step)

    @torch.no_grad()
    def volume(self, number: int, grid: Grid) -> Array:
        """A filter's activation, float32 on a grid, and zero outside the head."""
        coarse = Layer(self._candidates.bank.subset([number]))(self._input)[0, 0].numpy()
        fine = resample(coarse, self._grid, self._case.working, linear=True) * self._case.head
        return resample(fine, self._case.working, grid, linear=True)

    def picture(self, number: int, height: int) -> bytes:
        """A PNG of one filter on the axial slice with this working index."""
        return encode_png(self._tiles([number], height)[0])

    def contact_sheet(self, captions: dict[int, str], height: int) -> Image.Image:
        """Filters side by side, the selected ones first and framed."""
        selected = self._candidates.selected
        numbers = sorted(captions, key=lambda number: number not in selected)
        tiles = self._tiles(numbers, height)
        columns = math.ceil(math.sqrt(1.5 * len(tiles)))
        width, pitch = tiles[0].width + 4, tiles[0].height + _CAPTION_HEIGHT + 4
        sheet = Image.new("RGB", (columns * width, math.ceil(len(tiles) / columns) * pitch))
        pen = ImageDraw.Draw(sheet)
        for place, (number, tile) in enumerate(zip(numbers, tiles, strict=True)):
            x, y = place % columns * width, place // columns * pitch
            sheet.paste(tile, (x + 2, y + 2))
            pen.text((x + 5, y + 2 + tile.height), captions[number], "white")
            if number in selected:
                pen.rectangle((x, y, x + width - 2, y + pitch - 2), outline=_SELECTED, width=2)
        return sheet

    @torch.no_grad()
    def _tiles(self, numbers: list[int], height: int) -> list[Image.Image]:
        level = height // self._step
        low = max(level - 1, 0)
        slabs = Layer(self._candidates.bank.subset(numbers))(self._input[..., low : level + 2])
        planes = slabs[0, ..., level - low].numpy().repeat(self._step, 1).repeat(self._step, 2)
        head = self._case.head[..., height]
        grey = np.interp(self._scan[..., height], _WINDOW, (0, 255))[..., None]
        tiles = []
        for plane in planes[:, : head.shape[0], : head.shape[1]] * head:
            strength = 0.85 * (plane / (np.percentile(plane, 99) + 1e-6)).clip(0, 1)[..., None]
            pixels = (grey * (1 - strength) + _ACTIVE * strength).astype(np.uint8)
            # As radiologists view it: anterior at the top, and the patient's right on the left.
            tiles.append(Image.fromarray(pixels.swapaxes(0, 1)[::-1, ::-1]))
        return tiles


def encode_png(picture: Image.Image) -> bytes:
    stream = io.BytesIO()
    picture.save(stream, "PNG", compress_level=1)
    return stream.getvalue()
