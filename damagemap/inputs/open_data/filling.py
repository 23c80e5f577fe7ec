"""Fill a box with imagery: each place gets the best image that shows it."""

from datetime import date
from typing import Any, NamedTuple

import shapely

from damagemap.inputs.open_data.acquisitions import (
    Acquisition,
    cloud_percent,
    is_black_and_white,
    off_nadir,
    resolution_m,
)
from damagemap.inputs.open_data.stac import Listed
from tiles.errors import InputError
from tiles.grid import area_km2

FIRST_WEEK_DAYS = 7  # later, floods have drained and roofs are under tarpaulins
MOSTLY_CLOUD_PERCENT = 50
COARSE_M = 1.0
GOOD_ANGLE = 30
# Each of these is as bad as waiting one day more. Before the event, a season is.
CLOUD_PERCENT_A_DAY, DEGREES_A_DAY, DAYS_BEFORE_A_DAY = 5, 5, 90
# What a catalog does not state is taken as usual, and not as perfect.
USUAL_CLOUD_PERCENT, USUAL_ANGLE = 15, 35
SMALLEST_PIECE_KM2 = 0.002


class Piece(NamedTuple):
    """The ground that is taken from one image."""

    acquisition: Acquisition
    image: Listed
    ground: Any


def fill(
    found: list[Acquisition], phase: str, wanted: str | None, area: Any, event_day: date
) -> list[Piece]:
    """Choose one side's pieces, the best first. `wanted` limits it to these ids or dates."""
    images = [(each, image) for each in _allowed(found, phase, wanted) for image in each.items]
    images.sort(key=lambda pair: _drawbacks(pair[0], pair[1], phase, event_day))
    pieces: list[Piece] = []
    left = area
    for acquisition, image in images:
        ground = left.intersection(image.outline).buffer(0)
        is_new_pass = all(piece.acquisition is not acquisition for piece in pieces)
        # A sliver is not worth another pass, but the tiles of one pass must leave no gap.
        if area_km2(ground) > (SMALLEST_PIECE_KM2 if is_new_pass and pieces else 0):
            pieces.append(Piece(acquisition, image, ground))
            left = left.difference(image.outline)
    return pieces


def ground_of(pieces: list[Piece]) -> Any:
    return shapely.union_all([piece.ground for piece in pieces])


def _allowed(found: list[Acquisition], phase: str, wanted: str | None) -> list[Acquisition]:
    if not wanted:
        return [each for each in found if each.phase == phase]
    if wanted.lower() == "none":
        return []
    is_one_id = any(each.id == wanted for each in found)
    names = {wanted} if is_one_id else set(map(str.strip, wanted.split(",")))
    if unknown := names - {key for each in found for key in (each.id, each.date)}:
        cause = f"{min(unknown)!r} is not listed for this box"
        raise InputError(f"--{phase}", cause, "Give ids or dates that --list shows")
    return [each for each in found if names & {each.id, each.date}]


def _drawbacks(
    acquisition: Acquisition, image: Listed, phase: str, event_day: date
) -> tuple[Any, ...]:
    """Rank an image. One with any of the grave drawbacks only fills what the others leave."""
    days = abs((date.fromisoformat(acquisition.date) - event_day).days)
    cloud, angle = cloud_percent(image), off_nadir(image)
    cloud = USUAL_CLOUD_PERCENT if cloud is None else cloud
    angle = USUAL_ANGLE if angle is None else angle
    grave = (
        is_black_and_white(image),
        cloud > MOSTLY_CLOUD_PERCENT,
        (resolution_m(image) or COARSE_M) > COARSE_M,
        phase == "post" and days > FIRST_WEEK_DAYS,
    )
    delay = days if phase == "post" else days / DAYS_BEFORE_A_DAY
    delay += cloud / CLOUD_PERCENT_A_DAY + max(angle - GOOD_ANGLE, 0) / DEGREES_A_DAY
    return *grave, delay, acquisition.id
