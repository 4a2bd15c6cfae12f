"""Play `average_usage` against the forecast, night by night, and print the sales that each loses at equal stock.

python -m tests.benchmarks.ordering           on the simulated grocery chain
python -m tests.benchmarks.ordering --hub     on the one with a hub, vendors' terms and goods that expire
python -m tests.benchmarks.ordering FOLDER    on real demand, as tests/support/grocery/recorded.py describes it
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.support.grocery import measures
from tests.support.grocery.chain import grocery_chain
from tests.support.grocery.loop import play
from tests.support.grocery.network import supply_chain
from tests.support.grocery.recorded import recorded_market

SETTING = {"average_usage": "stock_cover_days", "forecast": "service_level_percent"}


class Outcome(NamedTuple):
    days_of_stock: float
    lost_percent: float


def outcome_of(market, method, value, country):
    record = play(market, {"country": country, "defaults": {"calculation_type": method, SETTING[method]: value}})
    outcome = Outcome(measures.days_of_stock(record), 100 - measures.fill_percent(record))
    waste = f"{measures.waste_percent(record):.2f}%" if market.life_days.any() else ""
    print(f"| {method} | {SETTING[method]} = {value:g} | {outcome[0]:.1f} | {outcome[1]:.2f}% | {waste} |", flush=True)
    return outcome


def lost_at(days_of_stock, outcomes):
    """Lost sales fall by about the same share for each day of stock, so their logarithm is interpolated."""
    stock, lost = np.array(sorted(outcomes)).T
    return np.exp(np.interp(days_of_stock, stock, np.log(np.maximum(lost, 1e-6))))


def print_at_equal_stock(average, forecast):
    """Only stock that both methods reached is compared."""
    least, most = max(min(average), min(forecast)).days_of_stock, min(max(average), max(forecast)).days_of_stock
    if least > most:
        print("\nThe two methods never held the same stock. Try other --covers or --service-levels.")
        return
    print("\n| Days of stock | Lost by average_usage | Lost by the forecast | Ratio |\n|--:|--:|--:|--:|")
    for days in np.linspace(least, most, 5):
        before, after = lost_at(days, average), lost_at(days, forecast)
        print(f"| {days:.1f} | {before:.2f}% | {after:.2f}% | {after / before:.2f} |")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--hub", action="store_true")
    parser.add_argument("--covers", nargs="+", type=int, default=[2, 4, 7, 14])
    parser.add_argument("--service-levels", nargs="+", type=float, default=[90, 95, 98, 99.5])
    parser.add_argument("--country", help="whose holidays the forecast knows; GB for the simulated chain")
    parser.add_argument("--seed", type=int, default=1, help="of the simulated chain")
    parser.add_argument("--nights", type=int, default=105, help="of real demand; the first 14 are not counted")
    parser.add_argument("--lead-days", type=int, default=2, help="for real demand")
    options = parser.parse_args(arguments)
    if options.nights <= measures.SETTLING_DAYS:
        parser.error(f"--nights must be over {measures.SETTLING_DAYS}")
    if options.folder:
        market, country = recorded_market(options.folder, options.nights, options.lead_days), options.country
    else:
        market, country = (supply_chain if options.hub else grocery_chain)(options.seed), options.country or "GB"

    print(f"{len(market.skus):,} SKUs, {market.days - market.first_night} nights after {market.first_night} days\n")
    print("| Method | Setting | Days of stock | Demand lost | Fresh goods wasted |\n|---|---|--:|--:|--:|")
    print_at_equal_stock(
        [outcome_of(market, "average_usage", cover, country) for cover in options.covers],
        [outcome_of(market, "forecast", level, country) for level in options.service_levels],
    )


if __name__ == "__main__":
    main()
