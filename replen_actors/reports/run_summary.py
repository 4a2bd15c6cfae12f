"""A run's summary in words, for the terminal and for notifications. The thin client uses it, so it imports little."""

from typing import Any


def of_subjobs(summary: dict[str, Any]) -> list[tuple[str, ...]]:
    """A header, and a row for each subjob. The list is empty if the run had none."""
    if not summary.get("subjobs"):
        return []
    verbs = ("To add", "To update", "To delete") if summary["dry_run"] else ("Added", "Updated", "Deleted")
    counts = summary["subjobs"].items()
    rows = [(name, *("" if n is None else f"{n:,}" for n in each.values())) for name, each in counts]
    return [("Subjob", "Read", *verbs, "Counter"), *rows]


def of_calculation(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """Captions and their figures. The list is empty if the run calculated nothing."""
    if "skus" not in summary:
        return []
    lacking = (
        f"; {summary['without_cover']:,} SKUs get none until `parameters` or [defaults] gives "
        "service_level_percent (for the forecast) or stock_cover_days"
    )
    proposals = f"{summary['proposals']:,}" + lacking * bool(summary["without_cover"])
    skipped = ", ".join(f"{count:,} ({reason})" for reason, count in summary["skipped"].items())
    return [
        ("SKUs calculated", f"{summary['skus']:,}, from a ledger of {summary['entries']:,} entries"),
        ("Out of stock now", f"{summary['out_of_stock_now']:,}"),
        *([("Proposals", proposals)] * ("proposals" in summary["tables"])),
        ("SKUs skipped", skipped or "none"),
        ("Results", f"{', '.join(summary['tables'])} in {summary['store']}"),
    ]
