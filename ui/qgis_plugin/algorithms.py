"""The Processing algorithms. Each gathers flags, and runs one verb of the command."""

from __future__ import annotations

from pathlib import Path
from typing import Any, ClassVar

from qgis import core

from .command import Child, Message
from .parameters import (
    Box,
    Choice,
    File,
    Folder,
    Given,
    Parameter,
    Raster,
    Switch,
    Tiles,
    Vector,
    Vectors,
)
from .results import show_run

RUN = Folder("run", "The run's folder", optional=False)
LOAD = "LOAD"
AFTER = [
    Raster("post", "Scene from after"),
    Tiles("post", "Or a folder of tiles from after", advanced=True),
    Parameter("post-date", "Date after (YYYY-MM-DD)", advanced=True),
    Vector("cloud-mask", "Cloud on the scene from after", advanced=True),
    Parameter("bands", "Red, green and blue bands, such as 3,2,1", advanced=True),
]
EVENT = [
    Raster("pre", "Scene from before"),
    Tiles("pre", "Or a folder of tiles from before", advanced=True),
    Parameter("pre-date", "Date before (YYYY-MM-DD)", advanced=True),
    *AFTER,
    Vector("footprints", "Building footprints"),
    Switch("fill-gaps", "Also find buildings that the footprints lack", advanced=True),
    Vector("aoi", "Map only this area", advanced=True),
    Switch("overwrite", "Replace results of other inputs", advanced=True),
]
MARKS = [
    Vector("marks", "Marks: damaged buildings, or a graded layer"),
    Vector("field-marks", "Field reports"),
    Tiles("field-marks", "Or a folder of geotagged photos", advanced=True),
    Parameter("grade-column", "Column with the grade", advanced=True),
    Parameter("damaged-values", "Values for damaged", advanced=True),
    Parameter("destroyed-values", "Values for destroyed", advanced=True),
    Parameter("intact-values", "Values for intact", advanced=True),
    Parameter("position-column", "Column with the position", advanced=True),
    Parameter("date-column", "Column with a visit's date", advanced=True),
]
LEARNER = Choice("learner", "Learner", advanced=True, options=("ncpu", "nsu", "nnpu"))
TITLE = Parameter("title", "Title")
LANGUAGE = Choice("lang", "Language", options=("en", "fr", "es"))
SUFFIXES = {"crew-list": ".html", "field-pack": ".zip", "package": ".zip"}
FORMATS = (
    "pdf", "png", "html", "crew-list", "csv", "gpx", "geojson", "shp", "kml", "parquet", "zip",
    "gpkg", "field-pack", "package",
)  # fmt: skip


class Algorithm(core.QgsProcessingAlgorithm):
    """Runs the verb that is its name. Its docstring is its help."""

    verb: ClassVar[str]
    label: ClassVar[str]
    inputs: ClassVar[list[Parameter]]

    def name(self) -> str:
        return self.verb

    def displayName(self) -> str:
        return self.label

    def shortHelpString(self) -> str:
        return " ".join(str(self.__doc__).split())

    def createInstance(self) -> Algorithm:
        return type(self)()

    def initAlgorithm(self, configuration: Any = None) -> None:
        for parameter in self.inputs:
            definition = parameter.definition()
            if parameter.advanced:
                advanced = core.QgsProcessingParameterDefinition.Flag.FlagAdvanced
                definition.setFlags(definition.flags() | advanced)
            self.addParameter(definition)

    def call(
        self, values: dict[str, Any], context: Any, feedback: Any, run: str, out: str | None
    ) -> Message:
        """Run the command, show its progress, and return its result."""
        context.setInvalidGeometryCheck(core.QgsFeatureRequest.InvalidGeometryCheck.GeometryNoCheck)
        given = Given(self, values, context, Path(run or out or "") / "uploads")
        flags = [flag for each in self.inputs if each is not RUN for flag in each.flags(given)]
        child = Child(self.verb, [*flags, f"--out={out}"] if out else flags, run)
        result, stage = {}, None
        for message in child.messages(feedback.isCanceled):
            if message["type"] == "result":
                result = message
            elif message["type"] == "notice":
                is_note = message["severity"] == "note"
                (feedback.pushInfo if is_note else feedback.pushWarning)(message["text"])
            else:
                if message["stage"] != stage:
                    feedback.setProgressText(stage := message["stage"])
                feedback.setProgress(100 * message["done"] / max(message["total"], 1))
        return result


class RunAlgorithm(Algorithm):
    """Makes a run, or changes the one that it is given, and loads it."""

    def initAlgorithm(self, configuration: Any = None) -> None:
        super().initAlgorithm()
        self.addParameter(core.QgsProcessingParameterBoolean(LOAD, "Load the result", True))
        if RUN in self.inputs:
            self.addOutput(core.QgsProcessingOutputFolder("OUTPUT", RUN.label))
        else:
            self.addParameter(core.QgsProcessingParameterFolderDestination("OUTPUT", RUN.label))
        self.addOutput(core.QgsProcessingOutputVectorLayer("BUILDINGS", "Buildings"))
        self.addOutput(core.QgsProcessingOutputRasterLayer("PROBABILITY", "Probability"))
        self.addOutput(core.QgsProcessingOutputHtml("REPORT", "Report"))
        for key in ("count", "low", "high"):
            self.addOutput(core.QgsProcessingOutputNumber(key.upper(), f"Damaged buildings: {key}"))

    def processAlgorithm(self, values: dict[str, Any], context: Any, feedback: Any) -> Message:
        if RUN in self.inputs:
            run, out = self.parameterAsFile(values, RUN.name, context), None
        else:
            run, out = "", self.parameterAsFileOutput(values, "OUTPUT", context)
        result = self.call(values, context, feedback, run, out)
        folder = Path(result["folder"])
        self._to_load = folder if self.parameterAsBoolean(values, LOAD, context) else None
        feedback.pushInfo(result["text"])
        return {
            "OUTPUT": str(folder),
            "BUILDINGS": f"{folder / 'damage.gpkg'}|layername=buildings",
            "PROBABILITY": str(folder / "probability.tif"),
            "REPORT": str(folder / "report.html"),
            **{key.upper(): result["estimate"][key] for key in ("count", "low", "high")},
        }

    def postProcessAlgorithm(self, context: Any, feedback: Any) -> Message:
        """Load the layers. Only QGIS's main thread, which calls this, may change the project."""
        if self._to_load and context.project() and not show_run(self._to_load, context.project()):
            feedback.pushWarning("The layers hold edited grades, so they were not reloaded.")
        return {}


class MapDamage(RunAlgorithm):
    """Learns from a few dozen marks of damaged buildings, and maps all the others. Choose a folder
    that you keep: review, audit and publishing go on from it. A cancelled run resumes there."""

    verb, label = "map", "Map damage from marks"
    inputs: ClassVar = [
        *EVENT,
        *MARKS,
        TITLE,
        LEARNER,
        File("model", "Model to adapt", advanced=True),
    ]


class Change(RunAlgorithm):
    """With no marks yet, ranks the buildings by how much they changed. A review goes on from it."""

    verb, label = "change", "Rank by change"
    inputs: ClassVar = [*EVENT, TITLE, LEARNER]


class Predict(RunAlgorithm):
    """Maps an event with a saved model, such as another run's model.safetensors."""

    verb, label = "predict", "Map with a saved model"
    inputs: ClassVar = [File("model", "Model", optional=False), *EVENT, TITLE]


class Update(RunAlgorithm):
    """Makes a run's next version, from a later scene, field reports or more marks. If the marks are
    the run's own buildings layer, the grades that you edited in it are taken as your marks."""

    verb, label = "update", "Update with new imagery or reports"
    inputs: ClassVar = [RUN, *AFTER, *MARKS, Switch("find-again", "Search for more buildings")]


class Report(RunAlgorithm):
    """Writes a run's outputs again. All that is given here stays with the run."""

    verb, label = "report", "Add areas, people and credits"
    inputs: ClassVar = [
        RUN,
        Vector("areas", "Areas to total by"),
        Parameter("area-name", "Column with their names", advanced=True),
        Parameter("area-code", "Column with their codes", advanced=True),
        Raster("population", "People in each cell"),
        Vector("facilities", "Facilities"),
        Parameter("facility-name", "Column with the facilities' names", advanced=True),
        Vectors("context", "Roads, coast and places"),
        File("logo", "Logo"),
        LANGUAGE,
        TITLE,
        Parameter("pre-date", "Date before (YYYY-MM-DD)", advanced=True),
        Parameter("post-date", "Date after (YYYY-MM-DD)", advanced=True),
        Parameter("event-id", "Event id"),
        Parameter("organisation", "Organisation"),
        Parameter("credit", "Imagery credit"),
        Parameter("licence", "Imagery licence"),
        Parameter("sensor", "Sensor"),
        Parameter("event-date", "Date of the event (YYYY-MM-DD)"),
        Parameter("contact", "Contact"),
        Parameter("note", "Analyst's note"),
    ]


class Export(Algorithm):
    """Writes a run's map sheet, web map, crew list or buildings; or all of it, as a zip."""

    verb, label = "export", "Export a sheet, a list or a zip"
    inputs: ClassVar = [
        RUN,
        Choice("format", "Format", optional=False, options=FORMATS),
        Parameter("only", "Only this status or grade, such as damaged"),
        Parameter("area", "Only the area of this name or code"),
        Parameter("teams", "Teams that share a field pack"),
        Choice("paper", "Paper", options=("a4", "a3")),
        LANGUAGE,
        Switch("per-area", "A page for each area"),
        Switch("imagery", "Imagery in the web map"),
        Switch("overwrite", "Replace the file"),
    ]

    def initAlgorithm(self, configuration: Any = None) -> None:
        super().initAlgorithm()
        self.addParameter(core.QgsProcessingParameterFileDestination("OUTPUT", "File"))

    def processAlgorithm(self, values: dict[str, Any], context: Any, feedback: Any) -> Message:
        run = self.parameterAsFile(values, RUN.name, context)
        out = Path(self.parameterAsFileOutput(values, "OUTPUT", context))
        if out.suffix in ("", ".file"):  # as QGIS names a temporary file
            (kind,) = self.inputs[1].texts(Given(self, values, context, out))
            out = out.with_suffix(SUFFIXES.get(kind, f".{kind}"))
        return {"OUTPUT": self.call(values, context, feedback, run, str(out))["file"]}


class Fetch(Algorithm):
    """Saves the open imagery and footprints of a box. This goes online."""

    verb, label = "fetch", "Fetch open imagery and footprints"
    inputs: ClassVar = [
        Box("aoi", "Box", optional=False),
        Parameter("event-date", "Date of the event (YYYY-MM-DD)", optional=False),
        Choice("footprints", "Footprints", options=("overture", "osm", "none")),
        Parameter("pre", "Images from before: ids, dates or none", advanced=True),
        Parameter("post", "Images from after: ids or dates", advanced=True),
        Switch("full-resolution", "Keep pixels finer than 0.5 m", advanced=True),
    ]

    def initAlgorithm(self, configuration: Any = None) -> None:
        super().initAlgorithm()
        self.addParameter(core.QgsProcessingParameterFolderDestination("OUTPUT", "Folder"))
        self.addOutput(core.QgsProcessingOutputFolder("PRE_FOLDER", "Tiles from before"))
        self.addOutput(core.QgsProcessingOutputFolder("POST_FOLDER", "Tiles from after"))
        self.addOutput(core.QgsProcessingOutputVectorLayer("FOOTPRINT_LAYER", "Footprints"))

    def processAlgorithm(self, values: dict[str, Any], context: Any, feedback: Any) -> Message:
        out = self.parameterAsFileOutput(values, "OUTPUT", context)
        files = self.call(values, context, feedback, "", out)["files"]
        to_load = [
            tile
            for date in ("pre", "post")
            if date in files
            for tile in Path(files[date]).rglob("*.tif")
        ]
        for path in [*to_load, *map(Path, filter(None, [files.get("footprints")]))]:
            name = path.relative_to(Path(out).resolve()).with_suffix("").as_posix()
            details = core.QgsProcessingContext.LayerDetails(name, context.project())
            details.forceName = True
            context.addLayerToLoadOnCompletion(str(path), details)
        outputs = {"PRE_FOLDER": "pre", "POST_FOLDER": "post", "FOOTPRINT_LAYER": "footprints"}
        return {"OUTPUT": out, **{name: files.get(key) for name, key in outputs.items()}}


class Provider(core.QgsProcessingProvider):
    def id(self) -> str:
        return "damagemap"

    def name(self) -> str:
        return "damagemap"

    def loadAlgorithms(self) -> None:
        for algorithm in (MapDamage, Change, Predict, Update, Fetch, Report, Export):
            self.addAlgorithm(algorithm())
