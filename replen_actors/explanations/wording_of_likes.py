"""Words the history that a SKU borrows from the one that it is like."""

from replen_actors.explanations.blocks import TextSection, TextTable, code, number, step
from replen_actors.explanations.records import ExplainedLike


def like_name(like: ExplainedLike) -> str:
    location = like["location_code"]
    return f"item {like['item_no']} at {'its average location' if location is None else code(location)}"


def like_section(like: ExplainedLike) -> TextSection:
    lent = like["its_daily_sales"]
    rows = [] if lent is None else [step(f"What {like_name(like)} sells", lent)]
    rows.append(step(f"Borrowed: {number(like['percent'])}% of that", like["borrowed"], is_total=True))
    rule = "It goes into the level as the borrowed days, which count for less as its own history grows."
    if blend := like["blend"]:
        own, days = blend["own_daily_sales"], blend["own_days"] + blend["borrowed_days"]
        rows += [
            step(f"{blend['borrowed_days']}/{days} of that", like["borrowed"] * blend["borrowed_days"] / days),
            step(f"{blend['own_days']}/{days} of its own {number(own)}", own * blend["own_days"] / days),
            step("Daily sales for the proposal: these two", blend["daily_sales"], is_total=True),
        ]
        rule = f"Its own average takes over in the {days} days after its first entry."
    return TextSection("Borrowed history", [TextTable(("Like", "A day"), "<>", rows), rule])
