"""Each kind of an algorithm's parameter: how QGIS asks for it, and how it becomes a flag."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from qgis import core

from .command import CommandError

ADVANCED_TOPICS = ("bands", "crs", "grades", "learner", "learning", "pairs", "machine", "columns")
ANY_GEOMETRY = core.QgsProcessing.SourceType.TypeVectorAnyGeometry


class Given(NamedTuple):
    """What QGIS gave to an algorithm."""

    algorithm: Any
    values: dict[str, Any]
    context: Any
    uploads: Path  # where layers are saved that are no plain files


@dataclass(frozen=True)
class Parameter:
    """A text. `flag` is the command's flag; in capitals, it is the parameter's name."""

    flag: str
    label: str
    optional: bool = True
    advanced: bool = False
    help: str = ""
    options: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.flag.upper().replace("-", "_")

    def definition(self) -> Any:
        return core.QgsProcessingParameterString(self.name, self.label, optional=self.optional)

    def texts(self, given: Given) -> list[str]:
        """Return the flag's values; none, if the user left it empty."""
        text = given.algorithm.parameterAsString(given.values, self.name, given.context)
        return [text] if text else []

    def flags(self, given: Given) -> list[str]:
        return [f"--{self.flag}={text}" for text in self.texts(given)]


class Switch(Parameter):
    def definition(self) -> Any:
        return core.QgsProcessingParameterBoolean(self.name, self.label, False)

    def flags(self, given: Given) -> list[str]:
        is_on = given.algorithm.parameterAsBoolean(given.values, self.name, given.context)
        return [f"--{self.flag}"] if is_on else []


class Choice(Parameter):
    def definition(self) -> Any:
        return core.QgsProcessingParameterEnum(
            self.name, self.label, list(self.options), optional=self.optional
        )

    def texts(self, given: Given) -> list[str]:
        value = given.values.get(self.name)
        if value in self.options:
            return [value]
        if value in (None, ""):
            return []
        return [
            self.options[given.algorithm.parameterAsEnum(given.values, self.name, given.context)]
        ]


class File(Parameter):
    def definition(self) -> Any:
        return core.QgsProcessingParameterFile(self.name, self.label, optional=self.optional)


class Folder(Parameter):
    def definition(self) -> Any:
        behaviour = core.QgsProcessingParameterFile.Behavior.Folder
        return core.QgsProcessingParameterFile(
            self.name, self.label, behaviour, optional=self.optional
        )


class Tiles(Folder):
    """A scene as a folder of files, in place of one layer."""

    @property
    def name(self) -> str:
        return f"{super().name}_FOLDER"


class Box(Parameter):
    def definition(self) -> Any:
        return core.QgsProcessingParameterExtent(self.name, self.label, optional=self.optional)

    def texts(self, given: Given) -> list[str]:
        degrees = core.QgsCoordinateReferenceSystem("EPSG:4326")
        box = given.algorithm.parameterAsExtent(given.values, self.name, given.context, degrees)
        sides = (box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum())
        return [] if box.isEmpty() else [",".join(map(str, sides))]


class Raster(Parameter):
    def definition(self) -> Any:
        return core.QgsProcessingParameterRasterLayer(self.name, self.label, optional=self.optional)

    def texts(self, given: Given) -> list[str]:
        layer = given.algorithm.parameterAsRasterLayer(given.values, self.name, given.context)
        if layer is None:
            return []
        if layer.providerType() != "gdal":
            fix = "Save the part that you need as a GeoTIFF, and give that."
            raise CommandError(f"{layer.name()} is a web map, and not a file. {fix}")
        return [layer.source().removeprefix("/vsicurl/")]


class Vector(Parameter):
    """Any vector layer: a file, a memory layer, a database's table, or a selection of one."""

    def definition(self) -> Any:
        return core.QgsProcessingParameterFeatureSource(
            self.name, self.label, [ANY_GEOMETRY], optional=self.optional
        )

    def texts(self, given: Given) -> list[str]:
        arguments = given.values, self.name, given.context
        source = given.algorithm.parameterAsSource(*arguments)
        if source is None:
            return []
        is_part = isinstance(given.values[self.name], core.QgsProcessingFeatureSourceDefinition)
        layer = None if is_part else given.algorithm.parameterAsVectorLayer(*arguments)
        if layer is not None and _is_plain_file(layer):
            return [layer.source()]
        # A layer that is given again replaces what it said before. Another selection adds to it.
        identity = (
            layer.source() if layer else f"{source.sourceName()} {sorted(source.allFeatureIds())}"
        )
        key = hashlib.sha256(identity.encode()).hexdigest()[:8]
        return [_saved(source, given.uploads / f"{self.flag}-{key}.gpkg", given.context)]


class Vectors(Parameter):
    """Several vector layers."""

    def definition(self) -> Any:
        return core.QgsProcessingParameterMultipleLayers(
            self.name, self.label, ANY_GEOMETRY, optional=self.optional
        )

    def texts(self, given: Given) -> list[str]:
        layers = given.algorithm.parameterAsLayerList(given.values, self.name, given.context)
        return [
            _saved(layer, given.uploads / f"{self.flag}-{number}.gpkg", given.context)
            for number, layer in enumerate(layers)
        ]


def parameters_of(flag: dict[str, Any]) -> list[Parameter]:
    """Return what QGIS asks for, for one of the command's flags. A folder may stand for a layer."""
    kinds = {"switch": Switch, "scene": Raster, "layer": Vector, "layers": Vectors}
    kinds |= {"file": File, "box": Box}
    kind = Choice if flag["choices"] else kinds.get(flag["kind"], Parameter)
    name, is_optional = flag["name"].replace("_", "-"), not flag["is_required"] or kind is Raster
    is_advanced, options = flag["topic"] in ADVANCED_TOPICS, tuple(flag["choices"])
    found = [kind(name, flag["label"], is_optional, is_advanced, flag["help"], options)]
    if name in ("pre", "post", "field-marks") and kind is not Parameter:
        found.append(Tiles(name, f"{flag['label']}, as a folder of files", advanced=True))
    return found


def _is_plain_file(layer: Any) -> bool:
    """Whether the command would read from the layer's file just what QGIS shows."""
    is_file = layer.providerType() == "ogr" and "|" not in layer.source()
    is_as_saved = not layer.isModified() and layer.crs() == layer.dataProvider().crs()
    return bool(is_file and is_as_saved and layer.fields() == layer.dataProvider().fields())


def _saved(source: Any, path: Path, context: Any) -> str:
    """Write the features as a GeoPackage, and return its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    options = core.QgsVectorFileWriter.SaveVectorOptions()
    options.driverName = "GPKG"
    options.layerOptions = ["FID=qgis_row"]  # a column named fid need not be unique
    writer = core.QgsVectorFileWriter.create(
        str(path),
        source.fields(),
        source.wkbType(),
        source.sourceCrs(),
        context.transformContext(),
        options,
    )
    if not all(map(writer.addFeature, source.getFeatures())) or writer.errorMessage():
        raise CommandError(f"{path} cannot be written ({writer.errorMessage()}).")
    del writer  # which closes the file
    return str(path)
