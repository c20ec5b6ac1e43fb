"""Settings of the towers and of how they learn."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from coincide.config.base import Seconds, Settings

Loss = Literal["default", "siamese", "cca"]

_ImportPath = Annotated[str, StringConstraints(pattern=r"^[\w.]+:\w+$")]


class TowerSettings(Settings):
    """The network that reads one sensor."""

    tower: Literal["auto", "linear", "mlp", "gated", "conv"] | _ImportPath = "auto"
    """`auto` is `conv` for windows and images, else `gated`. `"package.module:Name"` is your own `nn.Module`."""
    hidden: tuple[Annotated[int, Field(ge=1, le=4096)], ...] | None = Field(default=None, min_length=1, max_length=8)
    """The widths of the dense layers. Default: four of 48 in `gated`, two of 128 in `mlp`, one of 128 in `conv`."""
    filters: int = Field(default=16, ge=1, le=512)
    """The number of filters in the first convolution. Later ones have twice as many."""
    spectrum: bool = False
    """Give the tower the log spectrum of the window, which suits vibration and sound."""


class LearningSettings(Settings):
    """What is learned, and how fast."""

    dims: int = Field(default=16, ge=1, le=512)
    """The length of the embedding."""
    loss: Loss = "default"
    """`siamese` is Shaham and Lederman's sigmoid loss and `cca` the Eckart-Young loss."""
    min_lag_s: Seconds | None = None
    """The least time between the halves of a false pair. Default: 2 s, the longest window or four tuples."""
    max_lag_s: Seconds | None = None
    """The greatest time between the halves of a false pair. Default: ten times `min_lag_s`."""
    steps_per_s: float | None = Field(default=None, gt=0, le=1e5)
    """A fixed number of training steps for each second of data. Default: as many as still help, up to 12."""
    batch_size: int | None = Field(default=None, ge=32, le=65536, multiple_of=16)
    """Tuples in a step. Default: 128, or 64 with an image."""
    rate: float = Field(default=3e-3, gt=0, le=1)
    """The optimiser's learning rate."""
    relearn_after_s: Seconds | None = None
    """How long sensors must disagree before challengers are trained. Default: 30 times `min_lag_s`."""
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    """Where the learner trains: `cpu`, `cuda` or `cuda:N`. `auto` takes CUDA if it is there."""
    scheduler: str | None = None
    """The address of a Dask scheduler, such as `tls://gpu-box:8786`. The daemon's learner then runs on a worker of that
    cluster that offers a GPU, or on any if `device` is `cpu`. Default: it runs on this machine."""
    link_mib_per_s: float = Field(default=10.0, ge=0.01)
    """The most that the traffic with a learner on a cluster may average, in both directions together."""
    serve_device: str = Field(default="cpu", pattern=r"^(cpu|cuda(:\d+)?)$")
    """Where rows are computed. A GPU pays only for heavy towers."""
    mixed_precision: bool = False
    """Run the towers in bfloat16 while training. Not yet measured on a GPU."""
    fused_optimiser: bool = False
    """Use the fused AdamW kernel on CUDA; a CPU always uses its own. Not yet measured on a GPU."""
    cuda_graphs: bool = False
    """Replay each step as one CUDA graph. Not yet measured on a GPU."""

    @model_validator(mode="after")
    def _lags_are_ordered(self) -> Self:
        if self.min_lag_s and self.max_lag_s and self.max_lag_s < 2 * self.min_lag_s:
            raise ValueError(f"max_lag_s = {self.max_lag_s} must be at least twice min_lag_s = {self.min_lag_s}")
        return self
