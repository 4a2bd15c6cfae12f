"""Accidents that show only SKU by SKU. Each range of items counts them, and the sums over all items are judged."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from replen_actors.base.arrays import SKU
from replen_actors.planning.guards.findings import Finding

MIN_SKUS = 5
"""With fewer SKUs than this, lines that went or doubled are a warning."""
MIN_SKUS_FOR_STOCK = 20
"""With fewer SKUs than this below zero, missing opening balances are a warning."""
ODD_SHARE = 0.2
"""The share of SKUs beyond which something is no longer a matter of single orders or single counts."""
TWICE_SHARE = 0.6
"""The share of SKUs beyond which equal lines in one file are no longer chance."""
MATERIAL_SHARE = 0.1
"""The share of tonight's ordered quantity from which a doubt stops the run."""
LINE_TABLES = {
    "qty_on_purchase_order": "purchase_lines",
    "qty_in_transfer_in": "transfer_lines",
    "qty_on_assembly_order": "assembly_headers",
    "qty_on_sales_order": "sales_lines",
    "qty_on_assembly_component": "assembly_lines",
    "qty_sold_not_posted": "unposted_sales",
}
"""For each column of `item_quantities` that is compared with the last good night's, the table that it comes from."""
COMPARED_FIGURES = (*SKU, "inventory", *LINE_TABLES)


@dataclass(frozen=True)
class Tally:
    """How many SKUs show one kind of accident."""

    count: int = 0
    out_of: int = 0
    """How many could have shown it."""
    quantity: int = 0
    """By how much it changes their orders, at most."""
    example: str = ""
    """The first of them in key order."""

    def is_over(self, share: float, min_skus: int = MIN_SKUS) -> bool:
        return self.count >= min_skus and self.count > share * self.out_of

    def __add__(self, other: "Tally") -> "Tally":
        example = min(filter(None, (self.example, other.example)), default="")
        return Tally(self.count + other.count, self.out_of + other.out_of, self.quantity + other.quantity, example)


@dataclass(frozen=True)
class Evidence:
    """Tallies by kind, and the quantity that is ordered in all."""

    tallies: dict[str, Tally] = field(default_factory=dict)
    ordered: int = 0

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(
            {kind: self[kind] + other[kind] for kind in self.tallies | other.tallies}, self.ordered + other.ordered
        )

    def __getitem__(self, kind: str) -> Tally:
        return self.tallies.get(kind, Tally())

    def is_material(self, tally: Tally, min_skus: int = MIN_SKUS) -> bool:
        return tally.is_over(ODD_SHARE, min_skus) and tally.quantity > MATERIAL_SHARE * self.ordered


def judge(evidence: Evidence, absent_tables: frozenset[str], is_whole: bool, has_stock_list: bool) -> Iterator[Finding]:
    """`absent_tables` have no file or subjob tonight. Some shares mean something only if the run `is_whole`."""
    for column, table in LINE_TABLES.items():
        if (gone := evidence[f"gone {column}"]).quantity:
            where = f"There is no {table} tonight" if table in absent_tables else f"{table} has lost lines"
            yield Finding(
                f"{where}: for {gone.count:,} of the {gone.out_of:,} SKUs that had some on the last good night, such "
                f"as {gone.example}, they went without being posted in the ledger. Unless they were cancelled, check "
                "that the export is there and whole, and that the ledger is as new.",
                stops=table in absent_tables or gone.is_over(0.5) or evidence.is_material(gone),
            )
        # Orders of two nights can be equal and due together, so within one file it takes more to raise a doubt.
        twice, in_two_files = evidence[f"twice {column}"], evidence[f"in two files {column}"]
        if in_two_files.count or twice.is_over(TWICE_SHARE, min_skus=1):
            yield Finding(
                f"{table} has the same quantity and date twice for {twice.count:,} of its {twice.out_of:,} SKUs, such "
                f"as {twice.example}. If an older export lies beside the newer one, remove it.",
                stops=in_two_files.is_over(ODD_SHARE) or twice.is_over(TWICE_SHARE),
                key=f"{table} twice",
            )
    if is_whole and (below := evidence["below zero"]).count > ODD_SHARE * below.out_of:
        advice = (
            "Give today's stock in stock_on_hand, as deliveries since its date seem to be missing."
            if has_stock_list
            else "The ledger looks as if it lacks opening balances: export it from its first entry, or give today's "
            "stock in stock_on_hand."
        )
        yield Finding(
            f"{below.count:,} of {below.out_of:,} SKUs end below zero. {advice}",
            stops=evidence.is_material(below, MIN_SKUS_FOR_STOCK),
            key="no opening balances",
        )
    if (unlisted := evidence["not listed"]).count:
        yield Finding(
            f"stock_on_hand lacks {unlisted.count:,} of the {unlisted.out_of:,} SKUs that sell, such as "
            f"{unlisted.example}. They are taken to be sold out. Check that the list is whole, and give those that "
            "are sold out a row with 0.",
            stops=is_whole and evidence.is_material(unlisted),
        )
    if (huge := evidence["huge"]).count:
        yield Finding(
            f"A quantity in the ledger or on an open line looks like a scanned barcode for {huge.count:,} SKUs, such "
            f"as {huge.example}. Correct it, as that SKU may get no orders until then."
        )
    if (held := evidence["held"]).count:
        yield Finding(
            f"Proposals that are held, with quantity 0: {held.count:,}, such as {held.example}. Each says why."
        )


def judge_stock(evidence: Evidence) -> list[Finding]:
    """For a ledger that has lost its oldest entries, whose place opening balances should have taken."""
    if not (moved := evidence["stock moved"]).count:
        return []
    message = (
        f"The ledger has lost its oldest entries, and the stock of {moved.count:,} of {moved.out_of:,} SKUs has "
        f"changed by more than was posted since the last good night, such as {moved.example}. Put back its opening "
        "balances."
    )
    return [Finding(message, stops=moved.is_over(MATERIAL_SHARE))]
