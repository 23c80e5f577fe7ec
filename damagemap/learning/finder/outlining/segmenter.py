"""SAM 2.1, a pretrained segmenter: from a point to the outlines of what stands there."""

import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import Sam2Model
from transformers.utils import logging

from damagemap.core.progress import Progress, silent
from damagemap.core.settings import Settings
from damagemap.learning.encoders.choice import LARGEST_ERROR
from damagemap.learning.encoders.devices import has_bfloat16, on_device, present_device
from damagemap.learning.encoders.pretrained import segmenter_folder
from damagemap.learning.encoders.spec import PIXEL_MEAN, PIXEL_STD
from damagemap.learning.finder.outlining.masks import Mask, masks_of
from tiles.errors import InputError
from tiles.grid import Array, Window

Result = TypeVar("Result")
TOKEN_PX = 16
SCALES = (4, 2, 1)  # the places of each feature map along one token
TRAINED_TOKENS = 64  # along a side of the images that it was trained on
# The decoder sees only a window around each point, in tokens. That is fifty times faster than a
# whole image. A mask that fills the small window is tried again in the large one.
SMALL_WINDOW, LARGE_WINDOW = 10, 22
LEAST_QUALITY_TO_RETRY = 0.3
POINTS_AT_ONCE = 16
_opening = threading.Lock()


class Embedding(NamedTuple):
    """The segmenter's features of one image."""

    window: Window
    maps: list[Tensor]  # (channels, rows, columns), at each of SCALES


class Segmenter:
    """The network on one device. Any number of threads may use it."""

    def __init__(self, folder: Path, device: str, half: torch.dtype | None) -> None:
        # The file also holds layers for video, and transformers would warn that they are unused.
        logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        try:
            network: Any = Sam2Model.from_pretrained(folder, local_files_only=True)
        except Exception as error:  # each file format's library raises its own
            cause = f"cannot be read as the segmenter ({str(error).splitlines()[0]})"
            raise InputError(folder, cause, "Download it again", "machine") from error
        self._device, self._dtype, self.warning = device, half or torch.float32, ""
        self._network = self._run(lambda: network.to(device).requires_grad_(False))
        self._places = self._run(network.get_image_wide_positional_embeddings).to(self._dtype)
        for part in (network.vision_encoder, network.mask_decoder):
            self._run(partial(part.to, self._dtype))

    def embed(self, rgb: Array, window: Window) -> Embedding:
        """Compute the features of an image that shows `window`. Its sides are multiples of 32."""
        network = self._network

        def embed() -> list[Tensor]:
            pixels = torch.from_numpy((rgb / 255 - PIXEL_MEAN) / PIXEL_STD).to(self._dtype)
            image = pixels.to(self._device).permute(2, 0, 1)[None]
            fine, middle, coarse = network.vision_encoder(image).fpn_hidden_states
            coarse = coarse + network.no_memory_embedding.view(1, -1, 1, 1).to(self._dtype)
            decoder = network.mask_decoder
            return [decoder.conv_s0(fine)[0], decoder.conv_s1(middle)[0], coarse[0]]

        return Embedding(window, self._run(embed))

    def features(self, embedding: Embedding) -> Array:
        """Join the maps into (rows, columns, channels), with one place for each 8 pixels."""

        def joined() -> Array:
            fine, middle, coarse = (each[None].float() for each in embedding.maps)
            coarse = functional.interpolate(coarse, scale_factor=2, mode="bilinear")
            maps = torch.cat([functional.avg_pool2d(fine, 2), middle, coarse], dim=1)
            return maps[0].permute(1, 2, 0).cpu().numpy().astype(np.float16)

        return self._run(joined)

    def masks_at(self, embedding: Embedding, points_px: Array) -> list[list[Mask]]:
        """Return up to three closed masks for each point. A road or a field gets none."""
        found = self._masks(embedding, points_px, SMALL_WINDOW)
        best = [max(masks, key=lambda mask: mask.quality, default=None) for masks in found]
        again = [
            i for i, m in enumerate(best) if m and m.is_open and m.quality > LEAST_QUALITY_TO_RETRY
        ]
        for i, masks in zip(
            again, self._masks(embedding, points_px[again], LARGE_WINDOW), strict=True
        ):
            found[i] = masks
        return [[mask for mask in masks if not mask.is_open] for masks in found]

    def _masks(self, embedding: Embedding, points_px: Array, tokens: int) -> list[list[Mask]]:
        found, image = [], embedding.window
        for start in range(0, len(points_px), POINTS_AT_ONCE):
            points = points_px[start : start + POINTS_AT_ONCE]
            corners = np.round((points - image[:2]) / TOKEN_PX).astype(int) - tokens // 2
            scores, qualities = self.decode(embedding, points, corners, tokens)
            for point, corner, own, quality in zip(points, corners, scores, qualities, strict=True):
                col, row = (corner * TOKEN_PX + image[:2]).tolist()
                window = Window(col, row, tokens * TOKEN_PX, tokens * TOKEN_PX)
                found.append(masks_of(own, quality, point, window, image))
        return found

    def decode(
        self, embedding: Embedding, points_px: Array, corners: Array, tokens: int
    ) -> tuple[Array, Array]:
        """Return three maps of log-odds for each point, and the quality that it expects of each.

        `corners` holds the first token of each point's window.
        """
        network, count = self._network, len(points_px)
        # Each window is given the place codes of the middle of a whole image.
        first = (TRAINED_TOKENS - tokens) // 2
        in_image = points_px - embedding.window[:2] + (first - corners) * TOKEN_PX - 0.5

        def decode() -> tuple[Array, Array]:
            fine, middle, coarse = (
                torch.stack([_cut(each, corner * scale, tokens * scale) for corner in corners])
                for each, scale in zip(embedding.maps, SCALES, strict=True)
            )
            points = torch.tensor(in_image[:, None, None], dtype=torch.float32, device=self._device)
            labels = torch.ones(count, 1, 1, dtype=torch.int, device=self._device)
            prompts, _ = network.prompt_encoder(points, labels, None, None)
            places = self._places[..., first : first + tokens, first : first + tokens]
            no_mask = network.prompt_encoder.no_mask_embed.weight.view(1, -1, 1, 1)
            scores, qualities, *_ = network.mask_decoder(
                image_embeddings=coarse,
                image_positional_embeddings=places.expand(count, -1, -1, -1),
                sparse_prompt_embeddings=prompts.to(self._dtype),
                dense_prompt_embeddings=no_mask.to(self._dtype),
                multimask_output=True,
                high_resolution_features=[fine, middle],
            )
            return scores[:, 0].float().cpu().numpy(), qualities[:, 0].float().cpu().numpy()

        return self._run(decode)

    def _run(self, work: Callable[[], Result]) -> Result:
        def without_gradients() -> Result:
            torch.set_num_threads(1)  # each core has its own block to work on
            with torch.no_grad():
                return work()

        return on_device(self._device, without_gradients)


def _cut(maps: Tensor, corner: Array, side: int) -> Tensor:
    """Cut out a square, with zeros where it leaves the maps."""
    left, top = corner.tolist()
    rows, cols = maps.shape[1:]
    return functional.pad(maps, (-left, left + side - cols, -top, top + side - rows))


def open_segmenter(settings: Settings, progress: Progress = silent) -> Segmenter:
    """Return this machine's segmenter. It is loaded once, and downloaded if need be."""
    with _opening:
        folder = segmenter_folder(settings.weights, progress)
        device = present_device(settings.device)
        return _opened(folder, device, settings.precision)


@cache
def _opened(folder: Path, device: str, precision: str) -> Segmenter:
    warning = ""
    halves = [torch.float16, None] if device == "cuda" and precision == "auto" else [None]
    for half in halves if device != "cpu" else ():
        try:
            return proven(Segmenter(folder, device, half), Segmenter(folder, "cpu", None))
        except (RuntimeError, AssertionError) as error:
            warning = (
                f"The {device} device failed the segmenter's test "
                f"({str(error).splitlines()[0][:150]}), so the CPU drew the outlines."
            )
    is_half = precision == "auto" and has_bfloat16("cpu")
    segmenter = Segmenter(folder, "cpu", torch.bfloat16 if is_half else None)
    segmenter.warning = warning
    return segmenter


def proven(segmenter: Segmenter, exact: Segmenter) -> Segmenter:
    """Return the segmenter. Raises RuntimeError if it disagrees with the exact one."""
    window, middle = Window(0, 0, 160, 160), np.array([[80.0, 80.0]])
    image = np.random.default_rng(0).integers(60, 100, (*window.shape, 3))
    image[60:100, 50:110] += 100
    result, expected = (
        each.decode(each.embed(image, window), middle, np.zeros((1, 2), int), SMALL_WINDOW)[0]
        for each in (segmenter, exact)
    )
    if not np.linalg.norm(result - expected) < LARGEST_ERROR * np.linalg.norm(expected):
        raise RuntimeError("its results differ from the CPU's")
    return segmenter
