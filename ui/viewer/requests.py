"""What all of a run's routes share."""

from typing import Annotated

from fastapi import Depends, HTTPException
from pydantic import Field
from starlette.requests import Request

from ui.viewer.registry import ServedRun

Longitude = Annotated[float, Field(ge=-180, le=191)]  # a map across 180° runs on past it
Latitude = Annotated[float, Field(ge=-90, le=90)]
Name = Annotated[str, Field(min_length=1, max_length=80)]


def _served(run: str, request: Request) -> ServedRun:
    served: ServedRun | None = request.app.state.registry.served(run)
    if served is None:
        raise HTTPException(404, "There is no such run here.")
    return served


Served = Annotated[ServedRun, Depends(_served)]
