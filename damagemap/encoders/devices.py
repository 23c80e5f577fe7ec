"""Which device runs the backbone."""

import ctypes
import sys

from tiles.errors import InputError


def _may_have_accelerator() -> bool:
    """Asks the driver, because importing torch only to hear "no" costs seconds."""
    if sys.platform == "darwin":
        return True
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def choose_device(wanted: str) -> str:
    if wanted == "cpu" or (wanted == "auto" and not _may_have_accelerator()):
        return "cpu"
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if wanted == "auto":
        return next((device for device, found in present.items() if found), "cpu")
    if not present[wanted]:
        raise InputError("--device", f"this machine has no usable {wanted}", "Use --device auto")
    return wanted
