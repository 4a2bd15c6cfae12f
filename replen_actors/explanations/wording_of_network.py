"""Words the part of an explanation that is about a warehouse and its stores."""

from replen_actors.explanations.blocks import Row, TextTable, counted, number
from replen_actors.explanations.records import OrderSteps, StoreList

_SUMMED = ("need", "quantity", "before_delivery", "coming_orders", "adds", "unserved_need")


def share_blocks(steps: OrderSteps) -> list[str | TextTable]:
    """For a store whose warehouse is short, how its stock was shared."""
    if not steps["warehouse"] or not (shares := steps["warehouse"]["shares"]):
        return []
    columns = {"projected": "Projected", "later_lines": "Later lines", "daily_demand": "A day", "lasts_days": "Lasts"}
    columns |= {"multiple": "Pack", "need": "Need", "quantity": "Gets", "then_lasts_days": "Then lasts"}
    rule = (
        "Each next pack goes to the store that would run out soonest after its delivery day, until it has its need. "
        "It lasts for its projected stock / its sales a day, averaged over its cover with any closed days."
    )
    if any(store["later_lines"] for store in shares["listed"]):
        rule += " A later line counts from its own day, if the stock lasts until then."
    else:
        del columns["later_lines"]
    rule += " Ties go by need, then by code."
    return [rule, _table(shares, columns)]


def store_blocks(steps: OrderSteps) -> list[str | TextTable]:
    """For a warehouse, what each of its stores asks of it."""
    if not (stores := steps["stores"]):
        return []
    if steps["is_cross_dock"]:
        rule = "As a cross-dock, it keeps nothing for its stores. It buys what they need tonight, and passes that on."
        return [rule, _table(stores, {"daily_sales": "A day", "need": "Need", "quantity": "Gets"})]
    if stores["shares_cover"]:
        rule = (
            f"With warehouse_cover_days, warehouse and stores together last until {steps['horizon']}. A store lacks "
            "its sales until then plus its reorder point and safety_stock, less its stock and lines, rounded up to "
            "its pack, less what "
            f"it gets tonight; or what it will still order before {steps['next_delivery_day']}, if that is more."
        )
        columns = {"sales": "Sales", "reorder_point": "To keep", "stock": "Stock", "multiple": "Pack"}
        return [rule, _table(stores, columns | {"quantity": "Gets", "coming_orders": "Will order", "adds": "Lacks"})]
    rule = (
        "Each store's own rule is played forward, night by night, and a night's orders leave on the next day. Before "
        f"and In the cover are its orders before the night of {stores['first_served']}, and from then on. Unserved is "
        "its order on that night if it gets nothing more. Those, less the "
        f"{number(stores['first_orders'])} that they would order then anyway, are the most that can be waiting."
    )
    columns = {"daily_sales": "A day", "need": "Need", "quantity": "Gets", "before_delivery": "Before"}
    return [rule, _table(stores, columns | {"adds": "In the cover", "unserved_need": "Unserved"})]


def _table(stores: StoreList, columns: dict[str, str]) -> TextTable:
    def cell(name: str, value: float | None) -> str:
        return "no sales" if value is None else number(round(value, 2) if name.endswith("_days") else value)

    def sums(label: str, totals: dict[str, float]) -> tuple[str, ...]:
        return (label, *(number(totals[name]) if name in _SUMMED else "" for name in columns))

    rows = [Row((store["location_code"], *(cell(name, store[name]) for name in columns))) for store in stores["listed"]]
    if stores["more_stores"]:
        rows.append(Row(sums(counted(stores["more_stores"], "more store"), stores["more"])))
    rows.append(Row(sums("Together", stores["together"]), "total"))
    return TextTable(("Store", *columns.values()), "<" + ">" * len(columns), rows)
