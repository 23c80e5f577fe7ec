"""Pack the QGIS plugin for "Install from ZIP"."""

import os
import shutil
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

from damagemap import InputError
from damagemap.page import atomic_path

SOURCE = Path(__file__).with_name("qgis_plugin")
FOLDER = "damagemap_qgis"  # not "damagemap", which is the library's name


def write_plugin_zip(out: Path) -> None:
    """Write the zip. It notes where this installation's command is, so that QGIS finds it."""
    if out.suffix.lower() != ".zip":
        raise InputError(out, "does not end in .zip", "Give a name such as damagemap-qgis.zip")
    command = shutil.which("damagemap", path=os.fspath(Path(sys.executable).parent)) or ""
    metadata = (SOURCE / "metadata.txt").read_text(encoding="utf-8")
    # QGIS reads the file with configparser, for which a percent sign is special.
    metadata = metadata.format(version=version("damagemap"), command=command.replace("%", "%%"))
    with atomic_path(out) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"{FOLDER}/metadata.txt", metadata)
        for file in sorted(SOURCE.glob("*.py")):
            archive.write(file, f"{FOLDER}/{file.name}")
