"""Learn from an open project's marks. A building that was encoded once is never encoded again."""

from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from damagemap import stages
from damagemap.encoding.weights import Weights
from damagemap.event import Event
from damagemap.model import Finder
from damagemap.settings import Settings
from damagemap.survey.survey import BlockRows, Survey, outside_area
from damagemap.survey.workspace import Workspace
from tiles.errors import InputError
from tiles.grid import LONLAT
from tiles.masks import Quality


def limited_to(event: Event, area: Any) -> Event:
    """`area` is a polygon in longitude and latitude, or None for all."""
    if area is None:
        return event
    pair = event.pair
    inside = pair.grid.to_pixels(area, LONLAT)
    if pair.area_of_interest is not None:
        inside = inside.intersection(pair.area_of_interest)
    region = pair.region.intersection(inside)
    if not region.area:
        raise InputError("The area", "does not overlap the imagery", "Draw it again")
    return replace(event, pair=replace(pair, region=region, area_of_interest=inside))


def _survey_within(
    whole: Event, part: Event, settings: Settings, space: Workspace, weights: Weights
) -> Survey:
    """Blocks keep the whole scene's key, so that a changed area reuses them."""
    assert whole.footprints is not None
    outside = outside_area(part.pair, whole.footprints)

    def touching(blocks: list[BlockRows]) -> list[BlockRows]:
        return [block for block in blocks if not all(outside[rows].all() for _, rows in block)]

    survey = stages.survey_event(whole, None, settings, space, weights, touching)
    quality = np.where(outside, Quality.OUTSIDE_AREA, survey.quality)
    return replace(survey, pair=part.pair, quality=quality)


def retrain(
    event: Event,
    area: shapely.Geometry | None,
    settings: Settings,
    weights: Weights,
    finder: Finder | None,
    space: Workspace,
) -> tuple[Event, stages.Assessment]:
    """Without footprints, a `finder` that is given is kept, and with it the buildings."""
    part = limited_to(event, area)
    finder = finder or stages.learn_finder_if_needed(part, settings, weights, space)

    def surveyor(weights: Weights) -> Survey:
        if finder:
            return stages.survey_event(part, finder, settings, space, weights)
        return _survey_within(event, part, settings, space, weights)

    assessment = stages.learn(part, surveyor, weights, settings, space)
    return part, replace(assessment, model=replace(assessment.model, finder=finder))
