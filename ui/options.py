"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _in(panel: str, text: str, **more: Any) -> Any:
    return typer.Option(help=text, rich_help_panel=panel, show_default=False, **more)


FILES, HOW, UNCLEAR = "Files", "How to map", "If a file is ambiguous"
PUBLISHED = "What the outputs say"

Post = Annotated[str, _in(FILES, "The scene from after: a file, folder, glob, URL or STAC item.")]
Pre = Annotated[str | None, _in(FILES, "The scene from before.")]
Footprints = Annotated[
    list[str] | None,
    _in(
        FILES,
        (
            "Building outlines; or overture or osm, to fetch them. Without any, buildings are "
            "found in the imagery."
        ),
    ),
]
Marks = Annotated[
    list[str] | None,
    _in(FILES, "Buildings known to be damaged, or a graded layer. May be repeated."),
]
FieldMarks = Annotated[
    list[str] | None, _in(FILES, "The same from visits, which outrank the others. May be repeated.")
]
Answers = Annotated[
    list[str] | None, _in(FILES, "The filled-in sheet, or a graded layer. May be repeated.")
]
EventDate = Annotated[
    str | None, _in(FILES, "As YYYY-MM-DD. OpenStreetMap is read as it was before it.")
]
Pairs = Annotated[
    str | None, _in(FILES, "For nSU: pairs of alike buildings, as lines or a table of ids.")
]
Aoi = Annotated[
    str | None, _in(FILES, "Map only this area: a polygon file, or WEST,SOUTH,EAST,NORTH.")
]
CloudMask = Annotated[
    str | None, _in(FILES, "Cloud in the post scene: a raster (not 0 = cloud) or polygons.")
]
OutRun = Annotated[Path, _in(FILES, "The run folder to write.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace results of other inputs.")]
RunFolder = Annotated[Path, typer.Argument(help="A run folder.", show_default=False)]

Config = Annotated[str, _in(HOW, "A preset (default, full) or a YAML file of settings.")]
Learner = Annotated[str | None, _in(HOW, "ncpu (the default), nsu or nnpu.")]
NsuHead = Annotated[str | None, _in(HOW, "linear (the default) or deep.")]
Prior = Annotated[float | None, _in(HOW, "The damaged share of all buildings, if you know it.")]
WrongShare = Annotated[
    float | None, _in(HOW, "For nSU: the share of marks or pairs that are wrong.")
]
Adapt = Annotated[Path | None, _in(HOW, "A saved model to adapt with these marks.")]
Seed = Annotated[int | None, _in(HOW, "The same seed gives the same map.")]
Device = Annotated[str | None, _in(HOW, "auto (the default), cpu, cuda or mps.")]
Weights = Annotated[
    Path | None, _in(HOW, "A folder with the backbone's weights, for a machine offline.")
]

Bands = Annotated[str | None, _in(UNCLEAR, "The red, green and blue bands, such as 3,2,1.")]
PreBands = Annotated[str | None, _in(UNCLEAR, "The same for the pre scene, where it differs.")]
Crs = Annotated[str | None, _in(UNCLEAR, "The coordinate system of files that state none.")]
Day = Annotated[str | None, _in(UNCLEAR, "When the scene was taken, as YYYY-MM-DD.")]
GradeColumn = Annotated[
    str | None, _in(UNCLEAR, "The column with the grade; none if all rows are damaged.")
]
MinGrade = Annotated[str | None, _in(UNCLEAR, "The lowest grade that counts as damaged.")]
Values = Annotated[str | None, _in(UNCLEAR, "Values of that column, separated by commas.")]
Layer = Annotated[str | None, _in(UNCLEAR, "The layer or sheet to read.")]


Title = Annotated[str | None, _in(PUBLISHED, "The map's title; by default the folder's name.")]
EventId = Annotated[str | None, _in(PUBLISHED, "The event's id, such as its GLIDE number.")]
Organisation = Annotated[str | None, _in(PUBLISHED, "Who issues the map.")]
Credit = Annotated[str | None, _in(PUBLISHED, "Whose imagery it is, if its files do not say.")]
Licence = Annotated[str | None, _in(PUBLISHED, "The imagery's licence, if its files do not say.")]
