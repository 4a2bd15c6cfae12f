"""Words the safety stock that a service level needs."""

from collections.abc import Iterator

from replen_actors.explanations.blocks import Row, TextTable, number, step
from replen_actors.explanations.records import ExplainedSafety, OrderSteps


def safety_blocks(steps: OrderSteps) -> list[str | TextTable]:
    if not (safety := steps["safety"]):
        return []
    until, percent = steps["next_delivery_day"], f"{number(safety['service_level_percent'])}%"
    if steps["stores"]:
        intro = (
            f"The safety stock is for what its stores may order until its next delivery on {until}, and for its own "
            "sales. The stores' chance swings partly cancel out. A warehouse with no service level of its own takes "
            "the highest of its stores'."
        )
        rows = _of_warehouse(safety, percent)
    else:
        intro = (
            f"With a chance of {percent}, no sale is to be lost between this delivery and the next, on {until}. The "
            "mean leaves out the sales that may find no stock before this delivery."
        )
        intro += " A safety stock under 0 means that whole units make less than the forecast enough." * (
            safety["stock"] < 0
        )
        rows = _of_shelf(safety, percent, steps["until_next_delivery"])
    spread = [
        step(f"Mean demand from now until {until}", safety["mean"]),
        Row(("Its spread, as a standard deviation", number(safety["deviation"])), "detail"),
    ]
    last = step("Safety stock", safety["stock"], is_total=True)
    return [intro, TextTable((f"Service level {percent}", "Quantity"), "<>", [*spread, *rows, last])]


def _of_shelf(safety: ExplainedSafety, percent: str, after_delivery: float) -> Iterator[Row]:
    high = "One unit, so that a slow seller does not die out" if safety["keeps_one"] else _within(percent)
    yield step(high, safety["high"])
    if safety["rounded"] < safety["high"]:
        yield _limit(safety)
        yield step(
            f"The mean and that limit, rounded up to a multiple of {number(safety['multiple'])}", safety["rounded"]
        )
    yield step("Less what the projection sells before this delivery", after_delivery - safety["projected_demand"])
    yield step("Less the demand from this delivery to the next", -after_delivery)


def _of_warehouse(safety: ExplainedSafety, percent: str) -> Iterator[Row]:
    yield step(_within(percent), safety["high"])
    yield step("Above the mean", above := max(safety["high"] - safety["mean"], 0))
    if safety["limit"] < above:
        yield _limit(safety)
    yield step(f"Rounded up to a multiple of {number(safety['multiple'])}, the largest pack", safety["rounded"])
    if more := safety["stock"] - safety["rounded"]:
        yield step("Plus packs that no single store is sure to order, at most half a pack each", more)


def _within(percent: str) -> str:
    return f"With a chance of {percent}, demand stays within"


def _limit(safety: ExplainedSafety) -> Row:
    return step(
        "Limit above the mean, as sales then fall (a promotion or season ends) or goods would expire", safety["limit"]
    )
