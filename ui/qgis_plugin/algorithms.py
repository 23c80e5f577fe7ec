"""The Processing algorithms. Each gathers flags, and runs one verb of the command."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from qgis import core

from .command import Child, Message
from .parameters import (
    Folder,
    Given,
    parameters_of,
)
from .results import show_run

RUN = Folder("run", "The run's folder", optional=False)
LOAD = "LOAD"
# The command writes this file into the plugin: each verb's help, and its flags.
DESCRIBED = json.loads(Path(__file__).with_name("verbs.json").read_bytes())
LABELS = {
    "map": "Map damage from marks",
    "change": "Rank by change",
    "predict": "Map with a saved model",
    "update": "Update with new imagery or reports",
    "fetch": "Fetch open imagery and footprints",
    "report": "Add areas, people and credits",
    "export": "Export a sheet, a list or a zip",
}
ON_A_RUN = ("update", "report", "export")


class Algorithm(core.QgsProcessingAlgorithm):
    """Runs the verb that is its name."""

    def __init__(self, verb: str) -> None:
        super().__init__()
        self.verb, flags = verb, DESCRIBED["verbs"][verb]["flags"]
        self.inputs = [RUN] * (verb in ON_A_RUN) + [p for f in flags for p in parameters_of(f)]

    def name(self) -> str:
        return self.verb

    def displayName(self) -> str:
        return LABELS[self.verb]

    def shortHelpString(self) -> str:
        return str(DESCRIBED["verbs"][self.verb]["help"])

    def createInstance(self) -> Algorithm:
        return type(self)(self.verb)

    def initAlgorithm(self, configuration: Any = None) -> None:
        for parameter in self.inputs:
            definition = parameter.definition()
            definition.setHelp(parameter.help)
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


class Export(Algorithm):
    """Writes a run's map sheet, web map, crew list or buildings; or all of it, as a zip."""

    def initAlgorithm(self, configuration: Any = None) -> None:
        super().initAlgorithm()
        self.addParameter(core.QgsProcessingParameterFileDestination("OUTPUT", "File"))

    def processAlgorithm(self, values: dict[str, Any], context: Any, feedback: Any) -> Message:
        run = self.parameterAsFile(values, RUN.name, context)
        out = Path(self.parameterAsFileOutput(values, "OUTPUT", context))
        if out.suffix in ("", ".file"):  # as QGIS names a temporary file
            formats = next(each for each in self.inputs if each.flag == "format")
            (kind,) = formats.texts(Given(self, values, context, out))
            out = out.with_suffix(DESCRIBED["suffixes"][kind])
        return {"OUTPUT": self.call(values, context, feedback, run, str(out))["file"]}


class Fetch(Algorithm):
    """Saves the open imagery and footprints of a box. This goes online."""

    def initAlgorithm(self, configuration: Any = None) -> None:
        super().initAlgorithm()
        self.addParameter(core.QgsProcessingParameterFolderDestination("OUTPUT", "Folder"))
        self.addOutput(core.QgsProcessingOutputFolder("PRE_FOLDER", "Tiles from before"))
        self.addOutput(core.QgsProcessingOutputFolder("POST_FOLDER", "Tiles from after"))
        self.addOutput(core.QgsProcessingOutputVectorLayer("FOOTPRINT_LAYER", "Footprints"))

    def processAlgorithm(self, values: dict[str, Any], context: Any, feedback: Any) -> Message:
        out = self.parameterAsFileOutput(values, "OUTPUT", context)
        files = self.call(values, context, feedback, "", out)["files"]
        scenes = [Path(files[date]) for date in ("pre", "post") if date in files]
        to_load = [tile for scene in scenes for tile in scene.rglob("*.tif")]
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
        for verb in LABELS:
            self.addAlgorithm({"fetch": Fetch, "export": Export}.get(verb, RunAlgorithm)(verb))
