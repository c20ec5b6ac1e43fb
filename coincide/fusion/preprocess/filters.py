"""Causal filters for evenly spaced samples: band-pass, notch, and the low-pass that comes before thinning.

`scipy.signal` takes a second to import, so only a sensor that is filtered pays for it.
"""

import numpy as np

from coincide.config.timing import FrontEndSettings
from coincide.fusion.values import Array

NOTCH_HARMONICS = 5
NOTCH_QUALITY = 15.0
HIGHEST_SHARE = 0.49
"""Of the sample rate: no filter can be placed above it."""


class Filter:
    """Carries its state from block to block, so that the result is the same however the samples are split."""

    def __init__(self, settings: FrontEndSettings, rate_hz: float, thinning: int = 1) -> None:
        self.rate_hz = rate_hz
        wanted = settings.band_hz or settings.notch_hz or thinning > 1
        self._sections = _design(settings, rate_hz, thinning) if wanted else None
        self._state: Array | None = None

    def restart(self) -> None:
        self._state = None

    def __call__(self, samples: Array) -> Array:
        if self._sections is None or not samples.size:
            return samples
        from scipy import signal

        if self._state is None:  # as if the first value had always been there, so that a large mean does not ring
            self._state = np.multiply.outer(signal.sosfilt_zi(self._sections), samples[0])
        filtered, self._state = signal.sosfilt(self._sections, samples, axis=0, zi=self._state)
        return filtered.astype(np.float32)


def out_of_reach(settings: FrontEndSettings, rate_hz: float) -> list[str]:
    """The keys that are ignored because the sensor is too slow to carry their frequency."""
    lowest_hz = {"band_hz": settings.band_hz and settings.band_hz[0], "notch_hz": settings.notch_hz}
    return [key for key, hz in lowest_hz.items() if hz and hz >= HIGHEST_SHARE * rate_hz]


def _design(settings: FrontEndSettings, rate_hz: float, thinning: int) -> Array | None:
    from scipy import signal

    highest_hz, sections = HIGHEST_SHARE * rate_hz, []
    for edge_hz, kind in zip(settings.band_hz or (), ("highpass", "lowpass"), strict=False):
        if 0 < edge_hz < highest_hz:
            sections.append(signal.butter(4, edge_hz, kind, fs=rate_hz, output="sos"))
    for harmonic in range(1, NOTCH_HARMONICS + 1):
        if settings.notch_hz and harmonic * settings.notch_hz < highest_hz:
            notch = signal.iirnotch(harmonic * settings.notch_hz, harmonic * NOTCH_QUALITY, fs=rate_hz)
            sections.append(signal.tf2sos(*notch))
    if thinning > 1:  # 60 dB down from the new Nyquist frequency on
        sections.append(signal.cheby2(12, 60, 1 / thinning, output="sos"))
    return np.vstack(sections) if sections else None
