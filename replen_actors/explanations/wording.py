"""An explanation in words, which the command and the console share."""

from collections.abc import Iterator

from replen_actors.explanations import records
from replen_actors.explanations.blocks import Row, TextSection, TextTable, code, counted, dates, number, place
from replen_actors.explanations.records import Explanation, WhyMissing, WhyNoOrder
from replen_actors.explanations.wording_of_forecast import forecast_sections, outlook, planned_section
from replen_actors.explanations.wording_of_likes import like_name, like_section
from replen_actors.explanations.wording_of_steps import outcome, proposal_section

_MISSING = {
    WhyMissing.NOTHING_RUN: "Nothing has been calculated yet. `replen run` loads the input and calculates.",
    WhyMissing.NOT_CALCULATED: "No run on record has calculated this item. `replen run` calculates all items.",
    WhyMissing.INPUT_GONE: "The files that these figures came from are no longer in the store. `replen run` "
    "calculates afresh.",
    WhyMissing.UNKNOWN_ITEM: "The input has no item {item_no}.",
    WhyMissing.NO_ENTRIES: "The run saw no entries or open lines of this item up to its work date, so it has no "
    "figures.",
    WhyMissing.NO_ROWS: "This item has no published figures: it is new, skipped, or has no entries. Name a "
    "location to see why.",
    WhyMissing.NEEDS_VARIANT: "This item is kept by variant. Name one (--variant, in a command): {choices}.",
    WhyMissing.UNKNOWN_VARIANT: "This item has no variant {variant_code} here. It has: {choices}.",
    WhyMissing.NOT_HERE: "This item has no entries, open lines or parameters row at this location. It is kept "
    "at {choices}.",
    WhyMissing.SKIPPED: "This SKU is skipped ({because}), so it has no figures and no proposal.",
    WhyMissing.ONLY_SUPPLIES: "This warehouse has no entries or open lines of the item, but has stores to supply.",
}
_LEFT_OUT: dict[records.WhyLeftOut, str] = {
    "out_of_stock": "Out of stock",
    "first_day": "Day of the first entry",
    "closed": "Closed",
    "not_reported": "Not reported yet",
    "before_first_entry": "Before the first entry",
    "after_work_date": "After the work date",
}
_TERMS = {
    "qty_sold_not_posted": "Sold, not posted",
    "qty_on_purchase_order": "On purchase order",
    "qty_on_purchase_return": "On purchase return",
    "qty_on_sales_order": "On sales order",
    "qty_in_transfer_in": "Transfers in",
    "qty_in_transfer_out": "Transfers out",
    "qty_on_assembly_order": "On assembly order",
    "qty_on_assembly_component": "Assembly components",
}
_SCOPE = {
    "item_no": "item",
    "variant_code": "variant",
    "location_code": "location",
    "item_category_code": "category",
    "location_group": "group",
    "vendor_no": "vendor",
    "active_from": "from",
    "active_to": "until",
}
_ORIGINS = {
    "defaults": "[defaults] in replen.toml",
    "built_in": "Built-in default",
    "not_for_warehouses": "A warehouse takes it only from a row that names its location",
}
_MAX_STRETCHES = 12


def title(answer: Explanation) -> str:
    variant = f", variant {answer['variant_code']}," if answer["variant_code"] else ""
    name = f"Item {answer['item_no']}{variant} at {code(answer['location_code'])}"
    return f"{name}: {answer['description']}" if answer["description"] else name


def sections(answer: Explanation) -> list[TextSection]:
    """The whole explanation. The first section has no heading, and holds the warnings and the summary."""
    found = [TextSection("", [*map(warning, answer["warnings"]), *summary(answer)])]
    sales, forecast = answer["sales"], answer["forecast"]
    if forecast:
        found += forecast_sections(forecast, answer["like"])
    elif sales:
        found.append(_sales(sales))
    if answer["like"]:
        found.append(like_section(answer["like"]))
    if answer["planned_demand"]:
        found.append(planned_section(answer["planned_demand"]))
    if answer["stock"]:
        found.append(_stock(answer["stock"]))
    if (proposal := answer["proposal"]) and proposal["steps"]:
        found.append(proposal_section(proposal["steps"], proposal["run"], answer["run"]))
    if forecast and sales:
        note = "This average is published in item_quantities. The forecast and the proposal do not use it."
        found.append(_sales(sales, note))
    return [*found, _parameters(answer["parameters"])] if answer["parameters"] else found


def summary(answer: Explanation) -> list[str]:
    """A paragraph with the outcome, followed by one that names the run, if there is a run."""
    said = [why_missing(answer["missing"], answer["item_no"], answer["variant_code"])] if answer["missing"] else []
    if answer["forecast"] and answer["stock"]:
        said.append(outlook(answer["forecast"], answer["stock"]["effective_inventory"]))
    elif answer["sales"] and answer["stock"]:
        sold, stock = number(answer["sales"]["daily_sales"]), number(answer["stock"]["effective_inventory"])
        said.append(f"It sells {sold} a day, and its effective inventory is {stock}.")
    if (like := answer["like"]) and (blend := like["blend"]) and blend["borrowed_days"]:
        said.append(f"As it is like {like_name(like)}, it is expected to sell {number(blend['daily_sales'])} a day.")
    if answer["proposal"] and answer["proposal"]["why_none"] != WhyNoOrder.SKIPPED:
        said.append(outcome(answer["proposal"]))
    elif answer["sales"]:
        said.append("No proposal: no run that publishes proposals has calculated this SKU.")
    run = answer["run"]
    return [" ".join(said), *([f"Work date {run['work_date']}, run {run['run_id']}."] if run else [])]


def why_missing(missing: records.MissingFigures, item_no: str, variant_code: str = "") -> str:
    choices = missing.get("choices", [])
    listed = ", ".join(map(code, choices))
    if (more := missing.get("locations", 0) - len(choices)) > 0:
        listed += f" and {more:,} more"
    text = _MISSING[missing["why"]].format(
        item_no=item_no, variant_code=variant_code, choices=listed, because=missing.get("because")
    )
    if missing["why"] != WhyMissing.UNKNOWN_ITEM or not choices:
        return text
    by_zeros = choices[0].lstrip("0") == item_no.lstrip("0")
    return f"{text} Did you mean {listed}?" + " Leading zeros count, and Excel strips them." * by_zeros


def warning(warned: records.ExplanationWarning) -> str:
    if warned["what"] == records.WarningKind.STAND_IN:
        return (
            f"Note: the run that made this SKU's {warned['table']} is no longer on record. The steps below are from "
            f"the input and settings of run {warned['run_id']}, which give the same figures."
        )
    pairs = "; ".join(
        f"{each['column']} is {each['published']} there and {each['here']} here" for each in warned["columns"]
    )
    return (
        f"Warning: the steps below do not give the published {warned['table']}: {pairs}. Replen was upgraded since, "
        "or the run that made them is no longer on record. `replen run` calculates afresh."
    )


def _percent(part: float) -> str:
    return f"{number(round(part * 100, 2))}%"


def _average(sales: records.ExplainedSales, kind: records.Average, heading: str) -> TextTable:
    rows = [
        Row((dates(line), number(part["sales"]), str(part["days"]), _percent(part["weight"]), number(part["share"])))
        for line in sales["lines"]
        for part in [line[kind]]
    ]
    is_negative = sum(line[kind]["share"] for line in sales["lines"]) < 0
    total = Row(
        ("Average, never below 0" if is_negative else "Average", "", "", "", number(sales[kind])),
        "total",
    )
    return TextTable((heading, "Sales", "Days", "Weight", "Share"), "<>>>>", [*rows, total])


def _sales(sales: records.ExplainedSales, *notes: str) -> TextSection:
    lines, taken = sales["lines"], number(sales["daily_sales"])
    weights = ", ".join(_percent(line["weight"]) for line in lines)
    intro = f"Sales profile {sales['profile']} has {counted(len(lines), 'line')}, weighted {weights}."
    intro += " A line's share is its sales / days x weight."
    if not all(line["in_stock"]["days"] for line in lines):
        intro += " A line with no days gives its weight to the others."
    if len(sales["demand_types"]) > 1:
        intro += " Consumption counts as sales."
    if sales["adjusted_sales"]:
        intro += f" Sales adjustments come to {number(sales['adjusted_sales'], signed=True)}."
    averages = [_average(sales, "in_stock", "Days in stock"), _average(sales, "plain", "All days")]
    if not sales["has_periods"]:
        averages, verdict = averages[1:], f"Daily sales are {taken}. With exclude_from_out_of_stock, all days count."
    elif sales["in_stock"] == sales["plain"]:
        verdict = f"Daily sales are {taken}, by both averages."
    else:
        which = "days in stock" if sales["taken"] == "in_stock" else "all days"
        why = "it is the larger" if sales["sales_floor"] else "sales_floor is off"
        verdict = f"Daily sales are {taken}, the average over {which}, as {why}."
    return TextSection("Daily sales", [*notes, intro, *averages, verdict, *_left_out(lines)])


def _left_out(lines: list[records.ExplainedProfileLine]) -> list[str | TextTable]:
    rows = []
    for line in lines:
        for why, label in _LEFT_OUT.items():
            if own := [each for each in line["left_out"] if each["why"] == why]:
                rows.append(Row((f"{label}, in the line from {line['from']}", str(sum(e["days"] for e in own)))))
                rows += [Row((dates(each), str(each["days"])), "detail") for each in own[-_MAX_STRETCHES:]]
                if earlier := own[:-_MAX_STRETCHES]:
                    rows.append(Row(("earlier", str(sum(each["days"] for each in earlier))), "detail"))
    if not rows:
        return ["No day was left out."]
    return [
        TextTable(("Days left out", "Days"), "<>", rows),
        "A day is in stock if it began and ended in stock. The average over all days does count days out of "
        "stock, and the day of the first entry.",
    ]


def _term(term: records.StockTerm) -> list[Row]:
    if not term["lines"]:
        return []
    rows = [Row((_TERMS[term["column"]], number(term["sign"] * term["quantity"], signed=True)))]
    for line in term["lines"]:
        named = [
            line["document_no"],
            line["line_no"] and f"line {line['line_no']}",
            line["date"] and f"due {line['date']}",
        ]
        label = f"{' '.join(filter(None, named))} ({place(line['source'], line['source_row'])})".lstrip()
        rows.append(Row((label, number(line["quantity"])), "detail"))
    if term["more_lines"]:
        rows.append(Row((counted(term["more_lines"], "more line"), number(term["more_quantity"])), "detail"))
    return rows


def _closing_stock(stock: records.ExplainedStock) -> Iterator[Row]:
    if not (count := stock["count"]):
        yield Row(("Closing stock in the ledger", number(stock["closing_stock"])))
        return
    label = f"In stock_on_hand for {count['date']}" if count["is_listed"] else "Not in stock_on_hand, so taken to be"
    yield Row((label, number(count["quantity"])))
    if moved := round(stock["closing_stock"] - count["quantity"], 5):
        yield Row(("Entries between that day and the work date", number(moved, signed=True)))
        yield Row(("Closing stock", number(stock["closing_stock"])), "total")


def _stock(stock: records.ExplainedStock) -> TextSection:
    rows = list(_closing_stock(stock))
    if unposted := _term(stock["unposted"]):
        rows += [*unposted, Row(("Inventory", number(stock["inventory"])), "total")]
    rows += [row for term in stock["terms"] for row in _term(term)]
    rows.append(Row(("Effective inventory", number(stock["effective_inventory"])), "total"))
    blocks: list[str | TextTable] = [TextTable(("Term", "Quantity"), "<>", rows)]
    if not any(term["lines"] for term in stock["terms"]):
        blocks.append("No open purchase, sales, transfer or assembly line counts.")
    if stock["count"] and (known_from := stock["count"]["known_from"]):
        blocks.append(f"The stock before {known_from} is not known, so no earlier day counts as out of stock.")
    if limited := stock["limited_documents"]:
        blocks.append(f"[calculation.documents] limits which lines count for: {', '.join(limited)}.")
    return TextSection("Effective inventory", blocks)


def _parameter(given: records.ParameterOrigin) -> Row:
    value = given["value"]
    shown = str(value).lower() if isinstance(value, bool) else number(value) if isinstance(value, float) else value
    origin = _ORIGINS.get(given["from"]) or place(given["file"] or "", given["row"])
    if given["from"] in ("parameters", "vendors"):
        scope = ", ".join(f"{_SCOPE[name]} {each}" for name, each in given["scope"].items())
        origin += f" ({scope or 'all SKUs'})"
    return Row((given["name"], "not set" if value is None else str(shown), origin))


def _parameters(parameters: list[records.ParameterOrigin]) -> TextSection:
    unset = [each["name"] for each in parameters if each["from"] == "built_in" and not each["value"]]
    rows = [_parameter(each) for each in parameters if each["name"] not in unset]
    table = TextTable(("Parameter", "Value", "From"), "<<<", rows)
    return TextSection("Parameters", [table, f"Not set: {', '.join(unset)}."] if unset else [table])
