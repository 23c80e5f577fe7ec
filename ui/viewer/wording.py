"""The page's own words for notices and errors: no flags, paths or column names."""

import re

from damagemap import DamagemapError, InputError
from damagemap.commands.requests import Map, Report, Update
from damagemap.commands.viewer import Notice

LABELS = {
    name: field.title
    for verb in (Report, Update, Map)
    for name, field in verb.model_fields.items()
    if field.title
}
# By a notice's code, where its usual sentence speaks of commands or files.
SENTENCES = {
    "marks_suspect": "Damage marks that look more like intact buildings: {count:,}. They are kept "
    "as marked.",
    "marks_set_aside": "Marks that are set aside: {count:,}.",
    "ordinary_marks": "{file}: the {count:,} marks whose {column!r} is {others} look like the "
    "other buildings, unlike those with {damaged}. They were not used as damage marks. To settle "
    f"it, add the file again with “{LABELS['grade_column']}” and its values.",
    "unlike_imagery": "This imagery is unlike what the model was trained on, so the model gives "
    "no verdicts. Review; or mark some damaged buildings here, and press Update map.",
    "decided_by_threshold": "Every building is decided by a threshold of {percent}%, also where "
    "the model cannot tell. Every output says so.",
    "earlier_scene_missing": "The scene of {date} is not at hand, so the {count:,} buildings that "
    "rest on it are shown on the latest one. Tell whoever started the viewer.",
}
# By an error's code.
FIXES = {
    "too_large": "Upload a part of it",
    "machine": "Tell whoever started the viewer",
    "no_marks": "Give a file of damaged buildings",
    "no_areas": "Add your own areas under “Places”",
    "scene_changed": "Put it back, or add the new one under “Versions”",
}
SOURCES = {"--per-area": "A page for each area"}
FOLDERS_IN_TEXT = re.compile(
    r"""(?<![\w/:.])(?:[A-Za-z]:)?[/\\](?:[^\s/\\](?:(?![.,;] )[^/\\'"])*[/\\])+"""
)
LIBRARYS_WORDS = re.compile(r"(?<=^cannot be read) \(.*\)$", re.DOTALL)
FLAG = re.compile(r"--([a-z-]+)")
FOLDERS_OF_PATH = re.compile(r"^(?:[A-Za-z]:)?[/\\].*[/\\]")


def notice_text(notice: Notice) -> str:
    """Word a notice for the page."""
    text = notice.worded(SENTENCES[notice.code]) if notice.code in SENTENCES else str(notice)
    return FOLDERS_IN_TEXT.sub("", text)


def failure_text(error: Exception) -> str:
    """Say why an update in the background has failed."""
    if isinstance(error, DamagemapError | OSError):
        return error_text(error)
    return "The update failed, and the server's terminal says why. Your marks are safe."


def error_text(error: Exception) -> str:
    """Word an error for the page. A flag is called by its field's label, and a file by its name."""
    if not isinstance(error, InputError):
        return FOLDERS_IN_TEXT.sub("", getattr(error, "strerror", None) or str(error))
    source = SOURCES.get(error.source) or FOLDERS_OF_PATH.sub("", error.source)
    cause = LIBRARYS_WORDS.sub("", error.cause)
    text = f"{source}: {cause}. {FIXES.get(error.code or '', error.fix)}."
    return FLAG.sub(lambda flag: _label(flag[1]), FOLDERS_IN_TEXT.sub("", text))


def _label(flag: str) -> str:
    label = LABELS.get(flag.replace("-", "_"))
    return f"“{label}”" if label else flag
