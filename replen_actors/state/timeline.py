"""Which linked job did which chunk, and when. It is saved with each report of progress, so it is kept small."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

MAX_SPANS, MIN_SPANS_EACH = 300, 4


class Span(NamedTuple):
    stage: str
    label: str
    start: float
    end: float
    outcome: str = "running"
    chunks: int = 1


def _joined(one: Span, two: Span) -> Span:
    stage = one.stage if one.stage == two.stage else "several stages"
    outcome = two.outcome if one.outcome == "finished" else one.outcome
    return Span(stage, "", one.start, two.end, outcome, one.chunks + two.chunks)


def _loss(one: Span, two: Span) -> tuple[bool, bool, float]:
    return one.outcome != two.outcome, one.stage != two.stage, two.end - one.start


class Timeline:
    def __init__(self, linked_jobs: Sequence[str]) -> None:
        # A lane is replaced, never changed, as another thread reads it.
        self._lanes: dict[str, tuple[Span, ...]] = dict.fromkeys(linked_jobs, ())
        self._most = max(MAX_SPANS // max(len(linked_jobs), 1), MIN_SPANS_EACH)

    def resume(self, saved: Mapping[str, Sequence[Sequence[Any]]]) -> None:
        """Go on from what a lost master had saved."""
        for name in self._lanes:
            spans = (Span(*each) for each in saved.get(name, ()))
            self._lanes[name] = tuple(s._replace(outcome="interrupted") if s.outcome == "running" else s for s in spans)

    def begin(self, linked_job: str, stage: str, label: str, now: float) -> None:
        lane = self._lanes[linked_job]
        if len(lane) >= self._most:
            losses = [_loss(*pair) for pair in pairwise(lane)]
            at = losses.index(min(losses))
            lane = (*lane[:at], _joined(lane[at], lane[at + 1]), *lane[at + 2 :])
        self._lanes[linked_job] = (*lane, Span(stage[:60], label[:60], round(now, 3), round(now, 3)))

    def end(self, linked_job: str, outcome: str, now: float) -> None:
        """End the linked job's chunk, if it has one."""
        if (lane := self._lanes[linked_job]) and lane[-1].outcome == "running":
            self._lanes[linked_job] = (*lane[:-1], _until(lane[-1], now)._replace(outcome=outcome))

    def describe(self, now: float) -> dict[str, list[Span]]:
        return {
            name: [_until(span, now) if span.outcome == "running" else span for span in lane]
            for name, lane in self._lanes.items()
        }


def _until(span: Span, now: float) -> Span:
    return span._replace(end=max(round(now, 3), span.start))  # an event's time may be from before it was handled
