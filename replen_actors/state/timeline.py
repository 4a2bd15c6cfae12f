"""Which linked job did which chunk, and when. It is saved with each report of progress, so it is kept small."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from replen_actors.state.statuses import Cause, Status

MAX_SPANS, MIN_SPANS_EACH = 300, 4


class Span(NamedTuple):
    """The time that a linked job spent on one chunk, or on several neighbours that were joined to save room."""

    stage: str
    label: str
    start: float
    end: float
    outcome: str = Status.RUNNING
    chunks: int = 1


def _joined(one: Span, two: Span) -> Span:
    stage = one.stage if one.stage == two.stage else "several stages"
    outcome = two.outcome if one.outcome == Status.FINISHED else one.outcome
    return Span(stage, "", one.start, two.end, outcome, one.chunks + two.chunks)


def _loss(one: Span, two: Span) -> tuple[bool, bool, float]:
    """How much detail would be lost by joining two spans. A full lane joins the pair that loses least."""
    return one.outcome != two.outcome, one.stage != two.stage, two.end - one.start


class Timeline:
    """A lane of spans for each linked job. The run's state machine writes it, and the console draws it."""

    def __init__(self, linked_jobs: Sequence[str]) -> None:
        # A lane is replaced, never changed, as another thread reads it.
        self._lanes: dict[str, tuple[Span, ...]] = dict.fromkeys(linked_jobs, ())
        self._most = max(MAX_SPANS // max(len(linked_jobs), 1), MIN_SPANS_EACH)

    def resume(self, saved: Mapping[str, Sequence[Sequence[Any]]]) -> None:
        """Continue from the timeline that the run's previous master saved."""
        for name in self._lanes:
            self._lanes[name] = tuple(_interrupted(Span(*each)) for each in saved.get(name, ()))

    def begin(self, linked_job: str, stage: str, label: str, now: float) -> None:
        lane = self._lanes[linked_job]
        if len(lane) >= self._most:
            losses = [_loss(*pair) for pair in pairwise(lane)]
            at = losses.index(min(losses))
            lane = (*lane[:at], _joined(lane[at], lane[at + 1]), *lane[at + 2 :])
        self._lanes[linked_job] = (*lane, Span(stage[:60], label[:60], round(now, 3), round(now, 3)))

    def end(self, linked_job: str, outcome: str, now: float) -> None:
        """End the linked job's chunk, if it has one."""
        if (lane := self._lanes[linked_job]) and lane[-1].outcome == Status.RUNNING:
            self._lanes[linked_job] = (*lane[:-1], _until(lane[-1], now)._replace(outcome=outcome))

    def describe(self, now: float) -> dict[str, list[Span]]:
        return {
            name: [_until(span, now) if span.outcome == Status.RUNNING else span for span in lane]
            for name, lane in self._lanes.items()
        }


def _until(span: Span, now: float) -> Span:
    return span._replace(end=max(round(now, 3), span.start))  # an event's time may be from before it was handled


def _interrupted(span: Span) -> Span:
    return span._replace(outcome=Cause.INTERRUPTED) if span.outcome == Status.RUNNING else span
