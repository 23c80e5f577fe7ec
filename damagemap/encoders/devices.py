"""Which device runs the backbone."""

import ctypes
import platform
import sys
from functools import cache

from tiles.errors import InputError

CPU_ONLY_TORCH = "This machine has an NVIDIA driver, but its torch was built without CUDA"
RIGHT_TORCH = "Install a CUDA build, by the command that pytorch.org/get-started gives"


@cache
def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def may_be_accelerated(wanted: str) -> bool:
    """Whether there may be a GPU to use. It does not import torch, which costs seconds."""
    if wanted == "auto":
        return platform.system() == "Darwin" or _has_nvidia_driver()
    return wanted != "cpu"


def present_device(wanted: str) -> str:
    """Return the wanted device if this machine has it, and else the CPU."""
    if not may_be_accelerated(wanted):
        return "cpu"
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    return next(
        (device for device, found in present.items() if found and wanted in (device, "auto")), "cpu"
    )


def choose_device(wanted: str) -> str:
    """Return the device to use. Stop if one was named that this machine lacks."""
    device = present_device(wanted)
    if wanted not in (device, "auto"):
        if idle_card_warning(wanted):
            raise InputError("--device", CPU_ONLY_TORCH.replace("This", "this"), RIGHT_TORCH)
        raise InputError(
            "--device", f"this machine has no usable {wanted}", "Use --device auto", "machine"
        )
    return device


def idle_card_warning(wanted: str) -> str:
    """Say why an NVIDIA card cannot be used; or return an empty text."""
    if wanted not in ("auto", "cuda") or not _has_nvidia_driver():
        return ""
    import torch

    return "" if torch.version.cuda else f"{CPU_ONLY_TORCH}, so the CPU was used. {RIGHT_TORCH}."
