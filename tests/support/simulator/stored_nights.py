"""A chain whose books are exported to a folder each night, and whose orders come from a run on a real store."""

import pyarrow.parquet as pq

from replen_actors.exports.published import open_table
from replen_actors.settings.folder import Folder
from tests.support.guarded import Shop
from tests.support.simulator.chain import DAY, FIRST_NIGHT
from tests.support.simulator.erp import Erp
from tests.support.simulator.loop import Proposal
from tests.support.simulator.tables import Export


class StoredChain:
    """Call `trade`, `export`, `shop.run` and `order` for each night."""

    def __init__(self, path, chain, mishap_share, settings=None):
        self.chain, self.erp = chain, Erp(chain, mishap_share)
        self.shop = Shop(path, FIRST_NIGHT - DAY, settings)
        self._books, self._exported = Export(self.erp), {}

    def trade(self):
        self.shop.day = day = self.shop.day + DAY
        self.erp.ship(day)
        self.erp.sell(day, self.chain.demand(day))
        self.erp.receive(day)

    def tables(self):
        return self._books.tables(self.shop.day)

    def export(self, tables=None):
        """Write the tables that differ from their files. A table that is None loses its file."""
        for name, rows in (tables or self.tables()).items():
            file = self.shop.file(f"{name}.parquet")
            if rows is None:
                file.unlink(missing_ok=True)
            elif rows != self._exported.get(name):
                pq.write_table(rows, file)
            self._exported[name] = rows

    def published(self):
        rows = open_table(Folder.open(self.shop.path), "proposals", "", "", None).read_all().to_pylist()
        return {(row["item_no"], row["location_code"]): row for row in rows}

    def order(self):
        """Enter the published proposals, and return their rows."""
        rows, day = self.published(), self.shop.day
        skus = self.chain.skus
        self.erp.enter(
            day, [Proposal(skus[key], row["quantity"], row["need"], row["due_date"]) for key, row in rows.items()]
        )
        self.erp.cause_mishaps(day)
        self.erp.receive(day)
        return rows
