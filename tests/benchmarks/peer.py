"""The peer: both result tables from a clean ledger and the default profile, in tuned Polars.

python -m tests.benchmarks.peer LEDGER_FOLDER OUT_FOLDER WORK_DATE
"""

import sys
from datetime import date
from pathlib import Path

import polars as pl
from polars import col

BITS = {"item_no": 26, "variant_code": 10, "location_code": 11}
LINES = ((21, 1, 75), (42, 22, 15), (56, 43, 10))  # days back to the first and the last day, and the weight
UNIT = 100_000


def calculate(ledger, work_date):
    """Lazy frames by table name. SKU and day are packed into one integer, which Polars sorts fastest."""
    today = (work_date - date(1970, 1, 1)).days
    kinds = {name: pl.Categorical(pl.Categories(name)) for name in BITS}
    packed, codes, below = pl.lit(0, pl.Int64), [], sum(BITS.values())
    for name, bits in BITS.items():
        packed = packed * 2**bits + col(name).cast(kinds[name]).to_physical()
        below -= bits
        codes.append((col("sku") // 2**below % 2**bits).cast(pl.UInt32).cat.to(kinds[name]).alias(name))
    units = (col("quantity") * UNIT).round().cast(pl.Int64)
    oldest = today - LINES[-1][0]

    # Running totals over the whole ledger, kept at the last entry of each SKU's day.
    days = (
        ledger.filter(col("posting_date") <= work_date)
        .select(
            key=packed * 2**16 + col("posting_date").to_physical(),
            moved=units,
            sold=-units * (col("entry_type") == "Sale"),
        )
        .sort("key")
        .with_columns(col("moved", "sold").cum_sum())
        .filter(col("key").ne_missing(col("key").shift(-1)))
        .select(
            "moved",
            sold=col("sold") - col("sold").shift(fill_value=0),
            sku=col("key") // 2**16,
            day=(col("key") % 2**16).cast(pl.Int32),
        )
        .with_columns(opens=col("sku").ne_missing(col("sku").shift()))
        .with_columns(
            stock=col("moved") - pl.when("opens").then(col("moved").shift(fill_value=0)).forward_fill(),
            through=pl.when(col("opens").shift(-1, fill_value=True)).then(today).otherwise(col("day").shift(-1) - 1),
        )
        .with_columns(stocked=col("stock") > 0, was_stocked=(col("stock") > 0).shift(fill_value=False) & ~col("opens"))
        .drop("moved")
        .collect()
        .lazy()
    )
    periods = (
        days.filter(col("opens") | (col("stocked") != col("was_stocked")))
        .with_columns(ends=pl.when(~col("opens").shift(-1, fill_value=True)).then(col("day").shift(-1)))
        .filter(~col("stocked"))
        .select(
            *codes,
            date_out_of_stock=col("day").cast(pl.Date),
            date_in_stock=col("ends").cast(pl.Date),
            days_out=col("ends").fill_null(today) - col("day") + 1,
        )
    )

    terms = {}
    for line, (back_first, back_last, _) in enumerate(LINES):
        first, last = today - back_first, today - back_last
        inside = col("day").is_between(first, last)
        covered = (col("through").clip(upper_bound=last) - col("day").clip(lower_bound=first) + 1).clip(0)
        terms[f"all_sales{line}"] = col("sold") * inside
        terms[f"all_days{line}"] = covered
        terms[f"stocked_sales{line}"] = col("sold") * (inside & col("stocked") & col("was_stocked"))
        terms[f"stocked_days{line}"] = (covered - (inside & ~col("was_stocked"))) * col("stocked")
        terms[f"opened{line}"] = inside & col("opens") & col("stocked")

    def average(kind):
        total = sum((col(f"{kind}_days{line}") > 0).cast(pl.Int64) * weight for line, (*_, weight) in enumerate(LINES))
        shares = []
        for line, (*_, weight) in enumerate(LINES):
            weighed, divisor = col(f"{kind}_sales{line}") * weight, col(f"{kind}_days{line}") * total
            shares.append((weighed.abs() * 2 + divisor) // (divisor * 2) * weighed.sign())
        return pl.sum_horizontal(shares).clip(0)

    quantities = (
        days.filter(col("through") >= oldest)
        .select("sku", "stock", **terms)
        .group_by("sku")
        .agg(col("stock").last(), col(*terms).sum())
        .select(
            *codes,
            inventory=col("stock") / UNIT,
            daily_sales=pl.max_horizontal(average("all"), average("stocked")) / UNIT,
            days_out_of_stock=sum(
                col(f"all_days{n}") - col(f"stocked_days{n}") - col(f"opened{n}") for n in range(len(LINES))
            ),
        )
    )
    return {"out_of_stock": periods, "item_quantities": quantities}


def scan(folder):
    if any(Path(folder).glob("*.csv")):
        types = dict.fromkeys(BITS, pl.String) | {"posting_date": pl.Date, "quantity": pl.Float64}
        return pl.scan_csv(f"{folder}/*.csv", schema_overrides=types)
    return pl.scan_parquet(f"{folder}/*.parquet")


if __name__ == "__main__":
    source, target, day = sys.argv[1:]
    Path(target).mkdir(exist_ok=True)
    for table, rows in calculate(scan(source), date.fromisoformat(day)).items():
        rows.sink_parquet(f"{target}/{table}.parquet")
    print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])  # its peak memory in KiB
