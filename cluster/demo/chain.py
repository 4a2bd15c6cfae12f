"""The sample chain's stores, its range, and the terms on which it orders."""

from dataclasses import dataclass
from itertools import product

import numpy as np

WAREHOUSE, HUB, IN_TRANSIT = "CENTRAL", "NORTH", "TRUCK"
STORES = ("Harbour", "Old Town", "Riverside", "Station", "Northgate", "Market", "Hillcrest", "Campus")
STORE_CODES = tuple(f"S{number:02}" for number in range(1, len(STORES) + 1))
DIRECT = STORE_CODES[-1]  # This store buys straight from the vendors, and is closed on Sundays.
SUPPLIERS = dict.fromkeys((*STORE_CODES[:4], HUB), WAREHOUSE) | dict.fromkeys(STORE_CODES[4:-1], HUB)
"""For each location that gets transfers, where they come from."""
TRANSFER_DAYS = 1
COLOURS = ("BLUE", "GREY", "WHITE")
SIZES = {"PCS": 1, "KG": 1000}  # Stock is simulated in pieces or grams, so that it adds up exactly.
DISCONTINUED = "Finest Honey"  # Sold out long ago, and never bought again.

VENDORS = {
    "DAIRY": ("MOOCOW",),
    "PRODUCE": ("GREENTHUMB",),
    "PANTRY": ("FULLJAR", "LARDERLAND"),
    "DRINKS": ("SIPSIP",),
    "SNACKS": ("MUNCHMORE",),
    "CLEANING": ("SQUEAKY",),
    "KITCHEN": ("POTLUCK", "TINKERPAN"),
    "TEXTILES": ("FLUFFCO",),
}

# Category: typical daily sales per store, typical cost, the ranges, and the products in each range.
CATALOGUE = {
    "DAIRY": (3.0, 1.6, "Meadow,Organic", "Whole Milk,Skimmed Milk,Butter,Cheddar,Feta,Yoghurt,Cream,Eggs"),
    "PRODUCE": (2.0, 1.9, "Loose", "Apples,Bananas,Carrots,Onions,Potatoes,Tomatoes,Pears,Grapes"),
    "PANTRY": (
        0.3,
        1.4,
        "Everyday,Finest,Organic",
        "Spaghetti,Basmati Rice,Olive Oil,Honey,Oats,Plain Flour,Chickpeas,Passata,Peanut Butter,"
        "Strawberry Jam,Muesli,Red Lentils,Mustard,Pesto",
    ),
    "DRINKS": (0.4, 2.2, "Everyday,Finest,Organic", "Coffee,Black Tea,Green Tea,Apple Juice,Lemonade,Cocoa"),
    "SNACKS": (0.4, 1.1, "Everyday,Finest,Organic", "Crisps,Almonds,Dark Chocolate,Shortbread,Popcorn,Dates"),
    "CLEANING": (0.2, 2.4, "Brite,Eco", "Dish Soap,Laundry Liquid,Sponges,Bin Bags,Kitchen Roll,Hand Wash"),
    "KITCHEN": (
        0.05,
        9.0,
        "Classic,Nordic,Studio",
        "Frying Pan,Saucepan,Peeler,Mug,Dinner Plate,Teapot,Chopping Board,Mixing Bowl,Wine Glass,Whisk",
    ),
    "TEXTILES": (0.06, 7.0, "Cotton", "Bath Towel,Hand Towel,Apron,Pillowcase"),
}


@dataclass(frozen=True)
class Terms:
    """How a category is ordered. The chain's past keeps to these terms too, but for the vendor's minimum."""

    lead_time_days: int = 4
    order_multiple: int = 12
    transfer_multiple: float = 1
    order_weekdays: str = "Mon Thu"
    transfer_weekdays: str = "Mon-Sat"
    past_cover_days: int = 7
    """The days of average sales that its stores have ordered for until now."""
    christmas_lift: float = 1.3
    """How many times its usual demand it has just before Christmas."""
    delivery_weekdays: str = "Mon Fri"
    minimum_order_value: int | None = 100


TERMS = dict.fromkeys(CATALOGUE, Terms()) | {
    "DAIRY": Terms(2, 24, 6, "Mon-Sun", "Mon-Sun", 4, 1.6, delivery_weekdays="Mon-Sat", minimum_order_value=None),
    "PRODUCE": Terms(2, 10, 0.5, "Mon-Sun", "Mon-Sun", 4, 1.6, delivery_weekdays="Mon-Sun", minimum_order_value=None),
    "DRINKS": Terms(christmas_lift=2),
    "SNACKS": Terms(christmas_lift=2.5),
    "KITCHEN": Terms(
        14, 6, transfer_weekdays="Tue Fri", past_cover_days=21, christmas_lift=2.5, delivery_weekdays="Mon Thu"
    ),
    "TEXTILES": Terms(
        21, 10, transfer_weekdays="Tue Fri", past_cover_days=21, christmas_lift=2, delivery_weekdays="Mon Thu"
    ),
}


@dataclass(frozen=True)
class Product:
    """An item in one variant."""

    item_no: str
    variant_code: str
    description: str
    category: str
    vendor_no: str
    unit_cost: float
    unit: str
    daily_sales: float

    @property
    def terms(self) -> Terms:
        return TERMS[self.category]

    @property
    def size(self) -> int:
        return SIZES[self.unit]


def make_products(rng: np.random.Generator) -> list[Product]:
    products = []
    for group, (category, (sales, cost, ranges, names)) in enumerate(CATALOGUE.items(), start=1):
        unit, vendors = "KG" if category == "PRODUCE" else "PCS", VENDORS[category]
        for n, (name, label) in enumerate(product(names.split(","), ranges.split(","))):
            item_no, unit_cost = str(group * 10_000 + n * 10), round(cost * rng.uniform(0.6, 1.6), 2)
            for variant in COLOURS if category == "TEXTILES" else ("",):
                card = f"{label} {name}", category, vendors[n % len(vendors)], unit_cost, unit
                products.append(Product(item_no, variant, *card, daily_sales=sales * rng.lognormal(0, 0.6)))
    return products
