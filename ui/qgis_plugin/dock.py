"""The dock for marking, review and audit. The run's server holds all state and all rules."""

from __future__ import annotations

import secrets
from functools import partial
from pathlib import Path
from typing import Any

from qgis import core
from qgis.gui import QgsMapToolEmitPoint, QgsVertexMarker
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtGui import QColor, QKeySequence
from qgis.PyQt.QtWidgets import QDockWidget, QFileDialog, QShortcut

from .client import RunClient, person_id
from .command import CommandError
from .dock_widgets import ANSWERS, Panel
from .results import EDITED, FILES, has_edits, layers_of, run_groups, show_run

POLL_MS = 1500
BUILDING_SCALE, RING_PX = 1000, 110
NAME_SETTING = "damagemap/name"
LONLAT = "EPSG:4326"
NO_RUN = "Press Mark, and click about twenty damaged buildings. Then run “Map damage from marks”."
QUESTIONS = {
    "mark": "Click a building on the map.",
    "review": "Review: is the outlined building damaged?",
    "audit": "Audit: is the outlined building damaged?",
}


class Dock(QDockWidget):
    """Shows one building at a time, and sends the person's answer to the run's log."""

    def __init__(self, iface: Any) -> None:
        super().__init__("damagemap")
        self.setObjectName("damagemap")
        self.panel = Panel()
        self.setWidget(self.panel)
        self.client: RunClient | None = None
        self.mode: str | None = None
        self.building: dict[str, Any] | None = None  # the one whose pictures are on screen
        self.state: dict[str, Any] = {}
        self._canvas, self._project = iface.mapCanvas(), core.QgsProject.instance()
        self._dates: list[str] = []
        self._loaded_version: int | None = None
        self._hidden_layers: list[str] = []
        self._first_marks = ""  # the id of the memory layer
        self._tool = QgsMapToolEmitPoint(self._canvas)
        self._ring = QgsVertexMarker(self._canvas)
        self._ring.setIconType(QgsVertexMarker.IconType.ICON_CIRCLE)
        self._ring.setColor(QColor("cyan"))
        self._ring.setIconSize(RING_PX)
        self._ring.setPenWidth(3)
        self._timer = QTimer(self, interval=POLL_MS, singleShot=True, timeout=self._refresh)
        self._connect()
        self.close_run()

    def open_run(self, folder: Path) -> None:
        """Open a run, in place of the one that is open."""
        self.close_run()
        try:
            client = self.client = RunClient(folder.resolve())
        except CommandError as error:
            self.panel.fault.setText(str(error))
            return
        self.panel.headline.setText(f"Opening {folder.name}…")
        client.failed.connect(self.panel.fault.setText)
        client.later(lambda: client.ask("about"), self._show_about)

    def close_run(self) -> None:
        self.set_mode(None)
        self._timer.stop()
        if self.client:
            self.client.close()
        self.client, self.state, self._loaded_version = None, {}, None
        self.panel.headline.setText("No run is open")
        self.panel.grounds.setText(NO_RUN)
        self._enable()

    def set_mode(self, mode: str | None) -> None:
        """Start marking, a review or an audit; or, with None, stop."""
        self.mode = mode
        for name, button in self.panel.modes.items():
            button.setChecked(name == mode)
        self.panel.question.setText(QUESTIONS.get(mode or "", ""))
        self._hide_results(mode in ("review", "audit"))
        self._wait()
        if mode == "mark":
            self._canvas.setMapTool(self._tool)
            return
        self._canvas.unsetMapTool(self._tool)
        if mode and self.client:
            if mode == "audit":
                self.client.later(partial(self.client.ask, "audit", {}))
            self._ask_next()

    def answer(self, key: str) -> None:
        """Answer for the building on screen. Before its pictures are there, a key does nothing."""
        if not (self.client and self.building):
            return
        asked = ("id", "look", "imagery_version", "map_key", "chance")
        reply = {name: self.building.get(name) for name in asked}
        reply |= {"status": ANSWERS[key].status, "grade": ANSWERS[key].grade}
        body = {**self._signature(), "replies": [reply]}
        if self.mode == "mark":  # this person sees the map, so their word outranks what it shows
            body |= {"seen": self.state["version"], "replies": [reply | {"look": 0}]}
        self._wait()
        self.client.later(partial(self.client.ask, f"answers/{self.mode}", body))
        if self.mode != "mark":
            self._ask_next()
        self._refresh()

    def undo(self) -> None:
        """Take back this person's last action, and show its building again."""
        if not (client := self.client):
            return
        signature, mode = self._signature(), self.mode

        def undone() -> Any:
            action = client.ask("undo", signature)
            return self._with_pictures(
                action["buildings"] if action and action["kind"] == mode else []
            )

        self._wait()
        client.later(
            undone, lambda found: self._present(mode, found) if found else self.set_mode(mode)
        )
        self._refresh()

    def take_edits(self) -> None:
        """Take the grades that were edited in the buildings layer as this person's marks."""
        layer, client = self._buildings_layer(), self.client
        if not (client and layer and has_edits(layer)):
            self.panel.fault.setText("No grade has been edited in the buildings layer.")
            return
        if layer.isEditable() and not layer.commitChanges():
            self.panel.fault.setText(" ".join(layer.commitErrors()))
            return
        columns = ("building_id", "grade", "status", "published_grade", "published_status")
        request = core.QgsFeatureRequest().setFilterExpression(EDITED)
        rows = [
            {name: each[name] or None for name in columns} for each in layer.getFeatures(request)
        ]
        body = {**self._signature(), "seen": self.state["version"], "rows": rows}
        client.later(
            partial(client.ask, "edited-grades", body),
            lambda _: show_run(client.folder, self._project, replace_edits=True),
        )
        self._refresh()

    def _connect(self) -> None:
        panel = self.panel
        panel.open.clicked.connect(self._choose_run)
        panel.person.setText(core.QgsSettings().value(NAME_SETTING, ""))
        panel.person.textEdited.connect(partial(core.QgsSettings().setValue, NAME_SETTING))
        for name, button in panel.modes.items():
            button.clicked.connect(lambda is_on, name=name: self.set_mode(name if is_on else None))
        for key, button in panel.answers.items():
            button.clicked.connect(lambda _, key=key: self.answer(key))
        panel.undo.clicked.connect(self.undo)
        panel.learn.clicked.connect(self._learn)
        panel.take_edits.clicked.connect(self.take_edits)
        self._tool.canvasClicked.connect(self._clicked)
        keys = {**panel.answers, "Z": panel.undo, "M": panel.learn, "R": panel.modes["review"]}
        for key, button in keys.items():
            shortcut = QShortcut(QKeySequence(key), panel, button.click)
            shortcut.setContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
            shortcut.setAutoRepeat(False)

    def _choose_run(self) -> None:
        start = next(iter(run_groups(self._project)), "")
        if folder := QFileDialog.getExistingDirectory(self, "A run's folder", start):
            self.open_run(Path(folder))

    def _signature(self) -> dict[str, Any]:
        name = self.panel.person.text().strip() or "QGIS user"
        return {"person": person_id(), "by": name, "token": secrets.token_hex(8)}

    def _learn(self) -> None:
        if self.client:
            self.client.later(partial(self.client.ask, "update", {"find_again": False}))
            self._refresh()

    # The building on screen

    def _wait(self) -> None:
        self.building = None
        self._ring.hide()
        self.panel.fault.clear()
        self.panel.show_pictures({})
        self.panel.setFocus()

    def _ask_next(self) -> None:
        client, mode, body = self.client, self.mode, {**self._signature(), "count": 1}
        assert client is not None
        client.later(
            lambda: self._with_pictures(client.ask(f"handouts/{mode}", body)),
            partial(self._present, mode),
        )

    def _clicked(self, point: Any) -> None:
        crs = self._canvas.mapSettings().destinationCrs()
        degrees = core.QgsCoordinateReferenceSystem(LONLAT)
        place = core.QgsCoordinateTransform(crs, degrees, self._project).transform(point)
        if not (client := self.client):
            self._add_first_mark(place)
            return
        self._wait()
        client.later(
            lambda: self._with_pictures([client.ask("building", lon=place.x(), lat=place.y())]),
            partial(self._present, "mark"),
        )

    def _add_first_mark(self, place: Any) -> None:
        """Add a point to a memory layer for `map`, while there is no run yet."""
        layer = self._project.mapLayer(self._first_marks)
        if layer is None:
            layer = core.QgsVectorLayer(f"Point?crs={LONLAT}", "Damaged buildings", "memory")
            self._first_marks = self._project.addMapLayer(layer).id()
        mark = core.QgsFeature()
        mark.setGeometry(core.QgsGeometry.fromPointXY(place))
        layer.dataProvider().addFeature(mark)
        layer.triggerRepaint()
        self.panel.progress.setText(f"Marked as damaged: {layer.featureCount()}")

    def _with_pictures(self, buildings: list[Any]) -> Any:
        if not (self.client and buildings and buildings[0]):
            return None
        number, kinds = buildings[0]["id"], self._dates + ["photo"] * buildings[0]["photo"]
        return buildings[0], {kind: self.client.read(f"pictures/{kind}/{number}") for kind in kinds}

    def _present(self, mode: str | None, found: Any) -> None:
        if mode != self.mode:
            return
        if found is None:
            self.panel.question.setText(
                "No building is there." if mode == "mark" else "None is left."
            )
            return
        self.building, pictures = found
        question = (
            f"Building {found[0]['id']}: mark it as" if mode == "mark" else QUESTIONS[str(mode)]
        )
        self.panel.question.setText(question)
        self.panel.show_pictures(pictures, found[0]["observed"])
        degrees = core.QgsCoordinateReferenceSystem(LONLAT)
        crs = self._canvas.mapSettings().destinationCrs()
        place = core.QgsPointXY(found[0]["lon"], found[0]["lat"])
        place = core.QgsCoordinateTransform(degrees, crs, self._project).transform(place)
        self._ring.setCenter(place)
        self._ring.show()
        if mode != "mark":
            self._canvas.setCenter(place)
            self._canvas.zoomScale(min(self._canvas.scale(), BUILDING_SCALE))

    # The run's state

    def _refresh(self) -> None:
        if self.client:
            self.client.later(
                partial(self.client.ask, "state", person=person_id()), self._show_state
            )

    def _show_about(self, about: dict[str, Any]) -> None:
        self._dates = list(about["scenes"])
        for key, button in self.panel.answers.items():
            button.setToolTip(about["answer_meanings"][ANSWERS[key].word])
        self.panel.fault.setText(about["missing_imagery"] or "")
        self._refresh()

    def _show_state(self, state: dict[str, Any]) -> None:
        is_new_failure = state["failure"] != self.state.get("failure")
        self.state, panel, audit = state, self.panel, state["audit"]
        panel.headline.setText(state["headline"])
        panel.grounds.setText(state["grounds"])
        done = (
            f"Review: {state['answers']} answered. To be checked: {state['counts']['uncertain']:,}."
            + " The count is within ±10%." * ("count" in state["reached"])
        )
        if self.mode == "audit" and audit:
            done = f"Audit: {audit['answered']} of {audit['size']} answered."
        panel.progress.setText(
            f"{done} {state['progress']['stage']}…" if state["progress"] else done
        )
        if state["failure"] and is_new_failure:
            panel.fault.setText(state["failure"])
        is_saved = (state["mapped"] or state["ranked"]) and not state["saving"]
        is_asking = self.mode in ("review", "audit")
        if self.client and is_saved and not is_asking and self._loaded_version != state["version"]:
            self._loaded_version = state["version"]
            if not show_run(self.client.folder, self._project):
                panel.fault.setText(
                    "The layers hold edited grades. Take them in, to see the new map."
                )
        self._enable()
        self._timer.start()

    def _enable(self) -> None:
        panel, state = self.panel, self.state
        panel.modes["review"].setEnabled(bool(state.get("mapped") or state.get("ranked")))
        for button in (panel.modes["audit"], panel.take_edits):
            button.setEnabled(bool(state.get("mapped")))
        panel.undo.setEnabled(bool(state.get("can_undo")))
        panel.learn.setEnabled(bool(state.get("unlearned") and not state["progress"]))

    def _buildings_layer(self) -> Any:
        group = self.client and run_groups(self._project).get(str(self.client.folder))
        return layers_of(group).get("buildings") if group else None

    def _hide_results(self, is_hidden: bool) -> None:
        """Hide every layer that shows the model's verdicts while asking; or show them again."""
        root = self._project.layerTreeRoot()
        for node in filter(None, map(root.findLayer, self._hidden_layers)):
            node.setItemVisibilityChecked(True)
        self._hidden_layers = []
        for node in root.findLayers() if is_hidden else ():
            file = Path(node.layer().source().partition("|")[0]).name if node.layer() else ""
            if file in FILES and node.itemVisibilityChecked():
                node.setItemVisibilityChecked(False)
                self._hidden_layers.append(node.layerId())
