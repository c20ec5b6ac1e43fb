"""The choice of a sensor's channels by its `channels` setting, which counts along the last axis of a sample."""

from collections.abc import Sequence

from coincide.fusion.values import Array


def channels_problem(data: Array, channels: Sequence[int] | None) -> str | None:
    """Why those channels cannot be taken from these samples, in words that follow the setting's table."""
    width = data.shape[-1] if data.ndim > 1 else 1
    if channels and max(channels) >= width:
        return f"channels names {max(channels)}, but samples have {width}, counted from 0"
    return None


def chosen_channels(data: Array, channels: Sequence[int] | None) -> Array:
    """All of them if none is named. A sample that is a single number counts as one channel."""
    if not channels:
        return data
    return (data if data.ndim > 1 else data[:, None])[..., channels]
