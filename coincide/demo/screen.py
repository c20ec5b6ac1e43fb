"""What the demo prints. A terminal also shows the cameras' pictures, live, under the lines."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Self

from rich.color import Color
from rich.console import Console
from rich.live import Live
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from coincide.demo.score import Score
from coincide.fusion.alignment.images import shrink
from coincide.fusion.values import NS_PER_S, Array, Tree

FRAMES_PER_S = 10
_EVENT_STYLES = {"verdict": "green", "disagrees": "bold red", "agrees": "green"}
_COLOUR_STEP = 24  # few colours, so that their styles can be kept


class Screen:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._cameras: list[tuple[Array, Segment]] = []
        self._live = Live(
            console=console, get_renderable=self._pictures, transient=True, refresh_per_second=FRAMES_PER_S
        )

    def __enter__(self) -> Self:
        if self._console.is_terminal and self._console.color_system and not self._console.no_color:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def welcome(self, url: str, speed: float) -> None:
        self._console.print(Text.assemble("Watch it live at ", (f"{url}/", "bold underline")))
        self._console.print(Text(f"Times are the cameras' own, which run at up to {speed:g} × real time.\n", "dim"))

    def show(self, frames: Mapping[str, Array], status: Tree, frozen: str | None) -> None:
        def caption(name: str) -> Segment:
            if status["sensors"][name]["disagrees"]:
                return Segment(f"{name}: disagrees", Style(color="red", bold=True))
            return Segment(f"{name}: frozen" if name == frozen else name)

        self._cameras = [(frame, caption(name)) for name, frame in frames.items()]

    def tell(self, at_s: float, words: str, style: str = "") -> None:
        self._console.print(Text.assemble((f"{at_s:4.0f} s  ", "dim"), (words, style)))

    def event(self, at_s: float, event: Tree) -> None:
        if event["kind"] in _EVENT_STYLES:
            has_lapsed = event["kind"] == "agrees" and not event.get("until_ns")
            self.tell(at_s, event["message"], "yellow" if has_lapsed else _EVENT_STYLES[event["kind"]])

    def progress(self, at_s: float, status: Tree, score: Score | None) -> None:
        parts = [f"{status['learning']['steps']:5,} steps" if status["model"] else "gathering frames"]
        parts += [f"pair AUC {status['pair_auc']:.3f}"] if status["pair_auc"] else []
        parts += [f"angle off by {score.error_degrees:.1f}°"] if score else []
        self.tell(at_s, "   ".join(parts))

    def conclude(self, score: Score | None, status: Tree, alarms: list[Tree], broken_s: float) -> None:
        lines = {"Verdict": status["verdict"]}
        if score:
            lines["Shared figure"] = (
                f"{score.shared:.1%} of its motion recovered, angle off by {score.error_degrees:.1f}°"
            )
            lines["Own figures"] = f"{score.private:.1%} of their motion in the embedding"
        delays_s = [alarm["t_ns"] / NS_PER_S - broken_s for alarm in alarms]
        after_s = [s for s in delays_s if s >= 0]
        named = {alarm["sensor"] for alarm in alarms if "sensor" in alarm}
        lines["Alarm"] = f"{after_s[0]:.1f} s after the fault" if after_s else "none after the fault"
        lines["Alarm"] += f", naming {' and '.join(sorted(named))}" if named else ""
        lines["Alarm"] += f"; false alarms before it: {len(delays_s) - len(after_s)}"
        self._console.print()
        self.results(lines.items())

    def results(self, lines: Iterable[tuple[str, str]]) -> None:
        for title, words in lines:
            self._console.print(Text.assemble((f"{title:<15}", "bold"), words))

    def _pictures(self) -> Segments:
        return Segments(_side_by_side(self._cameras, self._console.width) if self._cameras else [])


def _side_by_side(cameras: list[tuple[Array, Segment]], columns: int) -> Iterator[Segment]:
    """Each character is two pixels: a half block, and its background."""
    side_px = min(40, max(4, (columns + 1) // len(cameras)))
    frames = [(shrink(frame[None], side_px)[0] // _COLOUR_STEP).tolist() for frame, _ in cameras]
    yield Segment.line()
    for row in range(0, len(frames[0]) - 1, 2):
        for index, frame in enumerate(frames):
            yield Segment(" " if index else "")
            yield from (_cell(*upper, *lower) for upper, lower in zip(frame[row], frame[row + 1], strict=True))
        yield Segment.line()
    for index, (_, caption) in enumerate(cameras):
        yield Segment((" " if index else "") + caption.text.ljust(len(frames[0][0])), caption.style)


@cache
def _cell(*levels: int) -> Segment:
    upper, lower = (Color.from_rgb(*(_COLOUR_STEP * level for level in rgb)) for rgb in (levels[:3], levels[3:]))
    return Segment("▀", Style.from_color(upper, lower))
