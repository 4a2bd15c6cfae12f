"""Words a proposal and the steps that lead to it."""

from collections.abc import Iterator
from datetime import date
from itertools import pairwise
from typing import Literal

from replen_actors.explanations.blocks import Row, TextSection, TextTable, counted, dates, number, step, with_weekday
from replen_actors.explanations.records import (
    ExplainedProposal,
    ExplainedRun,
    OrderSteps,
    ReplacedSales,
    SuppliedStores,
    SupplyingWarehouse,
    WhyNoOrder,
)
from replen_actors.explanations.wording_of_network import share_blocks, store_blocks
from replen_actors.explanations.wording_of_safety import safety_blocks

_Movement = Literal["sales", "store_orders", "lost", "receipts", "issues", "expired"]
_WHY_NONE: dict[WhyNoOrder | None, str] = {
    WhyNoOrder.BLANK_LOCATION: "a blank location orders nothing",
    WhyNoOrder.BLOCK_TRANSFER: "it is supplied by transfer, and block_transfer is set",
    WhyNoOrder.BLOCK_PURCHASE: "it is supplied by purchase, and block_purchase is set",
    WhyNoOrder.PURCHASING_BLOCKED: "it is supplied by purchase, and the item has Purchasing Blocked",
    WhyNoOrder.NO_COVER: (
        "it has no stock_cover_days, and no service_level_percent with the method forecast. "
        "Set one in [defaults] in replen.toml, or in a parameters row"
    ),
    WhyNoOrder.NOT_ORDER_DAY: "it does not order on this weekday",
    WhyNoOrder.BEFORE_RANGE: "a later order still arrives in time for its range_from",
    WhyNoOrder.RANGE_ENDS_FIRST: "an order would arrive too late to sell by its range_to",
    WhyNoOrder.AFTER_RANGE: "it has left the range, as its range_to has come",
    WhyNoOrder.AWAITS_FIRST_DELIVERY: "its first delivery is on order, and nothing more is to arrive until after that",
    WhyNoOrder.ALREADY_ORDERED: "it is already ordered, by open lines that are due with this order or within "
    "its horizon",
    WhyNoOrder.NO_NEED: "it has enough stock",
}
_VENDOR_MINIMUM = {
    "unchanged": "It leaves this line as it is.",
    "waits": "Tonight's order is under half of that or cannot be filled up, and no shelf runs out if it waits.",
    "pulled_forward": "Tonight's order was under that, so the vendor's most urgent later needs were added to it.",
    "still_under": "Tonight's order stays under that: it cannot wait, and too little more would sell or fit.",
    "unknown_value": "Tonight's order may be under that. Give each of its items a unit_cost.",
}


def outcome(proposal: ExplainedProposal) -> str:
    steps = proposal["steps"]
    if steps and (day := steps["next_order_day"]):
        has_order_days = len(steps["order_weekdays"].split()) < 7
        if has_order_days or steps["why_not_tonight"] or _waits(steps):
            return f"{_tonight(proposal)} Its next order day is {with_weekday(day)}."
    return _tonight(proposal)


def _waits(steps: OrderSteps) -> bool:
    return bool(steps["vendor_minimum"] and steps["vendor_minimum"]["outcome"] == "waits")


def _tonight(proposal: ExplainedProposal) -> str:
    if row := proposal["row"]:
        source = f" from {row['source']}" if row["source"] else ""
        return f"Proposal: {row['kind']} {number(row['quantity'])}{source}, due {row['due_date']} ({row['reason']})."
    why, steps = proposal["why_none"], proposal["steps"]
    if why in (WhyNoOrder.NO_ESTIMATE, WhyNoOrder.NO_LEVELS) and steps:
        return (
            f"No proposal: {steps['method']} needs {' or '.join(steps['needs_one_of'])}. Set that in a parameters row."
        )
    if why == WhyNoOrder.NO_NEED and steps and steps["wanted"] > 0:
        limit = "what will sell in time" if _is_limited_by_time(steps) else "the maximum"
        return f"No proposal: {limit} or the rounding leaves nothing to order."
    if why == WhyNoOrder.NO_NEED and steps and steps["replaced"]:
        return "No proposal: it has no sales to replace."
    if why == WhyNoOrder.NO_NEED and steps and steps["position"] <= 0:
        lacks = "its levels are 0" if steps["by_levels"] else "has no demand to order for"
        return f"No proposal: it runs out, but {lacks}."
    return f"No proposal: {_WHY_NONE.get(why, 'none is published')}."


def proposal_section(steps: OrderSteps, own: ExplainedRun, of_figures: ExplainedRun | None) -> TextSection:
    """`own` is the run that published the proposal, which may not be the one that published the figures."""
    blocks = list[str | TextTable]()
    if own != of_figures:
        blocks.append(
            f"The proposals were published by run {own['run_id']}, for {own['work_date']}, and so start from that "
            "run's figures."
        )
    blocks += [
        _timing(steps),
        *_lifetime(steps),
        *_left_out(steps),
        *_projection(steps, own["work_date"]),
        *safety_blocks(steps),
    ]
    rows = [*_position(steps), *_wanted(steps), *_rounding(steps), *_given(steps)]
    blocks.append(TextTable(("Step", "Quantity"), "<>", rows))
    if steps["held"]:
        blocks.append(f"This line is {steps['held']}.")
    if minimum := steps["vendor_minimum"]:
        blocks.append(
            f"Its vendor's minimum_order_value is {number(minimum['value'])}, for all that is delivered here on one "
            f"day. {_VENDOR_MINIMUM[minimum['outcome']]}"
        )
    return TextSection("Proposal", [*blocks, *share_blocks(steps), *store_blocks(steps)])


def _timing(steps: OrderSteps) -> str:
    by_levels = steps["by_levels"]
    how = "for its stores" if steps["stores"] and not by_levels else f"by {steps['method'].replace('_', ' ')}"
    text, delivery = f"It orders {how}", steps["delivery_day"]
    if len(steps["order_weekdays"].split()) < 7:
        text += f", on {steps['order_weekdays']} (of the order days that reach one delivery, only the last orders)"
    arrives = "an order tonight would arrive" if steps["why_not_tonight"] else "tonight's order arrives"
    text += f". With {counted(steps['lead_days'], 'day')} of lead time, {arrives} on the evening of {delivery}"
    text += ", the next day on which it is open and takes deliveries." if steps["is_delivery_put_off"] else "."
    if (warehouse := steps["warehouse"]) and warehouse["is_cross_dock"]:
        text += f" The order days and the lead time include those of the cross-dock {warehouse['location_code']}."
    if not by_levels and not steps["replaced"]:
        is_stretched = (date.fromisoformat(steps["horizon"]) - date.fromisoformat(delivery)).days > steps["cover_days"]
        why = "the next delivery day" if is_stretched else f"{counted(steps['cover_days'], 'day')} of cover"
        text += f" It must last until {steps['horizon']} ({why})."
    return f"{text} Open lines count up to {steps['last_line_day']}."


def _lifetime(steps: OrderSteps) -> Iterator[str]:
    if day := steps["range_from"]:
        yield f"Its range starts on {day}, and it sells nothing before. Orders begin with the last that is in time."
    if day := steps["range_to"]:
        yield f"Its range ends on {day}, and it sells nothing afterwards. So its orders taper off."
    if life := steps["shelf_life_days"]:
        rule = "Its cover is at most half of that." if steps["stores"] else "The oldest stock is taken to sell first."
        yield f"Goods can be sold for {counted(life, 'day')} after they arrive. {rule}"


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
    columns |= {"receipts": "Receipts", "issues": "Issues", "expired": "Expires"}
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
    later["Stock that expires unsold after that"] = -steps["later_expired"]
    if rows := [Row((label, number(change, signed=True))) for label, change in later.items() if change]:
        yield from [*rows, step("Position", steps["position"], is_total=True)]


def _wanted(steps: OrderSteps) -> Iterator[Row]:
    has = "the position" if steps["later_receipts"] or steps["later_issues"] or steps["later_expired"] else "projected"
    if steps["first_quantity"]:
        yield step("Wanted: its initial_quantity, as this is the first delivery", steps["wanted"], is_total=True)
    elif steps["by_levels"]:
        yield from _wanted_by_levels(steps, has)
    elif replaced := steps["replaced"]:
        yield from _wanted_to_replace(steps, replaced, has)
    else:
        yield from _wanted_for_demand(steps, has)


def _on_top(steps: OrderSteps) -> Iterator[Row]:
    if steps["kept_on_top"]:
        yield step("Kept on top: the parameter safety_stock", steps["kept_on_top"])


def _wanted_by_levels(steps: OrderSteps, has: str) -> Iterator[Row]:
    point = steps["reorder_point"] + steps["kept_on_top"]
    yield step("Reorder point", steps["reorder_point"])
    yield from _on_top(steps)
    low = "these two" if steps["kept_on_top"] else "the reorder point"
    target = f"the maximum of {number(steps['maximum'])}" if steps["maximum"] > point else low
    rule = f"{target}, less {has}" if steps["wanted"] or steps["position"] <= point else f"nothing, above {low}"
    yield step(f"Wanted: {rule}", steps["wanted"], is_total=True)


def _wanted_to_replace(steps: OrderSteps, replaced: ReplacedSales, has: str) -> Iterator[Row]:
    yield step(
        f"Sold after {replaced['since']}, less returns and what its last pack brought too much", replaced["sold"]
    )
    if replaced["on_order"]:
        yield step("Less what is on order", -replaced["on_order"])
    rule = "these two" if replaced["on_order"] else "those sales"
    if round(steps["wanted"] - replaced["sold"] + replaced["on_order"], 5):
        yield step("Reorder point", steps["reorder_point"])
        yield from _on_top(steps)
        rule = f"{'the last two' if steps['kept_on_top'] else 'the reorder point'}, less {has}, which is more"
    yield step(f"Wanted: {rule}", steps["wanted"], is_total=True)


def _wanted_for_demand(steps: OrderSteps, has: str) -> Iterator[Row]:
    point, stores = steps["reorder_point"], steps["stores"]
    by_service_alone = steps["safety"] and not steps["cover_days"] and not (stores and stores["shares_cover"])
    target, most = "those sales", steps["demand"]
    if not by_service_alone:
        if not stores or steps["own_sales"]:
            yield from _own_sales(steps)
        if steps["is_cross_dock"]:
            target = "its own sales" if steps["own_sales"] else "nothing left over"
        elif stores:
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
    yield from _on_top(steps)
    target += ", plus what is kept on top" * bool(steps["kept_on_top"])
    yield step(f"Wanted: {target}, less {has}", steps["wanted"], is_total=True)


def _own_sales(steps: OrderSteps) -> Iterator[Row]:
    label = f"{'Its own sales' if steps['stores'] else 'Sales'} in the cover"
    if steps["method"] == "forecast":
        yield step(f"{label}: the forecast after {steps['delivery_day']}, to {steps['horizon']}", steps["own_sales"])
        return
    days = steps["open_days"] - steps["days_outside_range"]
    rate = f"{number(steps['daily_sales'])} a day for {counted(days, 'day')}"
    causes = {"closed": steps["open_days"] < steps["cover_days"], "outside its range": steps["days_outside_range"]}
    if others := " or ".join(cause for cause, applies in causes.items() if applies):
        rate += f", as the others are {others}"
    usual = steps["daily_sales"] * days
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


def _is_limited_by_time(steps: OrderSteps) -> bool:
    """Whether what will sell in time is a lower limit than the maximum."""
    return steps["sellable"] is not None and not 0 < steps["maximum"] <= steps["sellable"]


def _limit(steps: OrderSteps) -> str:
    if _is_limited_by_time(steps):
        why = "its range ends" if steps["sells_until"] == steps["range_to"] else "it expires"
        why = "its stores' range ends" if steps["stores"] else why
        return f"the {number(steps['sellable'] or 0)} that will sell until {why} on {steps['sells_until']}"
    return f"the maximum of {number(steps['maximum'])}"


def _least(steps: OrderSteps) -> str:
    """The stock that rounding down must leave."""
    least = f"the reorder point of {number(steps['reorder_point'])}"
    if steps["urgent"] > steps["reorder_point"]:
        urgent = number(steps["urgent"])
        least = f"the urgent {urgent}" if steps["stores"] else f"the {urgent} that the service level needs"
        least = "all that is to be replaced" if steps["replaced"] else least
    return least + " and what is kept on top" * bool(steps["kept_on_top"])


def _rounding(steps: OrderSteps) -> Iterator[Row]:
    """Only the steps that change the quantity."""
    limit, minimum = _limit(steps), f"the minimum order quantity of {number(steps['least_order'])}"
    rounded = f"Rounded {'up' if steps['to_multiple'] > steps['capped'] else 'down'}"
    has_precision = steps["round_up_from"] and not steps["first_quantity"]
    precision = f" (up from a rest of {number(steps['round_up_from'])})" if has_precision else ""
    last = f"{minimum.capitalize() if steps['least_order'] else 'One multiple'}, so that the shelf does not stay empty"
    if obstacle := steps["why_not_tonight"]:
        last = f"Nothing, as {_WHY_NONE[obstacle]}"
    stages = [
        ("", steps["wanted"]),
        ("Never below 0" if steps["wanted"] < 0 else f"Capped, to stay within {limit}", steps["capped"]),
        (f"{rounded} to a multiple of {number(steps['multiple'])}{precision}", steps["to_multiple"]),
        (f"One multiple more, to reach {_least(steps)}", steps["to_reorder_point"]),
        (f"Fewer multiples, to stay within {limit}", steps["to_maximum"]),
        (
            f"Raised to {minimum}" if steps["to_minimum"] else f"Nothing, as {minimum} would pass {limit}",
            steps["to_minimum"],
        ),
        (last, steps["rounded"]),
    ]
    return (step(label, quantity) for (_, before), (label, quantity) in pairwise(stages) if quantity != before)


def _given(steps: OrderSteps) -> Iterator[Row]:
    label, warehouse, minimum = "To order", steps["warehouse"], steps["vendor_minimum"]
    need = step("Need", steps["need"], is_total=True)
    if steps["held"] or _waits(steps):
        yield need
        label += f": nothing, as {'the line is held' if steps['held'] else 'the order waits'}"
    elif minimum and minimum["pulled_forward"]:
        yield need
        yield Row(("Pulled forward, to reach the vendor's minimum", number(minimum["pulled_forward"], signed=True)))
    elif warehouse and steps["need"]:
        yield need
        if warehouse["is_cross_dock"]:
            label += f": all of it, as {warehouse['location_code']} buys it tonight"
        else:
            yield from _stock_of(warehouse)
            label += ": its share" * bool(warehouse["shares"])
    yield step(label, steps["quantity"], is_total=True)


def _stock_of(warehouse: SupplyingWarehouse) -> Iterator[Row]:
    name = warehouse["location_code"]
    if warehouse["inventory"] != warehouse["can_give"]:
        yield step(f"{name} has", warehouse["inventory"])
    if warehouse["promised"]:
        yield step(f"Open lines will take from {name}", warehouse["promised"])
    if warehouse["expired"]:
        yield step(f"Expired at {name}", warehouse["expired"])
    yield step(f"{name}{f' ({why})' if (why := warehouse['skipped']) else ''} can give", warehouse["can_give"])
    yield step(f"The stores of {name} need together", warehouse["asked"])
