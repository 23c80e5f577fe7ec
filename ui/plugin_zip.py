"""Pack the QGIS plugin for "Install from ZIP"."""

import json
import os
import shutil
import sys
import zipfile
from email.utils import parseaddr
from importlib.metadata import distribution
from pathlib import Path

from damagemap import InputError
from damagemap.commands.requests import FORMATS, Change, Export, Fetch, Map, Predict, Report, Update
from damagemap.commands.viewer import atomic_path

SOURCE = Path(__file__).with_name("qgis_plugin")
FOLDER = "damagemap_qgis"  # not "damagemap", which is the library's name


def write_plugin_zip(out: Path) -> None:
    """Write the zip. It notes where this installation's command is, so that QGIS finds it."""
    if out.suffix.lower() != ".zip":
        raise InputError(out, "does not end in .zip", "Give a name such as damagemap-qgis.zip")
    command = shutil.which("damagemap", path=os.fspath(Path(sys.executable).parent)) or ""
    package = distribution("damagemap")
    links = (line.split(", ", 1) for line in package.metadata.get_all("Project-URL", []))
    urls = {label.lower(): url for label, url in links}
    values = {
        "version": package.version,
        "command": command,
        "email": parseaddr(package.metadata.get_all("Author-email", [""])[0])[1],
        "homepage": urls.get("homepage", ""),
        "repository": urls.get("repository", ""),
        "tracker": urls.get("issues", ""),
    }
    # QGIS reads the file with configparser, for which a percent sign is special.
    values = {key: text.replace("%", "%%") for key, text in values.items()}
    metadata = (SOURCE / "metadata.txt").read_text(encoding="utf-8").format(**values)
    with atomic_path(out) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"{FOLDER}/metadata.txt", metadata)
        archive.writestr(f"{FOLDER}/LICENSE", package.read_text("licenses/LICENSE") or "")
        verbs = {}
        for verb in (Map, Change, Predict, Update, Fetch, Report, Export):
            flags = [flag._asdict() for flag in verb.flags()]
            verbs[verb.__name__.lower()] = {"help": verb.__doc__, "flags": flags}
        suffixes = {name: each.suffix for name, each in FORMATS.items()}
        archive.writestr(f"{FOLDER}/verbs.json", json.dumps({"verbs": verbs, "suffixes": suffixes}))
        for file in sorted(SOURCE.glob("*.py")):
            archive.write(file, f"{FOLDER}/{file.name}")
