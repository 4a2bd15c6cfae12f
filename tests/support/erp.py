"""Business Central's standard tables in an SQL database, named and typed as its own are.

Tables go by their captions, and fields by any spelling of theirs: `erp.add("Item", no="0070", type="Service")`.
"""

from datetime import date, datetime, time
from decimal import Decimal
from itertools import count

import sqlalchemy as sa

from replen_actors.tables.inputs import COMPONENT_TYPES, DOCUMENT_TYPES, ENTRY_TYPES, LINE_TYPES, simplify

APP = "437dbf0e-84ff-417a-965d-ed2bb9650972"
LEDGER = "Item Ledger Entry"
CODE, TEXT, NUMBER, DECIMAL = sa.Unicode(20), sa.Unicode(100), sa.Integer(), sa.Numeric(38, 20)
DATE, FLAG = sa.DateTime(), sa.SmallInteger()

_SKU = {"Variant Code": CODE, "Location Code": CODE}
_UNIT = {"Unit of Measure Code": CODE, "Qty. per Unit of Measure": DECIMAL}
_LINE = {"Document Type": DOCUMENT_TYPES, "Document No.": CODE, "Line No.": NUMBER}
_OUTSTANDING = {"Outstanding Quantity": DECIMAL, "Outstanding Qty. (Base)": DECIMAL, **_UNIT}
_REMAINING = {"Remaining Quantity": DECIMAL, "Remaining Quantity (Base)": DECIMAL, "Due Date": DATE, **_UNIT}
_ORDER = {**_LINE, "Type": LINE_TYPES, "No.": CODE, **_SKU, "Description": TEXT, **_OUTSTANDING, "Drop Shipment": FLAG}
FIELDS = {
    LEDGER: {
        **{"Entry No.": NUMBER, "Item No.": CODE, **_SKU, "Posting Date": DATE, "Entry Type": ENTRY_TYPES},
        **{"Document No.": CODE, "Description": TEXT, "Quantity": DECIMAL, "Remaining Quantity": DECIMAL, "Open": FLAG},
        "Drop Shipment": FLAG,
    },
    "Purchase Line": {**_ORDER, "Expected Receipt Date": DATE},
    "Sales Line": {**_ORDER, "Shipment Date": DATE},
    "Transfer Line": {
        **{"Document No.": CODE, "Line No.": NUMBER, "Item No.": CODE, "Variant Code": CODE},
        **{"Transfer-from Code": CODE, "Transfer-to Code": CODE, **_OUTSTANDING, "Qty. in Transit (Base)": DECIMAL},
        **{"Shipment Date": DATE, "Receipt Date": DATE, "Derived From Line No.": NUMBER},
    },
    "Assembly Header": {"Document Type": DOCUMENT_TYPES, "No.": CODE, "Item No.": CODE, **_SKU, **_REMAINING},
    "Assembly Line": {**_LINE, "Type": COMPONENT_TYPES, "No.": CODE, **_SKU, **_REMAINING},
    "Item": {
        **{"No.": CODE, "Description": TEXT, "Type": dict(enumerate(["Inventory", "Service", "Non-Inventory"]))},
        **{"Base Unit of Measure": CODE, "Item Category Code": CODE, "Vendor No.": CODE},
        **{"Unit Cost": DECIMAL, "Blocked": FLAG, "Purchasing Blocked": FLAG},
    },
    "Item Unit of Measure": {"Item No.": CODE, "Code": CODE, "Qty. per Unit of Measure": DECIMAL},
    "Location": {"Code": CODE, "Name": TEXT, "Use As In-Transit": FLAG},
}
"""By table and caption, a type or an option's captions. The key comes first."""
_KEY_LENGTHS = {LEDGER: 1, "Item": 1, "Location": 1, "Purchase Line": 3, "Sales Line": 3, "Assembly Line": 3}


def key_of(table):
    return list(FIELDS[table])[: _KEY_LENGTHS.get(table, 2)]


def captioned(table, row):
    captions = {simplify(caption): caption for caption in FIELDS[table]}
    return {captions[simplify(name)]: value for name, value in row.items()}


def sql_name(caption):
    return caption.replace(".", "_")


def _stored(kind, value):
    """No field is ever null."""
    if isinstance(kind, dict):
        return {caption: n for n, caption in kind.items()}[value.strip()] if isinstance(value, str) else value or 0
    if kind is DATE:
        return value if isinstance(value, datetime) else datetime.combine(value or date(1753, 1, 1), time())
    if kind is DECIMAL:
        return Decimal(str(value or 0))
    return int(value or 0) if kind in (NUMBER, FLAG) else value or ""


class Erp:
    def __init__(self, url, company="Shop"):
        """PostgreSQL's 63 bytes leave five for `company`."""
        self.url, self.company, self.engine = url, company, sa.create_engine(url, poolclass=sa.NullPool)
        self._versions, metadata = count(1), sa.MetaData()
        self.tables = {
            table: sa.Table(
                self.name(table),
                metadata,
                sa.Column("timestamp", sa.LargeBinary(8), nullable=False),
                *(
                    sa.Column(sql_name(caption), NUMBER if isinstance(kind, dict) else kind, nullable=False)
                    for caption, kind in fields.items()
                ),
                sa.PrimaryKeyConstraint(*map(sql_name, key_of(table)), name=f"{company}${table}$0"),
            )
            for table, fields in FIELDS.items()
        }
        metadata.create_all(self.engine)

    def add_field(self, table, caption):
        """Bring a table that was made before this field up to date. Its rows get 0."""
        with self.engine.begin() as connection:
            connection.exec_driver_sql(f'ALTER TABLE "{self.name(table)}" ADD "{sql_name(caption)}" INTEGER DEFAULT 0')

    def name(self, table):
        return f"{self.company}${table}${APP}"

    def _values(self, table, row):
        return {sql_name(name): _stored(FIELDS[table][name], value) for name, value in captioned(table, row).items()}

    def _version(self):
        return {"timestamp": (0xFF00 + next(self._versions)).to_bytes(8)}

    def _where(self, table, row):
        return [self.tables[table].c[name] == value for name, value in self._values(table, row).items()]

    def add(self, table, /, *rows, connection=None, **row):
        """Fields left out are blank. On an open `connection`, the caller commits."""
        blank = self._values(table, dict.fromkeys(FIELDS[table]))
        values = [blank | self._values(table, each) | self._version() for each in (*rows, *([row] if row else []))]
        if values:
            self._run(self.tables[table].insert(), values, connection)

    def post(self, *entry_nos, connection=None, **fields):
        """Ledger entries that differ only in their numbers."""
        usual = {"item_no": "0070", "location_code": "S1", "posting_date": date(2026, 9, 1), "quantity": 1}
        self.add(LEDGER, *(usual | fields | {"entry_no": n} for n in entry_nos), connection=connection)

    def update(self, table, where, /, **changes):
        values = self._values(table, changes) | self._version()
        self._run(self.tables[table].update().where(*self._where(table, where)).values(values))

    def delete(self, table, /, **where):
        self._run(self.tables[table].delete().where(*self._where(table, where)))

    def rows(self, table):
        found = self.tables[table]
        with self.engine.connect() as connection:
            return [dict(row) for row in connection.execute(found.select().order_by(*found.primary_key)).mappings()]

    def add_chain(self, chain):
        """`chain` is shaped like `exports.CHAIN`."""
        for table, rows in keyed(chain).items():
            self.add(table, *rows)

    def _run(self, statement, values=None, connection=None):
        if connection is not None:
            return connection.execute(statement, values)
        with self.engine.begin() as own:
            return own.execute(statement, values)


def keyed(chain):
    """The rows of a chain that is shaped like `exports.CHAIN`, by table."""
    return {table: [dict(zip(header, row, strict=True)) for row in body] for table, (header, *body) in chain.items()}
