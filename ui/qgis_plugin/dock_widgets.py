"""The dock's buttons and pictures, with nothing wired to them yet."""

from __future__ import annotations

from typing import Any, NamedTuple

from qgis.PyQt import QtWidgets
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QPixmap

PICTURE_PX = 215


class Answer(NamedTuple):
    label: str
    word: str
    status: str
    grade: str | None


# By the viewer's keys.
ANSWERS = {
    "X": Answer("Destroyed", "destroyed", "damaged", "destroyed"),
    "D": Answer("Damaged", "damaged", "damaged", "damaged"),
    "L": Answer("Minor", "minor", "intact", "possibly_damaged"),
    "I": Answer("Intact", "intact", "intact", "no_visible_damage"),
    "U": Answer("Can’t tell", "unsure", "unsure", None),
    "O": Answer("Not a building", "no building", "no_building", None),
}


def _label(style: str = "") -> Any:
    """Return a label that shows users' text as text."""
    label = QtWidgets.QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setStyleSheet(style)
    return label


def _row(*parts: Any) -> Any:
    layout = QtWidgets.QHBoxLayout()
    for part in parts:
        layout.addWidget(part)
    return layout


class Panel(QtWidgets.QWidget):
    """All that the dock shows."""

    def __init__(self) -> None:
        super().__init__()
        self.open = QtWidgets.QPushButton("Open a run…")
        self.person = QtWidgets.QLineEdit(placeholderText="Your name", maxLength=80)
        self.headline, self.grounds = _label("font-weight: bold; font-size: 12pt"), _label()
        self.fault = _label("color: #d03030")
        names = ("mark", "review", "audit")
        self.modes = {name: QtWidgets.QPushButton(name.title(), checkable=True) for name in names}
        self.question = _label("font-weight: bold")
        self.captions = {date: _label() for date in ("before", "after")}
        self.pictures = {date: QtWidgets.QLabel() for date in ("before", "after")}
        self.photo = QtWidgets.QLabel()
        self.answers = {
            key: QtWidgets.QPushButton(f"{a.label} ({key})") for key, a in ANSWERS.items()
        }
        self.undo = QtWidgets.QPushButton("Undo (Z)")
        self.progress = _label()
        self.learn = QtWidgets.QPushButton("Update map (M)")
        self.take_edits = QtWidgets.QPushButton("Take edited grades as my marks")
        for picture in self.pictures.values():
            picture.setFixedSize(PICTURE_PX, PICTURE_PX)
            picture.setScaledContents(True)

        answers, layout = list(self.answers.values()), QtWidgets.QVBoxLayout(self)
        for row in (
            (self.open, self.person),
            (self.headline,),
            (self.grounds,),
            self.modes.values(),
            (self.question,),
            self.captions.values(),
            self.pictures.values(),
            (self.photo,),
            answers[:3],
            (*answers[3:], self.undo),
            (self.progress,),
            (self.fault,),
            (self.learn, self.take_edits),
        ):
            layout.addLayout(_row(*row))
        layout.addStretch()
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def show_pictures(self, pictures: dict[str, bytes], observed: str | None = None) -> None:
        """Show a building's JPEGs, by date. Answers are possible only while there are some."""
        for date, label in self.pictures.items():
            pixmap = QPixmap()
            pixmap.loadFromData(pictures.get(date, b""))
            label.setPixmap(pixmap)
            caption = f"After, {observed}" if date == "after" and observed else date.title()
            self.captions[date].setText(caption if date in pictures else "")
        photo = QPixmap()
        self.photo.setVisible(photo.loadFromData(pictures.get("photo", b"")))
        self.photo.setPixmap(photo.scaledToHeight(PICTURE_PX) if photo.width() else photo)
        for button in self.answers.values():
            button.setEnabled(bool(pictures))
