"""Causal filters for evenly spaced samples: band-pass, notch, and the low-pass that comes before thinning.

`scipy.signal` takes a second to import, so only a sensor that is filtered pays for it.
"""

import numpy as np

from coincide.config.timing import FrontEndSettings
from coincide.fusion.values import NS_PER_S, Array, Stamps

NOTCH_HARMONICS = 5
NOTCH_QUALITY = 15.0
HIGHEST_SHARE = 0.49
"""Of the sample rate: no filter can be placed above it."""

STAMPS_KEPT = 1024
STAMPS_PER_CHECK = 128
MIN_RATE_ERROR = 3e-4
"""A notch that is off by this share lets a hundredth of the hum through."""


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

        if self._state is None:
            self._state = np.full((len(self._sections), 2, *samples.shape[1:]), np.nan)
        unread = np.isnan(samples)
        if np.isnan(self._state).any():
            # It starts as if each channel's first value had always been there, so that a large mean does not ring.
            first = np.take_along_axis(samples, unread.argmin(0, keepdims=True), 0)[0]
            steady = np.multiply.outer(signal.sosfilt_zi(self._sections), first)
            self._state = np.where(np.isnan(self._state), steady, self._state)
            samples = np.where(unread, first, samples)
        filtered, self._state = signal.sosfilt(self._sections, samples, axis=0, zi=self._state)
        filtered[unread] = np.nan
        return filtered.astype(np.promote_types(samples.dtype, np.float32), copy=False)


class RateFollowingFilter:
    """For samples that are not resampled. It is designed anew whenever their stamps show another rate."""

    def __init__(self, settings: FrontEndSettings, rate_hz: float) -> None:
        self._settings = settings
        self._filter = Filter(settings, rate_hz)
        self._stamps: list[Stamps] = []
        self._until_check = STAMPS_PER_CHECK // 2

    def __call__(self, t_ns: Stamps, samples: Array) -> Array:
        parts = []
        start = 0
        while start < len(t_ns):
            stop = min(len(t_ns), start + self._until_check)
            parts.append(self._filter(samples[start:stop]))
            self._stamps.append(t_ns[start:stop])
            self._until_check -= stop - start
            start = stop
            if not self._until_check:
                self._check_rate()
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def _check_rate(self) -> None:
        t_ns = np.concatenate(self._stamps)[-STAMPS_KEPT:]
        self._stamps = [t_ns]
        self._until_check = STAMPS_PER_CHECK
        # Long spans average the jitter out, and their median passes over a gap.
        span = len(t_ns) // 4
        rates_hz = np.sort(NS_PER_S * span / (t_ns[span:] - t_ns[:-span]))
        low_hz, rate_hz, high_hz = (rates_hz.item(len(rates_hz) * eighths // 8) for eighths in (3, 4, 5))
        if not low_hz * (1 - MIN_RATE_ERROR) <= self._filter.rate_hz <= high_hz * (1 + MIN_RATE_ERROR):
            self._filter = Filter(self._settings, rate_hz)


def out_of_reach(settings: FrontEndSettings, rate_hz: float) -> list[str]:
    """The keys that are ignored because the sensor is too slow to carry their frequency."""
    lowest_hz = {"band_hz": settings.band_hz and settings.band_hz[0], "notch_hz": settings.notch_hz}
    return [key for key, hz in lowest_hz.items() if hz and hz >= HIGHEST_SHARE * rate_hz]


def _design(settings: FrontEndSettings, rate_hz: float, thinning: int) -> Array | None:
    from scipy import signal

    highest_hz = HIGHEST_SHARE * rate_hz
    sections = []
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
