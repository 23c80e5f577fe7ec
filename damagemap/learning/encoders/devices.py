"""Which device runs the backbone."""

import ctypes
import os
import platform
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TypeVar

from tiles.errors import InputError

Result = TypeVar("Result")
CPU_ONLY_TORCH = "this machine has an NVIDIA driver, but its torch was built without CUDA"
RIGHT_TORCH = "Install a CUDA build, by the command that pytorch.org/get-started gives"

# One thread does all of a GPU's work, for every open run: MPS aborts under several.
GPU_THREAD = ThreadPoolExecutor(1)


def on_device(device: str, work: Callable[[], Result]) -> Result:
    """Do some work in the thread that may use the device."""
    return work() if device == "cpu" else GPU_THREAD.submit(work).result()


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


def has_bfloat16(device: str) -> bool:
    """Whether the hardware computes in bfloat16. Where it does not, that is many times slower."""
    import torch

    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and _cpu_has_bfloat16()


def _cpu_has_bfloat16() -> bool:
    flags = Path("/proc/cpuinfo")
    return flags.exists() and "avx512_bf16" in flags.read_text()


def choose_device(wanted: str) -> str:
    """Return the device to use. Stop if one was named that this machine lacks."""
    device = present_device(wanted)
    if wanted not in (device, "auto"):
        if fault := _idle_card(wanted):
            raise InputError("--device", *fault)
        fix = "Use --device auto"
        raise InputError("--device", f"this machine has no usable {wanted}", fix, "machine")
    return device


def idle_card_warning(wanted: str) -> str:
    """Say why an NVIDIA card cannot be used; or return an empty text."""
    fault = _idle_card(wanted)
    return f"The CPU was used, because {fault[0]}. {fault[1]}." if fault else ""


def _idle_card(wanted: str) -> tuple[str, str] | None:
    """Return why an NVIDIA card cannot be used, and the fix."""
    if wanted not in ("auto", "cuda") or not _has_nvidia_driver():
        return None
    import torch

    if not torch.version.cuda:
        return CPU_ONLY_TORCH, RIGHT_TORCH
    if torch.cuda.is_available() or "CUDA_VISIBLE_DEVICES" in os.environ:
        return None
    cause = (
        f"the NVIDIA driver has no card for torch's CUDA {torch.version.cuda}, and may be too old"
    )
    return cause, "Update the driver, or install a torch build for an older CUDA"
