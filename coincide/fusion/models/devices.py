"""Where towers run."""

import torch

from coincide.errors import UserError


def resolve_device(name: str, key: str = "learning.device") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        remedy = f'Set {key} = "cpu", or install a CUDA build of torch and its driver.'
        raise UserError(f"{key} = {name!r}, but torch {torch.__version__} sees {count} CUDA devices. {remedy}")
    return device


def generator_on(device: torch.device, seed: int) -> torch.Generator:
    return torch.Generator(device if device.type == "cuda" else "cpu").manual_seed(seed)
