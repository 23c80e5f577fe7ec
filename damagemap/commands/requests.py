"""One request for each verb: all of its options, with their help and their bounds.

To give a verb a new flag, add a field here. Every front end then offers it.
"""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from damagemap.core.config_files import Text
from damagemap.core.flags import Flag, flag, flags_in, flags_of
from damagemap.core.settings import Language, Settings, load_settings
from damagemap.core.status import Goal
from damagemap.inputs.files import Files, Inputs, Reading
from tiles.errors import InputError

RunFolder = str | os.PathLike[str]  # or a `Run`


class Format(NamedTuple):
    """A kind of export."""

    suffix: str
    family: Literal["table", "sheet", "web map", "zip", "field pack", "package", "questions"]


FORMATS = {
    "pdf": Format(".pdf", "sheet"),
    "png": Format(".png", "sheet"),
    "html": Format(".html", "web map"),
    "crew-list": Format(".html", "table"),
    "csv": Format(".csv", "table"),
    "gpx": Format(".gpx", "table"),
    "geojson": Format(".geojson", "table"),
    "shp": Format(".zip", "table"),
    "kml": Format(".kml", "table"),
    "parquet": Format(".parquet", "table"),
    "zip": Format(".zip", "zip"),
    "gpkg": Format(".gpkg", "table"),
    "field-pack": Format(".zip", "field pack"),
    "package": Format(".zip", "package"),
    "answer-sheets": Format(".zip", "questions"),
}
# The formats, or their families, on which a flag has an effect. Other flags go with any.
FLAG_FORMATS = {
    "only": ("table", "field pack"),
    "area": ("table", "field pack", "questions"),
    "teams": ("field pack", "questions"),
    **dict.fromkeys(("stops", "day"), ("field pack",)),
    **dict.fromkeys(("goal", "alike", "size"), ("questions",)),
    "per_area": ("pdf",),
    "imagery": ("web map",),
    "keep_columns": ("table", "zip", "package"),
}
EVENT_TOPICS = ("post", "pre", "footprints", "area", "bands", "crs", "machine", "publication")
if TYPE_CHECKING:
    FormatName = str
else:
    FormatName = Literal[*FORMATS]


def _as_words(given: str | Sequence[str] | None) -> list[str]:
    """Split a text, or each of several, at its commas."""
    texts = [given] if isinstance(given, str) else given or ()
    return [word.strip() for text in texts for word in text.split(",") if word.strip()]


Texts = Annotated[tuple[str, ...], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)]
Listed = Annotated[tuple[str, ...], BeforeValidator(_as_words)]


class Request(BaseModel):
    """A verb's options. Its docstring is its help."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    # The groups of flags that it takes, beside those of the topics "own" and "local". The viewer's
    # forms leave the local ones out.
    topics: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def flags(cls) -> list[Flag]:
        return [each for each in flags_in(cls) if each.topic in ("own", "local", *cls.topics)]

    @classmethod
    def of(cls, **options: Any) -> Self:
        """Check the options, or stop at the first that is wrong. None stands for the default."""
        flags = {each.name: each for each in cls.flags()}
        reading = options.pop("reading", None) or ()  # in Python, a `Reading` stands for its flags
        values = {name: value for name, value in reading if name in flags} | options
        given = {name: value for name, value in values.items() if value is not None}
        for name, value in given.items():
            if name not in flags:
                raise InputError(spelt(name), "is not known", f"Choose among {', '.join(flags)}")
            given[name] = value.lower() if flags[name].choices and isinstance(value, str) else value
        try:
            return cls(**given)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = "is missing" if fault["type"] == "missing" else f"cannot be {fault['input']!r}"
            fix = fault["msg"].replace("Input", "It").replace("Field required", "Give it")
            raise InputError(spelt(str(fault["loc"][0])), cause, fix) from error

    def given(self, names: Iterable[str]) -> dict[str, Any]:
        """Return those of these options that were given."""
        return {name: getattr(self, name) for name in names if name in self.model_fields_set}

    @property
    def reading(self) -> Reading:
        return Reading(**self.given(Reading.model_fields))

    @property
    def machine(self) -> dict[str, Any]:
        return self.given(flags_of(Settings, "machine"))


def spelt(name: str) -> str:
    return f"--{name.replace('_', '-')}"


class Change(Request, Settings, Inputs):
    """With no marks yet, rank the buildings by change. `review` goes on from it."""

    topics: ClassVar[tuple[str, ...]] = (*EVENT_TOPICS, "learner")
    config: Text = flag("local", "A preset (default, full) or a YAML file.", default="default")
    overwrite: bool = flag("local", "Replace results of other inputs.", default=False)

    @property
    def inputs(self) -> Inputs:
        return Inputs(**self.given(Inputs.model_fields))

    @property
    def settings(self) -> Settings:
        return load_settings(self.config, **self.given(Settings.model_fields))


class Predict(Change):
    """Map an event with a saved model. Needs no network."""

    topics = EVENT_TOPICS
    model: Text = flag("local", "A saved model.", kind="file", default=...)


class Map(Change):
    """Learn from marks, and map the event."""

    topics = (*Change.topics, "marks", "pairs", "grades", "learning")
    model: Text | None = flag("local", "A saved model to adapt.", "Model to adapt", "file")


class Update(Request, Settings, Inputs):
    """Make a run's next version, from a later scene, from visits or from more marks."""

    topics = ("post", "marks", "bands", "crs", "grades", "machine")
    post: Text | None = flag("post", "A later scene.", "A later scene", "scene")  # type: ignore[assignment]
    correct: bool = flag(
        "own",
        "These visits replace their team's earlier ones to the same buildings.",
        "It corrects what its author said before",
        default=False,
    )
    find_again: bool = flag(
        "own",
        "Search for buildings again, taught by all corrections; or fill the footprints' gaps.",
        "Search for more buildings",
        default=False,
    )


class Answering(Request, Settings, Reading):
    topics = ("crs", "grades", "machine")
    answers: Files = flag("local", "The filled-in sheet, or a graded layer. May be repeated.")
    correct: bool = flag("local", "The answers replace their author's earlier ones.", default=False)
    missed: Files = flag("local", "Damaged buildings without an outline on the squares, or none.")
    lang: Language | None = flag("own", "The sheet's, in place of the run's own.", "Language")


class Toward(BaseModel):
    """What a review asks about."""

    goal: Goal = flag(
        "own",
        "count: a count within ±10%. find: nine in ten of the damage. settle: all that is open.",
        default="count",
    )
    area: str | None = flag("own", "Only the area of this name or code.")
    alike: bool = flag(
        "own", "Show many that look alike at once.", "As contact sheets", default=False
    )


class Review(Answering, Toward):
    """Answer for the buildings that lead to a goal. It says how many more each goal needs."""

    size: int | None = flag("own", "How many buildings to ask about next: 10, or 48 alike.", ge=1)
    photos: bool = flag("local", "Put the field teams' photos into the page too.", default=False)


class Audit(Answering):
    """Check a random sample, for a count that can be quoted."""

    size: int = flag("own", "How many buildings to draw, if none are yet.", default=200, ge=50)
    again: bool = flag("own", "Draw a new sample. Earlier answers stay.", default=False)


class Report(Request, Settings, Reading):
    """Write the outputs again. All that is given stays with the run; `none` removes a file."""

    topics = ("publication", "crs", "dates", "places", "columns", "cut")
    areas: Files = flag("places", "Polygons to total by.", "Areas, such as wards", "layer")
    population: Files = flag(
        "places",
        "Rasters, hexagons or points with people; or a column of the footprints.",
        "Population, such as WorldPop, GHS-POP or Kontur",
        "scene",
    )
    facilities: Files = flag(
        "places", "Points or polygons.", "Facilities, with a name and a kind", "layer"
    )
    context: Files = flag("own", "Lines and places to draw.", "Roads, coast or places", "layers")
    logo: Files = flag("own", "A PNG or JPEG.", kind="file")
    areas_layer: str | None = flag("columns", "By default, the finest.", "Layer with the areas")
    area_name: str | None = flag("columns", "A column of the areas.", "Column with their names")
    area_code: str | None = flag("columns", "A column of the areas.", "Column with their codes")
    population_column: str | None = flag("columns", "In hexagons or points.", "Column with people")
    facility_name: str | None = flag("columns", "A column of theirs.", "Column with facility names")
    pre_date: str | None = flag("dates", "That of the scene from before.", "Date before", "date")
    post_date: str | None = flag("dates", "That of the latest scene.", "Date after", "date")
    event_date: str | None = flag("publication", "As YYYY-MM-DD.", "Day of the event", "date")
    lang: Language | None = flag("publication", "The language of what is published.", "Language")
    title_in: Texts = flag(
        "own", "As fr=TITLE. May be repeated.", "Title in another language, as fr=…", default=()
    )
    threshold: float | None = flag("cut", "The two-class cut; 0 for the model's own.", ge=0, lt=1)
    decide: Literal["sure", "all"] | None = flag(
        "cut", "all: decide every building by the threshold, even without grounds. sure: do not."
    )


class Export(Request, Toward):
    """Write a run's buildings, its map sheet, a field pack, or all of it."""

    format: FormatName = flag(
        "local",
        "The sheet: pdf or png. A web map: html. For crews: field-pack or crew-list. To publish: "
        "package. For volunteers: answer-sheets. The whole run: zip. The rest hold the buildings.",
        default=...,
    )
    only: Listed = flag("own", "Only this status, grade or change; or the zones.", default=())
    teams: int = flag("own", "How many teams or volunteers share the work.", default=1, ge=1)
    stops: int = flag("own", "Each team's, in a field pack.", default=40, ge=1, le=500)
    day: int = flag("own", "Day 2 goes on after the stops of day 1.", default=1, ge=1)
    size: int = flag("own", "Each volunteer's buildings.", "Questions", default=96, ge=1, le=1000)
    paper: Literal["a4", "a3"] = flag("local", "The sheet's size.", default="a4")
    per_area: bool = flag("local", "Add a page for each area to the PDF.", default=False)
    imagery: bool = flag("local", "Put the imagery into the web map.", default=False)
    lang: Language | None = flag("own", "In place of the run's own language.", "Language")
    keep_columns: Listed = flag(
        "local", "The user's own columns that may leave the run. By default, none.", default=()
    )
    overwrite: bool = flag("local", "Replace the file.", default=False)

    def takes(self, name: str) -> bool:
        """Whether this flag has an effect on the format."""
        formats = FLAG_FORMATS.get(name, (self.format,))
        return self.format in formats or FORMATS[self.format].family in formats


class Fetch(Request):
    """Save the open imagery and footprints of a box. This goes online."""

    aoi: Files = flag("own", "WEST,SOUTH,EAST,NORTH, or a polygon file.", "Box", "box")
    event_date: str | None = flag("own", "As YYYY-MM-DD.", "Date of the event", "date")
    pre: Text | None = flag("own", "Ids or dates from the list, or none.", "Images from before")
    post: Text | None = flag("own", "Ids or dates from the list.", "Images from after")
    footprints: Literal["overture", "osm", "none"] = flag("own", "Whose.", default="overture")
    full_resolution: bool = flag("own", "Keep pixels finer than the mapped 0.5 m.", default=False)


class Relink(Request):
    """Say where a run's scenes have moved to."""

    pre: Text | None = flag("own", "Where the scene from before is now.")
    post: Files = flag("own", "Where a scene from after is now, of any version. May be repeated.")
    cloud_mask: Text | None = flag("own", "Where the latest scene's cloud mask is now.")


class Evaluate(Request, Reading):
    """Score a run against graded buildings, leaving out the marked ones."""

    topics = ("crs", "grades")


class Inspect(Request, Reading):
    """Say how each file will be read, and what is wrong with it."""

    topics = ("bands", "crs", "grades", "footprints")
    post: Text | None = flag("own", "The scene that vector files belong to.")


class Batch(Request, Settings):
    """Map many events. A rerun does only what is missing or changed."""

    topics = ("machine",)
    workers: int | None = flag("own", "Start this many local Dask workers.", ge=1)
    scheduler: str | None = flag("own", "The address of a Dask scheduler to join.")
    overwrite: bool = flag("own", "Replace results of other inputs.", default=False)


class OnThisMachine(Request, Settings):
    topics = ("machine",)
