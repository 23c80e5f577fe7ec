"""What all of a run's routes share."""

import time
from typing import Annotated

from fastapi import Depends, HTTPException
from pydantic import BaseModel, Field
from starlette.requests import Request

from damagemap.commands.viewer import ServedRun, Speaker

Longitude = Annotated[float, Field(ge=-180, le=191)]  # a map across 180° runs on past it
Latitude = Annotated[float, Field(ge=-90, le=90)]
Name = Annotated[str, Field(min_length=1, max_length=80)]


class Signed(BaseModel):
    """The part of a request that says who sends it."""

    person: Name | None = None  # a browser's lasting id; without one, the name stands for it
    by: Name | None = None
    seen: int | None = None  # the version of the map on this person's screen
    token: Name | None = None  # the same if the request is sent again

    @property
    def speaker(self) -> Speaker:
        """A program that does not say who it is, is taken to know the map as it is."""
        person = self.person or self.by
        return Speaker(person, self.by, self.seen if person else time.time_ns() // 1000, self.token)


def _served(run: str, request: Request) -> ServedRun:
    served: ServedRun | None = request.app.state.registry.served(run)
    if served is None:
        raise HTTPException(404, "There is no such run here.")
    if served.latest and request.method != "GET" and "/downloads/" not in request.url.path:
        raise HTTPException(403, "An earlier version cannot be changed. Open the latest one.")
    return served


Served = Annotated[ServedRun, Depends(_served)]
