"""The words for a proposal and the steps to it."""

from collections.abc import Iterator
from typing import Any

from replen_actors.explanations.blocks import Row, TextSection, TextTable, counted, number
from replen_actors.explanations.wording_of_network import share_blocks, store_blocks

Data = dict[str, Any]
_WHY_NONE = {
    "blank_location": "a blank location orders nothing",
    "block_transfer": "it is supplied by transfer, and block_transfer is set",
    "block_purchase": "it is supplied by purchase, and block_purchase is set",
    "purchasing_blocked": "it is supplied by purchase, and the item has Purchasing Blocked",
    "no_cover": "it has no stock_cover_days. Set that in [defaults] in replen.toml, or in a parameters row",
    "no_estimate": "manual_estimate needs manual_daily_sales. Set that in a parameters row",
    "no_levels": "stock_levels needs reorder_point or maximum_inventory. Set them in a parameters row",
    "already_ordered": "it is already ordered, by open lines that are due with this order or within its horizon",
    "no_need": "it has enough stock",
}


def outcome(proposal: Data) -> str:
    if row := proposal["row"]:
        source = f" from {row['source']}" if row["source"] else ""
        return f"Proposal: {row['kind']} {number(row['quantity'])}{source}, due {row['due_date']} ({row['reason']})."
    if proposal["why_none"] == "no_need" and proposal["steps"]["wanted"] > 0:
        return "No proposal: the maximum or the rounding leaves nothing to order."
    if proposal["why_none"] == "no_need" and proposal["steps"]["position"] <= 0:
        by_levels = proposal["steps"]["method"] == "stock_levels"
        return f"No proposal: it runs out, but {'its levels are 0' if by_levels else 'has no demand to order for'}."
    return f"No proposal: {_WHY_NONE.get(proposal['why_none'], 'none is published')}."


def proposal_section(proposal: Data, run: Data) -> TextSection:
    steps, blocks = proposal["steps"], list[str | TextTable]()
    if (own := proposal["run"]) != run:
        blocks.append(
            f"The proposals were published by run {own['run_id']}, for {own['work_date']}, and so start from that "
            "run's figures."
        )
    blocks += [_timing(steps), *_left_out(steps), *_projection(steps)]
    rows = [*_position(steps), *_wanted(steps), *_rounding(steps), *_given(steps)]
    blocks.append(TextTable(("Step", "Quantity"), "<>", rows))
    return TextSection("Proposal", [*blocks, *share_blocks(steps), *store_blocks(steps)])


def _step(label: str, value: float, is_total: bool = False) -> Row:
    return Row((label, number(value)), "total" if is_total else "")


def _timing(steps: Data) -> str:
    by_levels = steps["method"] == "stock_levels"
    how = "for its stores" if steps["stores"] and not by_levels else f"by {steps['method'].replace('_', ' ')}"
    text = f"It orders {how}. With {counted(steps['lead_days'], 'day')} of lead time, "
    text += f"tonight's order arrives on the evening of {steps['delivery_day']}."
    if not by_levels:
        is_stretched = steps["horizon"] == steps["next_delivery_day"] and steps["cover_days"] != 1
        why = "the next delivery day" if is_stretched else f"{counted(steps['cover_days'], 'day')} of cover"
        text += f" It must last until {steps['horizon']} ({why})."
    return f"{text} Open lines count up to {steps['last_line_day']}."


def _left_out(steps: Data) -> list[TextTable]:
    changes = {
        "Negative inventory counts as 0": -steps["below_zero"],
        f"Lines over {counted(steps['overdue_days'], 'day')} late do not count": -steps["overdue"],
        "Entries posted after the work date count as lines": steps["posted_later"],
        f"Lines due after {steps['last_line_day']} do not count": -steps["too_far"],
    }
    if not (made := [Row((label, number(change, signed=True))) for label, change in changes.items() if change]):
        return []
    first, last = _step("Effective inventory", steps["effective_inventory"]), "Stock and the lines that count"
    return [TextTable(("What counts", "Quantity"), "<>", [first, *made, _step(last, steps["stock"], is_total=True)])]


def _projection(steps: Data) -> list[str | TextTable]:
    days, sent = steps["projection"], steps["sent"]
    columns = {"sales": "Sales", "store_orders": "Stores' orders", "lost": "No stock for"}
    columns |= {"receipts": "Receipts", "issues": "Issues"}
    shown = [name for name in columns if any(day[name] for day in days)]
    blanks = ("",) * len(shown)
    rows = [Row(("Now", *blanks, number(steps["on_hand"])))]
    if sent:
        rows.append(Row((f"After tonight's transfers of {number(sent)}", *blanks, number(steps["on_hand"] - sent))))
    for day in days:
        label = day["to"] if day["from"] == day["to"] else f"{day['from']} to {day['to']}"
        rows.append(Row((label, *(number(day[name]) for name in (*shown, "stock")))))
    table = TextTable(("Projection", *(columns[name] for name in shown), "Stock"), "<" + ">" * (len(shown) + 1), rows)
    rule = "Each day's demand takes stock as far as there is any. Then that day's issues go and its receipts come."
    return [table, rule] if shown else [table]


def _position(steps: Data) -> Iterator[Row]:
    yield _step("Projected: the stock that is left on arrival", steps["projected"], is_total=True)
    later = {"Receipts due after that": steps["later_receipts"], "Issues due after that": -steps["later_issues"]}
    if rows := [Row((label, number(change, signed=True))) for label, change in later.items() if change]:
        yield from [*rows, _step("Position", steps["position"], is_total=True)]


def _wanted(steps: Data) -> Iterator[Row]:
    point, stores = steps["reorder_point"], steps["stores"]
    has = "the position" if steps["later_receipts"] or steps["later_issues"] else "projected"
    if steps["method"] == "stock_levels":
        yield _step("Reorder point", point)
        target = f"the maximum of {number(steps['maximum'])}" if steps["maximum"] > point else "the reorder point"
        rule = f"{target}, less {has}" if steps["wanted"] or steps["position"] <= point else "nothing, above that point"
        yield _step(f"Wanted: {rule}", steps["wanted"], is_total=True)
        return
    rate = f"{number(steps['daily_sales'])} a day for {counted(steps['open_days'], 'day')}"
    rate += ", as the others are closed" * (steps["open_days"] < steps["cover_days"])
    if not stores or steps["own_sales"]:
        yield _step(f"{'Its own sales' if stores else 'Sales'} in the cover: {rate}", steps["own_sales"])
    target = "those sales"
    if stores:
        label = "Its stores lack" if stores["shares_cover"] else "Its stores' orders in the cover"
        yield _step(label, stores["together"]["adds"])
        target = "these two" if steps["own_sales"] else "that"
        if steps["urgent"] > steps["demand"]:
            yield from _urgent(steps)
            target = "what is urgent, which is more"
    if point > max(steps["demand"], steps["urgent"]):
        target = f"the reorder point of {number(point)}, which is more"
    yield _step(f"Wanted: {target}, less {has}", steps["wanted"], is_total=True)


def _urgent(steps: Data) -> Iterator[Row]:
    stores = steps["stores"]
    waiting = stores["unfilled"] + steps["lost"]
    yield _step(f"Waiting: {number(stores['unfilled'])} not given tonight, {number(steps['lost'])} later", waiting)
    if waiting > stores["most_waiting"]:
        yield _step("Waiting at most, as its stores' lost sales are not owed", stores["most_waiting"])
    yield _step(f"Demand until the next delivery on {steps['next_delivery_day']}", stores["until_next_delivery"])
    yield _step("Urgent: these two", steps["urgent"])


def _rounding(steps: Data) -> Iterator[Row]:
    """Only the steps that change the quantity."""
    maximum = f"the maximum of {number(steps['maximum'])}"
    rounded = f"Rounded {'up' if steps['to_multiple'] > steps['capped'] else 'down'}"
    precision = f" (up from a rest of {number(steps['round_up_from'])})" if steps["round_up_from"] else ""
    is_urgent, point = steps["urgent"] > steps["reorder_point"], number(steps["reorder_point"])
    least = f"the urgent {number(steps['urgent'])}" if is_urgent else f"the reorder point of {point}"
    labels = {
        "capped": "Never below 0" if steps["wanted"] < 0 else f"Capped, to stay within {maximum}",
        "to_multiple": f"{rounded} to a multiple of {number(steps['multiple'])}{precision}",
        "to_reorder_point": f"One multiple more, to reach {least}",
        "to_maximum": f"Fewer multiples, to stay within {maximum}",
        "rounded": "One multiple, so that the shelf does not stay empty",
    }
    for before, name in zip(["wanted", *labels], labels, strict=False):
        if steps[name] != steps[before]:
            yield _step(labels[name], steps[name])


def _given(steps: Data) -> Iterator[Row]:
    if (warehouse := steps["warehouse"]) and steps["need"]:
        name = warehouse["location_code"]
        yield _step("Need", steps["need"], is_total=True)
        if warehouse["inventory"] != warehouse["can_give"]:
            yield _step(f"{name} has", warehouse["inventory"])
        if warehouse["promised"]:
            yield _step(f"Open lines will take from {name}", warehouse["promised"])
        yield _step(f"{name}{f' ({why})' if (why := warehouse['skipped']) else ''} can give", warehouse["can_give"])
        yield _step(f"The stores of {name} need together", warehouse["asked"])
    is_short = bool(warehouse and warehouse["shares"])
    yield _step("To order: its share" if is_short else "To order", steps["quantity"], is_total=True)
