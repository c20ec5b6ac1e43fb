"""A tower maps one sensor's sample or window to its estimate of the common variable."""

import math
from collections.abc import Iterator, Mapping
from typing import Self

import torch
from torch import Tensor, nn

from coincide.config.learning import TowerSettings
from coincide.errors import UserError
from coincide.fusion.alignment.images import is_image
from coincide.fusion.stored.towers import TowerState
from coincide.fusion.towers import backbones
from coincide.fusion.towers.scaling import Scaler, Whitener
from coincide.fusion.values import Array, InputSpec

_MAX_WHITENED = 512  # inputs
_MAX_BANDS = 128
_NOISE = {"linear": 0.0, "mlp": 0.05, "gated": 0.05, "window": 0.1, "image": 0.0}
_GAIN_JITTER = 0.1
_FLAT_KINDS = ("linear", "mlp", "gated")


class LogSpectrum(nn.Module):
    """From (n, time, channels) to the log power in at most 128 bands of equal width."""

    taper: Tensor

    def __init__(self, points: int) -> None:
        super().__init__()
        self.register_buffer("taper", torch.hann_window(points)[:, None], persistent=False)
        self.bins_per_band = math.ceil((points // 2) / _MAX_BANDS)
        self.bands = points // 2 // self.bins_per_band

    def forward(self, x: Tensor) -> Tensor:
        bins = torch.view_as_real(torch.fft.rfft((x - x.mean(1, keepdim=True)).float() * self.taper, dim=1))
        power = bins[:, 1 : 1 + self.bands * self.bins_per_band].square().sum(3)
        power = power.unflatten(1, (self.bands, self.bins_per_band)).mean(2)
        return (power + 1e-6 * power.mean(1, keepdim=True) + 1e-30).log()


class Tower(nn.Module):
    """Spectrum, scaler and whitener, which are not trained; then a backbone and a linear head, which are."""

    def __init__(self, spec: InputSpec, settings: TowerSettings, dims: int) -> None:
        super().__init__()
        self.spec = spec
        self.settings = TowerSettings(**settings.model_dump(include=set(TowerSettings.model_fields)))
        self.shape = _natural_shape(spec, settings)
        self.spectrum = LogSpectrum(spec.points) if settings.spectrum else None
        shape = (self.spectrum.bands, self.shape[1]) if self.spectrum else self.shape
        self.kind = _kind(spec, settings)
        self.scaler = Scaler(shape if self.spectrum else shape[-1:])
        flat = self.kind in _FLAT_KINDS
        self.whitener = Whitener(math.prod(shape)) if flat and math.prod(shape) <= _MAX_WHITENED else None
        self.body = _backbone(self.kind, shape, settings, dims)
        with torch.no_grad():
            self.head = nn.Linear(self.body(self.prepare(torch.zeros(2, *spec.input_shape))).shape[1], dims)

    def forward(self, x: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Estimates from raw input. With a generator the input is disturbed a little, as training needs."""
        return self.head(self.body(self.prepare(x, generator)))

    def prepare(self, x: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """What the backbone is given."""
        x = self._flatten(self.scaler(self._arrange(x)))
        x = self.whitener(x) if self.whitener else x
        return x if generator is None else self._disturb(x, generator)

    @torch.no_grad()
    def follow(self, x: Tensor, share: float = 1.0) -> None:
        """Moves the scaling that share of the way towards what suits this raw input."""
        x = self._arrange(x)
        self.scaler.follow(x, share)
        if self.whitener:
            self.whitener.follow(self._flatten(self.scaler(x)), share)

    def _arrange(self, x: Tensor) -> Tensor:
        x = x.reshape(-1, *self.shape)
        if self.spec.points and self.kind == "image":  # the frames of a clip become more colours
            x = x.reshape(-1, self.spec.points, *self.shape[:2], self.shape[2] // self.spec.points)
            x = x.permute(0, 2, 3, 1, 4).reshape(-1, *self.shape)
        return self.spectrum(x if x.is_floating_point() else x.float()) if self.spectrum else x

    def _flatten(self, x: Tensor) -> Tensor:
        return x.flatten(1) if self.kind in _FLAT_KINDS else x

    def _disturb(self, x: Tensor, generator: torch.Generator) -> Tensor:
        if self.kind == "window":
            x = x * (_GAIN_JITTER * torch.randn(x.shape[0], 1, 1, generator=generator, device=x.device)).exp()
        noise = _NOISE.get(self.kind)
        if noise:
            x = x.add(torch.randn(x.shape, generator=generator, device=x.device), alpha=noise)
        return x

    @classmethod
    def seeded(cls, spec: InputSpec, settings: TowerSettings, dims: int, seed: int = 0) -> Self:
        """A new tower. Layers draw their first weights from torch's global generator, which is left as it was."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return cls(spec, settings, dims)

    def state(self) -> TowerState:
        weights = {name: to_array(tensor) for name, tensor in self.state_dict().items()}
        return TowerState(self.spec, self.settings.model_dump(mode="json"), weights)

    @classmethod
    def from_state(cls, state: TowerState) -> Self:
        tower = cls.seeded(state.spec, TowerSettings(**state.settings), len(state.weights["head.bias"]))
        tower.load_state_dict({name: torch.tensor(array) for name, array in state.weights.items()})
        return tower

    def is_built_as(self, settings: TowerSettings) -> bool:
        """Whether those settings give a tower like this one, however they are spelled."""
        if all(getattr(settings, key) == value for key, value in self.settings):
            return True
        if settings.spectrum != self.settings.spectrum:
            return False
        other = self.seeded(self.spec, settings, self.head.out_features)
        return other.kind == self.kind and [w.shape for w in other.parameters()] == [w.shape for w in self.parameters()]


class Towers(nn.Module):
    """One tower for each sensor, in the order of their names."""

    def __init__(self, towers: Mapping[str, Tower]) -> None:
        super().__init__()
        self.by_name = dict(sorted(towers.items()))
        self.in_order = nn.ModuleList(self.by_name.values())  # a ModuleDict would refuse a sensor named "train"

    @property
    def specs(self) -> dict[str, InputSpec]:
        return {name: tower.spec for name, tower in self.by_name.items()}

    def __iter__(self) -> Iterator[Tower]:
        return iter(self.by_name.values())

    def forward(self, inputs: tuple[Tensor, ...], generator: torch.Generator | None = None) -> Tensor:
        """Estimates of shape (sensors, n, dims)."""
        return torch.stack([tower(x, generator) for tower, x in zip(self, inputs, strict=True)])

    @torch.no_grad()
    def transform(self, rotation: Tensor, shift: Tensor) -> None:
        """Changes the coordinates of all estimates to `z @ rotation + shift`."""
        for tower in self:
            tower.head.weight.copy_(rotation.T @ tower.head.weight)
            tower.head.bias.copy_(tower.head.bias @ rotation + shift)

    def state(self) -> dict[str, TowerState]:
        return {name: tower.state() for name, tower in self.by_name.items()}

    @classmethod
    def from_state(cls, state: Mapping[str, TowerState]) -> Self:
        return cls({name: Tower.from_state(tower) for name, tower in state.items()})


def to_array(tensor: Tensor) -> Array:
    """A copy on the host, which later training does not change."""
    return tensor.detach().cpu().numpy().copy()


def _kind(spec: InputSpec, settings: TowerSettings) -> str:
    if settings.tower not in ("auto", "conv"):
        return settings.tower
    if settings.spectrum:
        return "gated" if settings.tower == "auto" else "window"
    if is_image(spec.shape):
        return "image"
    return "window" if spec.points or settings.tower == "conv" else "gated"


def _natural_shape(spec: InputSpec, settings: TowerSettings) -> tuple[int, ...]:
    """(height, width, colours) for images, (time, channels) for windows, and (channels,) for the rest."""
    size = math.prod(spec.shape)
    if settings.spectrum and spec.points < 4:
        raise UserError(
            f"spectrum = true needs a window of 4 samples or more, not {spec.points}. Set a longer window_s."
        )
    if is_image(spec.shape) and not settings.spectrum and (not spec.points or _kind(spec, settings) == "image"):
        return (*spec.shape[:2], math.prod(spec.shape[2:]) * max(spec.points, 1))
    if spec.points:
        return (spec.points, size)
    return (size, 1) if settings.tower == "conv" else (size,)


def _backbone(kind: str, shape: tuple[int, ...], settings: TowerSettings, dims: int) -> nn.Module:
    match kind:
        case "linear":
            return nn.Sequential()
        case "mlp":
            return backbones.dense(math.prod(shape), settings.hidden or (128, 128))
        case "gated":
            return backbones.gated(math.prod(shape), settings.hidden or (48,) * 4)
        case "window":
            return backbones.window_convolutions(shape, settings.filters, settings.hidden or (128,))
        case "image":
            return backbones.image_convolutions(shape, settings.filters, settings.hidden or (128,))
    return nn.Sequential(backbones.import_backbone(kind)(shape, dims), nn.Flatten())
