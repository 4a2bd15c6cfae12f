"""The pages that a service has and their fields, from its `$metadata`."""

import time
from xml.etree import ElementTree

import pyarrow as pa

from replen_actors.errors import InputError, did_you_mean
from replen_actors.ingest.names import table_named
from replen_actors.replication.connectors.odata.client import CutShort, ODataClient
from replen_actors.replication.ports import find_name
from replen_actors.settings.reading import Reading

DECIMAL = pa.decimal128(38, 20)
PAGES = {
    "item_ledger_entries": (38, "Item Ledger Entries"),
    "purchase_lines": (518, "Purchase Lines"),
    "sales_lines": (516, "Sales Lines"),
    "transfer_lines": (5749, "Transfer Lines"),
    "assembly_headers": (902, "Assembly Orders"),
    "assembly_lines": (903, "Assembly Lines"),
    "items": (31, "Item List"),
    "item_units_of_measure": (5404, "Item Units of Measure"),
    "locations": (15, "Location List"),
}
"""By input table, the standard page that shows it."""
_TYPES = {
    **dict.fromkeys(("Edm.String", "Edm.Guid", "Edm.TimeOfDay", "Edm.Duration", "Edm.Binary"), pa.string()),
    **dict.fromkeys(("Edm.Byte", "Edm.SByte", "Edm.Int16", "Edm.Int32"), pa.int32()),
    **dict.fromkeys(("Edm.Single", "Edm.Double"), pa.float64()),
    "Edm.Int64": pa.int64(),
    "Edm.Decimal": DECIMAL,
    "Edm.Boolean": pa.bool_(),
    "Edm.Date": pa.date32(),
    "Edm.DateTimeOffset": pa.timestamp("us", "UTC"),
}
_KEEP_SEC = 60
_known: dict[tuple[ODataClient, str], tuple[float, dict[str, pa.Schema]]] = {}


def forget() -> None:
    _known.clear()


def find_page(client: ODataClient, address: str, table: str) -> tuple[str, pa.Schema]:
    """The page's name as the service spells it, and its fields."""
    until, pages = _known.get((client, address), (0, {}))
    if until < time.monotonic() or not (table in pages or find_name(table, list(pages))):
        pages = client.get(address, _parse, "application/xml")
        _known[client, address] = time.monotonic() + _KEEP_SEC, pages
    name = table if table in pages else find_name(table, list(pages))
    if name is None:
        number, caption = PAGES.get(table_named(table.removeprefix("Replen"), Reading()) or "", (None, ""))
        raise InputError(
            f"connection {client.connection} has no page '{table}'. In Business Central, open Web Services, add "
            f"{f'page {number} ({caption})' if number else 'the page'} with the service name {table}, and tick "
            f"Published. {'' if number else did_you_mean(table, pages)[:300]}".strip()
        )
    if {"entryNumber", "itemNumber", "entryType"} <= {*pages[name].names} and "locationCode" not in pages[name].names:
        raise InputError(
            f"{name} is the ledger of API v2.0, which has no location or variant. Publish page 38, Item Ledger "
            "Entries, as a web service, and give the connection the address that ends in /ODataV4."
        )
    return name, pages[name]


def _parse(body: bytes) -> dict[str, pa.Schema]:
    """The schema of each page. Fields that are streams, collections or complex types are left out."""
    try:
        root = ElementTree.fromstring(body)
    except ElementTree.ParseError:
        raise CutShort from None
    if not root.tag.endswith("Edmx"):
        raise CutShort
    enums = {each.get("Name") for each in root.iterfind(".//{*}EnumType")}
    entities = {each.get("Name"): each for each in root.iterfind(".//{*}EntityType")}

    def bare(name: str) -> str:
        return name.rpartition(".")[2]

    def fields(entity: str) -> list[tuple[str, pa.DataType]]:
        if entity not in entities:
            return []
        found = ((each.get("Name", ""), each.get("Type", "")) for each in entities[entity].iterfind("{*}Property"))
        own = [(name, _TYPES.get(kind, pa.string())) for name, kind in found if kind in _TYPES or bare(kind) in enums]
        return fields(bare(entities[entity].get("BaseType", ""))) + own

    sets = root.iterfind(".//{*}EntitySet")
    return {each.get("Name", ""): pa.schema(fields(bare(each.get("EntityType", "")))) for each in sets}
