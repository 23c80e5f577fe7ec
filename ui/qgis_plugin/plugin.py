"""What the plugin adds to QGIS: a Processing provider, a dock and a menu."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsApplication, QgsProject, QgsSettings
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QAction, QFileDialog

from .algorithms import Provider
from .command import SETTING, CommandError, check_command, find_command
from .dock import Dock
from .results import run_groups, save_as_the_runs_own, show_saved_runs

MENU = "damagemap"


class DamagemapPlugin:
    """QGIS calls its methods by their names."""

    def __init__(self, iface: Any) -> None:
        self.iface, self.provider = iface, Provider()
        self.dock: Dock | None = None
        self.actions: list[Any] = []

    def initProcessing(self) -> None:
        QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        self.initProcessing()
        QgsProject.instance().writeMapLayer.connect(save_as_the_runs_own)
        QgsProject.instance().readProject.connect(self._project_opened)
        for text, slot in (
            ("Mark, review and audit", self.show_dock),
            ("Choose the command…", self.choose_command),
        ):
            action = QAction(text, self.iface.mainWindow())
            action.triggered.connect(lambda _, slot=slot: slot())
            self.iface.addPluginToMenu(MENU, action)
            self.actions.append(action)

    def _project_opened(self) -> None:
        show_saved_runs(QgsProject.instance())

    def unload(self) -> None:
        QgsProject.instance().writeMapLayer.disconnect(save_as_the_runs_own)
        QgsProject.instance().readProject.disconnect(self._project_opened)
        if self.dock:
            self.dock.close_run()
            self.iface.removeDockWidget(self.dock)
        for action in self.actions:
            self.iface.removePluginMenu(MENU, action)
        QgsApplication.processingRegistry().removeProvider(self.provider)

    def show_dock(self) -> None:
        """Show the dock, with the project's latest run. If the command is missing, ask for it."""
        if self.dock is None:
            self.dock = Dock(self.iface)
            self.iface.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self.dock)
        self.dock.show()
        try:
            find_command()
        except CommandError as error:
            self.dock.panel.fault.setText(str(error))
            self.choose_command()
            return
        folders = list(run_groups(QgsProject.instance()))
        if folders and self.dock.client is None:
            self.dock.open_run(Path(folders[0]))

    def choose_command(self) -> None:
        """Ask where the command is, and keep the answer."""
        path, _ = QFileDialog.getOpenFileName(self.iface.mainWindow(), "The damagemap command")
        if not path:
            return
        try:
            check_command(path)
        except CommandError as error:
            self.iface.messageBar().pushCritical(MENU, str(error))
        else:
            QgsSettings().setValue(SETTING, path)
            self.iface.messageBar().pushSuccess(MENU, "The command works.")
