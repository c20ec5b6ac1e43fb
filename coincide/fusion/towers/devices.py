"""Where towers run."""

from contextlib import AbstractContextManager, nullcontext

import torch

from coincide.errors import UserError


def resolve_device(name: str, key: str = "learning.device") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        count = torch.cuda.device_count()
        remedy = f'Set {key} = "cpu", or install a CUDA build of torch and its driver.'
        raise UserError(f"{key} = {name!r}, but torch {torch.__version__} sees {count} CUDA devices. {remedy}")
    return device


def working_device(name: str) -> tuple[torch.device, str | None]:
    """The device to train on, tried once. If `auto` found a GPU that does not work: the CPU, and the reason."""
    # With a driver that is too old for torch, CUDA is not "available". But the card is counted, and trying it says why.
    has_card = name == "auto" and torch.cuda.device_count() > 0
    device = resolve_device("cuda" if has_card else name)
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        problem = f"The GPU cannot be used ({str(error).strip().splitlines()[0]})"
        if name != "auto":
            raise UserError(f'{problem}. Mend its driver, or set learning.device = "cpu".') from error
        return torch.device("cpu"), f"{problem}, so training runs on the CPU."
    return device, None


def as_current(device: torch.device) -> AbstractContextManager[object]:
    """CUDA's streams, graphs and pinned memory belong to the current device, whichever holds the tensors."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


def is_out_of_memory(error: Exception) -> bool:
    """CUDA's runtime, cuBLAS, cuDNN and the CPU's allocator each say so in a plain RuntimeError."""
    signs = ("out of memory", "ALLOC_FAILED", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


def generator_on(device: torch.device, seed: int) -> torch.Generator:
    return torch.Generator(device if device.type == "cuda" else "cpu").manual_seed(seed)
