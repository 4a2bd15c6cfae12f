"""Read a folder's published tables with their exact decimals."""

from replen_actors.exports.published import open_table
from replen_actors.settings.folder import Folder

RESULTS = ("item_quantities", "out_of_stock")


def published(folder, table):
    return open_table(Folder.open(folder.path), table, "", "", None).read_all().to_pylist()


def assert_published(folder, expected):
    for name in RESULTS:
        for got, wanted in zip(published(folder, name), getattr(expected, name), strict=True):
            assert {column: got[column] for column in wanted} == wanted
