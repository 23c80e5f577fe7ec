"""The backbone in torch, for every device."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
import torchvision
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from damagemap.learning.encoders.devices import GPU_THREAD
from damagemap.learning.encoders.spec import (
    PIXEL_MEAN,
    PIXEL_STD,
    Backbone,
    Recipe,
    Weights,
    batch_part,
    batch_size,
    map_arrays,
)
from tiles.grid import Array

BATCH_PIXELS = {"cpu": 2**17, "mps": 2**20, "cuda": 2**22}


class ResNet(nn.Module):
    """A torchvision ResNet, as far into stage 3 as the spec goes."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        with torch.device("meta"):
            self.resnet = torchvision.models.get_model(backbone.spec.name)
        self.resnet.layer4 = self.resnet.fc = nn.Identity()
        self.resnet.layer3 = self.resnet.layer3[: backbone.spec.blocks[-1]]
        state = {name: torch.tensor(values) for name, values in backbone.weights.items()}
        self.resnet.load_state_dict(state, assign=True)
        self.register_buffer("mean", torch.tensor(PIXEL_MEAN) * 255)
        self.register_buffer("std", torch.tensor(PIXEL_STD) * 255)
        self.eval()

    def forward(self, images: Tensor) -> list[Tensor]:
        net = self.resnet
        x = ((images - self.mean) / self.std).permute(0, 3, 1, 2)  # channels-last in memory
        if x.is_mps and torch.is_grad_enabled():  # there, batch norm gives that wrong gradients
            x = x.contiguous()
        maps = [net.maxpool(net.relu(net.bn1(net.conv1(x))))]
        for stage in (net.layer1, net.layer2, net.layer3):
            maps.append(stage(maps[-1]))
        return [output.permute(0, 2, 3, 1).float() for output in maps]

    def fold_batch_norm(self) -> None:
        """Merge each batch norm into the convolution before it, for speed."""
        for module in list(self.modules()):
            children = list(module.named_children())
            for (conv_name, conv), (norm_name, norm) in zip(children, children[1:], strict=False):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
                    setattr(module, norm_name, nn.Identity())

    def weights(self) -> Weights:
        state = self.resnet.state_dict().items()
        return {n: v.cpu().contiguous().numpy() for n, v in state if "num_batches" not in n}


class TorchEncoder:
    """The Encoder for GPUs, and for CPUs in float32. It halves its batch if memory runs out."""

    def __init__(self, backbone: Backbone, device: str, threads: int, *, mixed: bool) -> None:
        self.precision = "float16" if mixed else "float32"
        self.device, self.batch_pixels, self.warning = device, BATCH_PIXELS[device], ""
        self._threads = threads
        self._on_device = ThreadPoolExecutor(1) if device == "cpu" else GPU_THREAD
        self._backbone = ResNet(backbone)
        self._backbone.fold_batch_norm()
        place: Any = self._backbone.to
        self._on_device.submit(place, device, memory_format=torch.channels_last).result()

    def run(self, recipe: Recipe, batch: Any) -> list[Array]:
        outputs, done = [], 0
        count, image_pixels = batch_size(batch)
        while done < count:
            size = max(1, self.batch_pixels // image_pixels)
            try:
                part = batch_part(batch, done, size)
                outputs.append(self._on_device.submit(self._batch, recipe, part, size).result())
            except RuntimeError as error:  # MPS has no error of its own for this
                is_full = isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)
                if size == 1 or not is_full:
                    raise
                self.batch_pixels //= 2
                memory = torch.mps if self.device == "mps" else torch.cuda
                self._on_device.submit(memory.empty_cache).result()
            else:
                done += size
        return [np.concatenate(parts) for parts in zip(*outputs, strict=True)]

    def _batch(self, recipe: Recipe, batch: Any, size: int) -> list[Array]:
        """Run one batch on the device."""
        count = batch_size(batch)[0]
        if self.device == "cpu":
            # Kernels are chosen by shape; a fixed one keeps results apart from the block size.
            batch = map_arrays(lambda x: np.resize(x, (size, *x.shape[1:])), batch)
        tensors = map_arrays(lambda x: torch.tensor(x).to(self.device), batch)
        with torch.inference_mode():
            torch.set_num_threads(self._threads)
            results = recipe(self._maps, tensors)
        return [result[:count].cpu().numpy() for result in results]

    def _maps(self, images: Tensor) -> list[Tensor]:
        if self.precision == "float32":
            return self._backbone.forward(images)
        with torch.autocast("cuda", torch.float16):
            return self._backbone.forward(images)
