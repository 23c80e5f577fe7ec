"""Models are stored without their two large parts, and are made whole again for a test.

The backbone is the public pretrained one. The matrix that predicts post features from pre features
has the rank of the few buildings that it was fitted to, so its two factors hold it.
"""

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

MATRIX = "embedding0/from_pre"


def _read(path):
    with safe_open(path, "numpy") as file:
        return load_file(path), file.metadata()


def pack(path):
    tensors, metadata = _read(path)
    left, sizes, right = np.linalg.svd(tensors.pop(MATRIX), full_matrices=False)
    kept = sizes > 1e-4 * sizes[0]
    tensors |= {"left": (left * sizes)[:, kept].copy(), "right": right[kept]}
    tensors |= {name: np.empty(0) for name in tensors if name.startswith("backbone/")}
    save_file(tensors, path, metadata)


def unpack(path):
    tensors, metadata = _read(path)
    pretrained = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    tensors[MATRIX] = tensors.pop("left") @ tensors.pop("right")
    tensors |= {n: pretrained[n.split("/")[1]] for n in tensors if n.startswith("backbone/")}
    save_file(tensors, path, metadata)
