"""Words a proposal and the steps that lead to it."""

from collections.abc import Iterator
from datetime import date
from itertools import pairwise
from typing import Literal

from replen_actors.explanations.blocks import Row, TextSection, TextTable, counted, dates, number, step, with_weekday
from replen_actors.explanations.records import ExplainedProposal, ExplainedRun, OrderSteps, SuppliedStores, WhyNoOrder
from replen_actors.explanations.wording_of_network import share_blocks, store_blocks
from replen_actors.explanations.wording_of_safety import safety_blocks

_Movement = Literal["sales", "store_orders", "lost", "receipts", "issues"]
_WHY_NONE: dict[WhyNoOrder | None, str] = {
    WhyNoOrder.BLANK_LOCATION: "a blank location orders nothing",
    WhyNoOrder.BLOCK_TRANSFER: "it is supplied by transfer, and block_transfer is set",
    WhyNoOrder.BLOCK_PURCHASE: "it is supplied by purchase, and block_purchase is set",
    WhyNoOrder.PURCHASING_BLOCKED: "it is supplied by purchase, and the item has Purchasing Blocked",
    WhyNoOrder.NO_COVER: (
        "it has no stock_cover_days, and no service_level_percent with the method forecast. "
        "Set one in [defaults] in replen.toml, or in a parameters row"
    ),
    WhyNoOrder.NO_ESTIMATE: "manual_estimate needs manual_daily_sales. Set that in a parameters row",
    WhyNoOrder.NO_LEVELS: "stock_levels needs reorder_point or maximum_inventory. Set them in a parameters row",
    WhyNoOrder.NOT_ORDER_DAY: "it does not order on this weekday",
    WhyNoOrder.ALREADY_ORDERED: "it is already ordered, by open lines that are due with this order or within "
    "its horizon",
    WhyNoOrder.NO_NEED: "it has enough stock",
}


def outcome(proposal: ExplainedProposal) -> str:
    steps = proposal["steps"]
    if steps and (day := steps["next_order_day"]):
        return f"{_tonight(proposal)} Its next order day is {with_weekday(day)}."
    return _tonight(proposal)


def _tonight(proposal: ExplainedProposal) -> str:
    if row := proposal["row"]:
        source = f" from {row['source']}" if row["source"] else ""
        return f"Proposal: {row['kind']} {number(row['quantity'])}{source}, due {row['due_date']} ({row['reason']})."
    why, steps = proposal["why_none"], proposal["steps"]
    if why == WhyNoOrder.NO_NEED and steps and steps["wanted"] > 0:
        return "No proposal: the maximum or the rounding leaves nothing to order."
    if why == WhyNoOrder.NO_NEED and steps and steps["position"] <= 0:
        by_levels = steps["method"] == "stock_levels"
        return f"No proposal: it runs out, but {'its levels are 0' if by_levels else 'has no demand to order for'}."
    return f"No proposal: {_WHY_NONE.get(why, 'none is published')}."


def proposal_section(steps: OrderSteps, own: ExplainedRun, of_figures: ExplainedRun | None) -> TextSection:
    """`own` is the run that published the proposal, which may not be the one that published the figures."""
    blocks = list[str | TextTable]()
    if own != of_figures:
        blocks.append(
            f"The proposals were published by run {own['run_id']}, for {own['work_date']}, and so start from that "
            "run's figures."
        )
    blocks += [_timing(steps), *_left_out(steps), *_projection(steps, own["work_date"]), *safety_blocks(steps)]
    rows = [*_position(steps), *_wanted(steps), *_rounding(steps), *_given(steps)]
    blocks.append(TextTable(("Step", "Quantity"), "<>", rows))
    if steps["held"]:
        blocks.append(f"This line is {steps['held']}.")
    return TextSection("Proposal", [*blocks, *share_blocks(steps), *store_blocks(steps)])


def _timing(steps: OrderSteps) -> str:
    by_levels = steps["method"] == "stock_levels"
    how = "for its stores" if steps["stores"] and not by_levels else f"by {steps['method'].replace('_', ' ')}"
    text, delivery = f"It orders {how}", steps["delivery_day"]
    if len(steps["order_weekdays"].split()) < 7:
        text += f", on {steps['order_weekdays']} (of the order days that reach one delivery, only the last orders)"
    arrives = "an order tonight would arrive" if steps["next_order_day"] else "tonight's order arrives"
    text += f". With {counted(steps['lead_days'], 'day')} of lead time, {arrives} on the evening of {delivery}"
    text += ", the next day on which it is open and takes deliveries." if steps["is_delivery_put_off"] else "."
    if not by_levels:
        is_stretched = (date.fromisoformat(steps["horizon"]) - date.fromisoformat(delivery)).days > steps["cover_days"]
        why = "the next delivery day" if is_stretched else f"{counted(steps['cover_days'], 'day')} of cover"
        text += f" It must last until {steps['horizon']} ({why})."
    return f"{text} Open lines count up to {steps['last_line_day']}."


def _left_out(steps: OrderSteps) -> list[TextTable]:
    changes = {
        "Negative inventory counts as 0": -steps["below_zero"],
        f"Lines over {counted(steps['overdue_days'], 'day')} late do not count": -steps["overdue"],
        "Entries posted after the work date count as lines": steps["posted_later"],
        f"Lines due after {steps['last_line_day']} do not count": -steps["too_far"],
    }
    if not (made := [Row((label, number(change, signed=True))) for label, change in changes.items() if change]):
        return []
    first, last = step("Effective inventory", steps["effective_inventory"]), "Stock and the lines that count"
    return [TextTable(("What counts", "Quantity"), "<>", [first, *made, step(last, steps["stock"], is_total=True)])]


def _projection(steps: OrderSteps, work_date: str) -> list[str | TextTable]:
    days, sent = steps["projection"], steps["sent"]
    columns: dict[_Movement, str] = {"sales": "Sales", "store_orders": "Stores' orders", "lost": "No stock for"}
    columns |= {"receipts": "Receipts", "issues": "Issues"}
    shown = [name for name in columns if any(day[name] for day in days)]
    blanks = ("",) * len(shown)
    rows = [Row(("Now", *blanks, number(steps["on_hand"])))]
    if sent:
        rows.append(Row((f"After tonight's transfers of {number(sent)}", *blanks, number(steps["on_hand"] - sent))))
    for day in days:
        label = "Not posted yet" if day["to"] == work_date and day["sales"] else dates(day)
        rows.append(Row((label, *(number(day[name]) for name in shown), number(day["stock"]))))
    table = TextTable(("Projection", *(columns[name] for name in shown), "Stock"), "<" + ">" * (len(shown) + 1), rows)
    rule = "Each day's demand takes stock as far as there is any. Then that day's issues go and its receipts come."
    return [table, rule] if shown else [table]


def _position(steps: OrderSteps) -> Iterator[Row]:
    yield step("Projected: the stock that is left on arrival", steps["projected"], is_total=True)
    later = {"Receipts due after that": steps["later_receipts"], "Issues due after that": -steps["later_issues"]}
    if rows := [Row((label, number(change, signed=True))) for label, change in later.items() if change]:
        yield from [*rows, step("Position", steps["position"], is_total=True)]


def _wanted(steps: OrderSteps) -> Iterator[Row]:
    point, stores = steps["reorder_point"], steps["stores"]
    has = "the position" if steps["later_receipts"] or steps["later_issues"] else "projected"
    if steps["method"] == "stock_levels":
        yield step("Reorder point", point)
        target = f"the maximum of {number(steps['maximum'])}" if steps["maximum"] > point else "the reorder point"
        rule = f"{target}, less {has}" if steps["wanted"] or steps["position"] <= point else "nothing, above that point"
        yield step(f"Wanted: {rule}", steps["wanted"], is_total=True)
        return
    by_service_alone = steps["safety"] and not steps["cover_days"] and not (stores and stores["shares_cover"])
    target, most = "those sales", steps["demand"]
    if not by_service_alone:
        if not stores or steps["own_sales"]:
            yield from _own_sales(steps)
        if stores:
            label = "Its stores lack" if stores["shares_cover"] else "Its stores' orders in the cover"
            yield step(label, stores["together"]["adds"])
            target = "these two" if steps["own_sales"] else "that"
    if steps["safety"] or steps["urgent"] > most:
        yield from _urgent(steps, stores)
        name = "what is urgent" if stores else "what the service level needs"
        if by_service_alone:
            target, most = name, steps["urgent"]
        elif steps["urgent"] > most:
            target, most = f"{name}, which is more", steps["urgent"]
        else:
            target = "the demand in the cover, which is no less"
    if point > most:
        target = f"the reorder point of {number(point)}, which is more" if point else "0, which is more"
    yield step(f"Wanted: {target}, less {has}", steps["wanted"], is_total=True)


def _own_sales(steps: OrderSteps) -> Iterator[Row]:
    label = f"{'Its own sales' if steps['stores'] else 'Sales'} in the cover"
    if steps["method"] == "forecast":
        yield step(f"{label}: the forecast after {steps['delivery_day']}, to {steps['horizon']}", steps["own_sales"])
        return
    rate = f"{number(steps['daily_sales'])} a day for {counted(steps['open_days'], 'day')}"
    rate += ", as the others are closed" * (steps["open_days"] < steps["cover_days"])
    usual = steps["daily_sales"] * steps["open_days"]
    if planned := round(steps["own_sales"] - usual, 5):
        yield step(f"At {rate}", usual)
        yield Row(("Planned demand changes that by", number(planned, signed=True)))
    yield step(label if planned else f"{label}: {rate}", steps["own_sales"])


def _urgent(steps: OrderSteps, stores: SuppliedStores | None) -> Iterator[Row]:
    if stores:
        waiting = stores["unfilled"] + steps["lost"]
        yield step(f"Waiting: {number(stores['unfilled'])} not given tonight, {number(steps['lost'])} later", waiting)
        if waiting > stores["most_waiting"]:
            yield step("Waiting at most, as its stores' lost sales are not owed", stores["most_waiting"])
    yield step(f"Demand from this delivery to the next, on {steps['next_delivery_day']}", steps["until_next_delivery"])
    if safety := steps["safety"]:
        yield step("Safety stock", safety["stock"])
    parts = "these three" if stores and safety else "these two"
    yield step(f"{'Urgent' if stores else 'The service level needs'}: {parts}", steps["urgent"])


def _rounding(steps: OrderSteps) -> Iterator[Row]:
    """Only the steps that change the quantity."""
    maximum = f"the maximum of {number(steps['maximum'])}"
    rounded = f"Rounded {'up' if steps['to_multiple'] > steps['capped'] else 'down'}"
    precision = f" (up from a rest of {number(steps['round_up_from'])})" if steps["round_up_from"] else ""
    is_urgent, point = steps["urgent"] > steps["reorder_point"], number(steps["reorder_point"])
    urgent = ("the urgent {}" if steps["stores"] else "the {} that the service level needs").format(
        number(steps["urgent"])
    )
    least = urgent if is_urgent else f"the reorder point of {point}"
    one = "One multiple, so that the shelf does not stay empty"
    stages = [
        ("", steps["wanted"]),
        ("Never below 0" if steps["wanted"] < 0 else f"Capped, to stay within {maximum}", steps["capped"]),
        (f"{rounded} to a multiple of {number(steps['multiple'])}{precision}", steps["to_multiple"]),
        (f"One multiple more, to reach {least}", steps["to_reorder_point"]),
        (f"Fewer multiples, to stay within {maximum}", steps["to_maximum"]),
        ("Nothing, as it is no order day" if steps["next_order_day"] else one, steps["rounded"]),
    ]
    return (step(label, quantity) for (_, before), (label, quantity) in pairwise(stages) if quantity != before)


def _given(steps: OrderSteps) -> Iterator[Row]:
    if steps["held"]:
        yield step("Need", steps["need"], is_total=True)
        yield step("To order: nothing, as the line is held", steps["quantity"], is_total=True)
        return
    if (warehouse := steps["warehouse"]) and steps["need"]:
        name = warehouse["location_code"]
        yield step("Need", steps["need"], is_total=True)
        if warehouse["inventory"] != warehouse["can_give"]:
            yield step(f"{name} has", warehouse["inventory"])
        if warehouse["promised"]:
            yield step(f"Open lines will take from {name}", warehouse["promised"])
        yield step(f"{name}{f' ({why})' if (why := warehouse['skipped']) else ''} can give", warehouse["can_give"])
        yield step(f"The stores of {name} need together", warehouse["asked"])
    is_short = bool(warehouse and warehouse["shares"])
    yield step("To order: its share" if is_short else "To order", steps["quantity"], is_total=True)
