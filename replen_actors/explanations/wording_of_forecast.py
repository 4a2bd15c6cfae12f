"""Words a SKU's level, its forecast day by day, and its planned demand."""

from collections.abc import Iterator
from itertools import accumulate

from replen_actors.explanations.blocks import Row, TextSection, TextTable, counted, dates, number, place, with_weekday
from replen_actors.explanations.records import (
    ExplainedForecast,
    ExplainedLevel,
    ExplainedLike,
    ExplainedPromotion,
    ForecastDay,
    PlannedDay,
    UnpostedDays,
)
from replen_actors.explanations.wording_of_likes import like_name

_PLANNED = {"substitute": "Substitute", "additional": "Additional", "percent": "Percent"}


def outlook(forecast: ExplainedForecast, effective_inventory: float) -> str:
    """The opening sentences of the summary."""
    week = sum(day["demand"] for day in forecast["days"][:7])
    start = f"It is expected to sell {number(round(week, 2))} in the next 7 days, and its" if week else "Its"
    text = f"{start} effective inventory is {number(effective_inventory)}."
    if forecast["is_dormant"]:
        text += (
            " It is dormant: it has had nothing to sell for half a year, and may have left the range. Order it by hand "
            "once, and the forecast starts again."
        )
    if forecast["is_phantom"]:
        level = forecast["level"]
        text += (
            f" This may be phantom stock: the books show some, but nothing has sold since {level['silent_since']}"
            f"{' outside promotions' * bool(level['days_promoted'])}, which is too long to be chance. Count it, and "
            "post the difference."
        )
    return text


def forecast_sections(forecast: ExplainedForecast, like: ExplainedLike | None) -> list[TextSection]:
    level = TextSection("Level", _level(forecast, like))
    return [level, _days(forecast)] if has_demand(forecast) else [level]


def has_demand(forecast: ExplainedForecast) -> bool:
    return bool(forecast["level"]["level"]) or any(day["demand"] for day in forecast["days"])


def planned_section(days: list[PlannedDay]) -> TextSection:
    rows = []
    for day in days:
        rows.append(Row((with_weekday(day["date"]), number(day["expected"]), "", number(day["demand"]))))
        for kind, name in _PLANNED.items():
            for row in (each for each in day["rows"] if each["type"] == kind):
                change = number(row["quantity"], signed=kind != "substitute") + "%" * (kind == "percent")
                rows.append(Row((f"{name} ({place(row['source'], row['source_row'])})", "", change, ""), "detail"))
    rule = (
        "A substitute replaces the day's expected sales. Additions come next, and percentages last. Rows of one type "
        "add up, and demand is never below 0. Outside the range it is 0."
    )
    return TextSection("Planned demand", [rule, TextTable(("Day", "Expected", "Planned", "Demand"), "<>>>", rows)])


def _fixed(value: float) -> str:
    """Three decimals are enough to follow a forecast, and keep a column's points in line."""
    return f"{value:,.3f}"


def _level(forecast: ExplainedForecast, like: ExplainedLike | None) -> list[str | TextTable]:
    level = forecast["level"]
    if not level["level"]:
        why = "it is dormant" if forecast["is_dormant"] else "it has sold nothing itself in the last year"
        return [f"The level is 0, as {'it has left the range' if forecast['has_left_range'] else why}."]
    intro = f"The level is what it sells on an average open day: {number(level['level'])}."
    borrowed = "what the item sells elsewhere, or else its category, for a location of this size"
    if like and like["borrowed"]:
        borrowed = f"{number(like['percent'])}% of what {like_name(like)} sells"
    if not level["days_in_stock"]:
        return [
            f"{intro} It has no ordinary days in stock yet, so it borrows {borrowed}.",
            *_moves(level),
            *_history(level),
        ]
    intro += (
        f" It starts from the last year, in which a day's weight halves every {level['half_life_days']} days, and each "
        f"day counts times its factors. A few days are borrowed from {borrowed}."
    )
    lent = level["borrowed_level"] * level["borrowed_days"]
    parts = [
        ("Its own", level["sold"], level["days"], level["sold"] / level["days"] if level["days"] else 0),
        ("Borrowed", lent, level["borrowed_days"], level["borrowed_level"]),
    ]
    total = (level["sold"] + lent, level["days"] + level["borrowed_days"], level["year_level"])
    rows = [Row((label, *map(_fixed, values))) for label, *values in parts]
    rows.append(Row(("The year's average", *map(_fixed, total)), "total"))
    year = TextTable(("Last year, weighted", "Sales", "Days", "A day"), "<>>>", rows)
    return [intro, year, *_moves(level), *_lately(level), *_history(level)]


def _moves(level: ExplainedLevel) -> list[str | TextTable]:
    """Only the moves that show in three decimals."""
    rows, before = [], round(level["year_level"], 3)
    for move in level["moves"]:
        if (after := round(move["level"], 3)) != before:
            whose = "Its own" if move["follows"] == "own_sales" else "The item's other SKUs"
            rate = "" if move["own_daily_sales"] is None else _fixed(move["own_daily_sales"])
            label = f"{whose}, last {counted(move['half_life_days'], 'day')}"
            rows.append(Row((label, rate, f"{after - before:+,.3f}", _fixed(after))))
            before = after
    if not rows:
        return []
    first = Row(("Before any move", "", "", _fixed(level["year_level"])))
    last = Row(("Level, to four digits", "", "", number(level["level"])), "total")
    return [
        "Ever more recent sales then move it, each only as far as they stand out from chance. Older days "
        "count in these too: a day's weight halves in the time given.",
        TextTable(("Recent sales", "A day", "Move", "Level"), "<>>>", [first, *rows, last]),
    ]


def _lately(level: ExplainedLevel) -> Iterator[str]:
    if (lately := level["lately"]) != 1:
        yield (
            f"Sales in the last few days, here and at the item's other locations, put it at {number(lately)} times "
            f"that for now. So the coming days start from {_fixed(level['level'] * lately)}, and the difference halves "
            f"every {level['fades_in_days']} days."
        )


def _history(level: ExplainedLevel) -> Iterator[str]:
    said = []
    if level["days_in_stock"]:
        said.append(f"It was open and in stock on {counted(level['days_in_stock'], 'ordinary day')} of the last year.")
        said.append("Days out of stock do not count.")
    if level["days_sold_out"]:
        said.append(f"It sold out on {counted(level['days_sold_out'], 'day')}, for which the likely demand counts.")
    if level["days_promoted"]:
        said.append(f"The level leaves out {counted(level['days_promoted'], 'promoted day')}.")
    if level["bulk_days"]:
        said.append(f"On {counted(level['bulk_days'], 'day')} of its history, a bulk sale was cut to the usual size.")
    if level["silent_since"]:
        said.append(
            f"No ordinary day has had a sale since {level['silent_since']}. The shelf may have been empty, so the days "
            "since then count for less."
        )
    if said:
        yield " ".join(said)


def _days(forecast: ExplainedForecast) -> TextSection:
    unposted = forecast["unposted"]
    blocks: list[str | TextTable] = [
        "Expected is level x weekday x season x event x promotion. A factor not shown is 1."
    ]
    if unposted:
        blocks += [_table("Not posted yet", unposted["days"]), _still_to_come(unposted)]
    blocks += [_table("Coming days", forecast["days"]), *map(_promotion, forecast["promotions"])]
    if row := forecast["row"]:
        blocks.append(
            f"The forecasts table has {number(row['next_7_days'])} for 7 days, {number(row['next_14_days'])} for 14 "
            f"and {number(row['next_28_days'])} for 28. With a chance of 95%, the 7 days stay within "
            f"{number(row['next_7_days_high'])}."
        )
    return TextSection("Forecast", blocks, is_wide=True)


def _table(heading: str, days: list[ForecastDay]) -> TextTable:
    columns = {
        heading: [with_weekday(day["date"]) for day in days],
        "Level": [_fixed(day["level"]) for day in days],
        "Weekday": [_fixed(day["weekday"]) for day in days],
        "Season": [_fixed(day["season"]) for day in days],
        "Event": [_fixed(day["event"]) if day["event_name"] else "" for day in days],
        "Promotion": ["" if day["promotion_code"] is None else _fixed(day["promotion"]) for day in days],
        "Expected": [_fixed(day["expected"]) for day in days],
        "Planned": [_fixed(day["demand"]) if _is_planned(day) else "" for day in days],
        "Sum": list(map(_fixed, accumulate(day["demand"] for day in days))),
    }
    shown = {name: cells for name, cells in columns.items() if any(cells)}
    sides = "<" + ">" * (len(shown) - 1)
    if any(notes := [", ".join(_notes(day)) for day in days]):
        shown, sides = shown | {"Note": notes}, f"{sides}<"
    return TextTable(tuple(shown), sides, [Row(cells) for cells in zip(*shown.values(), strict=True)])


def _is_planned(day: ForecastDay) -> bool:
    """The two can also differ in their last decimal, as the demand is rounded as a running sum."""
    return abs(day["demand"] - day["expected"]) > 0.0001


def _notes(day: ForecastDay) -> Iterator[str]:
    if not day["is_open"]:
        yield "Closed"
    if not day["is_in_range"]:
        yield "Outside the range"
    if name := day["event_name"]:
        after = day["days_after_event"]
        yield f"{counted(abs(after), 'day')} {'after' if after > 0 else 'before'} {name}" if after else name
    if (code := day["promotion_code"]) is not None:
        yield code or "Promotion"


def _still_to_come(unposted: UnpostedDays) -> str:
    text = "The ledger has no sales of these days yet, so they still have to come out of the stock"
    if sold := unposted["sold_not_posted"]:
        text += f", less the {number(sold)} in unposted_sales that inventory already allows for"
    return f"{text}: {number(unposted['still_to_come'])}."


def _promotion(promotion: ExplainedPromotion) -> str:
    name = f"Promotion {promotion['promotion_code']}".rstrip()
    discount = f", at {number(off)}% off" if (off := promotion["discount_percent"]) else ""
    lift = "Its lift is estimated from its discount and length, and from any earlier promotions."
    if (uplift := promotion["uplift_percent"]) is not None:
        lift = f"Its lift is the row's uplift_percent of {number(uplift)}."
    return f"{name} ({place(promotion['file'], promotion['row'])}) applies {dates(promotion)}{discount}. {lift}"
