"""Folders of files as a subjob's source and target."""

import pickle
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal

import boto3
import pyarrow as pa
import pytest

from replen_actors.errors import InputError
from replen_actors.replication.checkpoint import Checkpoint
from replen_actors.replication.connections import connect
from replen_actors.replication.ports import Change, Query, RowCounts
from replen_actors.replication.selecting import exactly
from replen_actors.settings.folder import Folder
from tests.support import exports, in_process
from tests.support.servers import s3_server

CLEAN = "Id,Store Code,Phone,Day,Price,Done\n9,10,007,2026-09-18,1250.5,true\n10,9,,2026-01-02,-2,false\n"
HEADERS = CLEAN.split("\n")[0].split(",")
ROWS = [
    dict(zip(HEADERS, (9, "10", "007", date(2026, 9, 18), Decimal("1250.5"), True), strict=True)),
    dict(zip(HEADERS, (10, "9", "", date(2026, 1, 2), Decimal(-2), False), strict=True)),
]
TABLE = pa.Table.from_pylist(ROWS)
ADD = Change("T", TABLE.schema, part="1-2")
REPLACE = replace(ADD, replaces=True)


@pytest.fixture
def place(tmp_path):
    (tmp_path / "files").mkdir()
    return tmp_path / "files"


def opened(place, url="files", more=""):
    (place.parent / "replen.toml").write_text(f'[connections.files]\nurl = "{url}"\n{more}')
    return pickle.loads(pickle.dumps(connect(Folder.open(place.parent), "files")))


def read(files, table="T", **conditions):
    query = Query(table, tuple(files.schema(table).names), **conditions)
    return [row for rows in exactly(files.read, query) for row in rows.to_pylist()]


def send(files, change, *rows, is_dry=False):
    with files.begin("job", is_dry) as transaction:
        counts = transaction.put(change, rows)
        transaction.commit(Checkpoint(token=transaction.checkpoint.token + "x"))
    return counts


def visible(place):
    names = (str(path.relative_to(place)) for path in place.rglob("*") if path.is_file())
    return sorted(name for name in names if not name.startswith("."))


SAVED = "Prices, 2026\r\n\r\nId;Store Code;Phone;Day;Price;Done\r\n"
SAVED += '9; 10 ;="007";18.09.2026;1.250,50;TRUE\r\n;;;;;\r\n10;9;;02.01.2026;2,00-;FALSE\r\nTotal;;;;1.248,50;\r\n'


SPELLED = CLEAN.replace("2026-09-18", "18 Sep 2026").replace("1250.5", "1.2505E+03")


@pytest.mark.parametrize(
    ("text", "encoding"), [(CLEAN, "utf-8"), (SPELLED, "utf-8"), (SAVED, "utf-16"), (SAVED, "utf-8-sig")]
)
def test_a_csv_as_people_save_it_gives_the_same_typed_rows(place, text, encoding):
    (place / "t.csv").write_bytes(text.encode(encoding))
    files = opened(place, place.as_uri())
    assert read(files) == ROWS
    assert read(files, filters={"Id": "9..10", "Price": ">999", "Day": "2026-02-01.."}) == ROWS[:1]
    assert (files.highest("T", "Id"), files.block_ends("T", "Id", (0, 99), 1, 5)) == (10, [9, 10, 99])


@pytest.mark.parametrize("route", [exports.clean, exports.open_in_excel, exports.odata])
def test_a_standard_table_keeps_its_codes_as_text(place, route):
    route(place)
    table = "Item Ledger Entries (1)" if route is exports.open_in_excel else "Item Ledger Entry"
    found = sorted(list(row.values()) for row in read(opened(place), table))
    assert [row[:5] + row[6:] for row in found] == [row[:5] + row[6:] for row in exports.CHAIN["Item Ledger Entry"][1:]]


def test_the_files_of_a_table_share_one_schema(place):
    (place / "T").mkdir()
    for name, text in {
        "1.csv": "No.,Size\n1,2\n",
        "2.csv": "size,No\n2.5,01\n",
        "3.csv.tmp": "x",
        ".4.csv": "x",
    }.items():
        (place / "T" / name).write_text(text)
    assert read(opened(place)) == [{"No.": "1", "Size": 2}, {"No.": "01", "Size": Decimal("2.5")}]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"Tt.csv": "a\n"}, "no file or folder of files named 'T'"),
        ({"T.csv": "a\n", "T.json": "[]"}, "could be T.csv or T.json"),
        ({"T.csv": "a,a\n1,2\n"}, "two columns named 'a'"),
        ({"T.csv": "a;b\nx;1,250\n"}, "row 2, column b: cannot use '1,250'.*decimal_separator"),
        ({"T.csv": "a,b\nx,01/02/2026\n"}, "row 2, column b.*date_order"),
        ({"T.csv": 'a,b\nx,"y\n'}, "never closes"),
        ({"T.parquet": "PAR1"}, "T.parquet cannot be read"),
    ],
)
def test_what_cannot_be_read_is_named(place, files, message):
    for name, text in files.items():
        (place / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read(opened(place))


@pytest.mark.parametrize("format", ["csv", "tsv", "parquet", "json", "jsonl", "xlsx"])
def test_each_format_comes_back_as_it_went(place, format):
    files = opened(place, more=f'format = "{format}"')
    assert send(files, REPLACE, TABLE[:1], TABLE[1:]) == RowCounts(added=2)
    assert (visible(place), read(files)) == ([f"T.{format}"], ROWS)


def test_an_erps_types_are_written_plainly(place):
    sizes = pa.array([Decimal(0), Decimal("1e-9")], pa.decimal128(38, 20))
    rows = {'A, "b"': [None, "x"], "Size": sizes, "Round": [Decimal(100), None], "Bytes": [b"\xff", None]}
    rows = pa.table(rows | {"At": [datetime(2026, 9, 18, 1), None], "Ratio": [float("nan"), 0.5]})
    for name in ("T.csv", "U.jsonl"):
        send(opened(place), Change(name, rows.schema, replaces=True), rows)
    assert (place / "T.csv").read_text().splitlines() == [
        '"A, ""b""",Size,Round,Bytes,At,Ratio',
        ",0,100,ff,2026-09-18 01:00:00.000000,",
        "x,0.000000001,,,,0.5",
    ]
    assert read(opened(place), "U") == read(opened(place))


def test_blocks_are_files_that_a_retry_overwrites_and_a_replace_removes(place):
    files = opened(place)
    for change, rows in ((ADD, TABLE[:1]), (ADD, TABLE), (replace(ADD, part="3-4"), TABLE[:0])):
        send(files, change, rows)
    assert (visible(place), read(files), files.checkpoint("job").token) == (["T/1-2.job.csv"], ROWS, "xxx")
    for _ in range(2):
        send(files, replace(ADD, part=""), TABLE)
    (place / "T" / "theirs.csv").write_text(CLEAN)
    assert send(files, REPLACE, TABLE) == RowCounts(added=2, deleted=6)
    assert visible(place) == ["T.csv", "T/theirs.csv"]


def test_nothing_shows_before_the_commit(place):
    def failing():
        yield TABLE[:1]
        raise InputError("the source broke")

    files = opened(place)
    assert send(files, REPLACE, TABLE, is_dry=True) == RowCounts(added=2)
    assert not list(place.iterdir())
    send(files, REPLACE, TABLE)
    with files.begin("job", False) as transaction:
        transaction.put(REPLACE, [TABLE[:1]])
        assert (visible(place), read(files)) == (["T.csv"], ROWS)
    with pytest.raises(InputError, match=r"^the source broke$"), files.begin("job", False) as transaction:
        transaction.put(REPLACE, failing())
    assert (read(files), files.checkpoint("job").token, list(place.rglob("aside/*"))) == (ROWS, "x", [])


def test_emptying_needs_leave(place):
    files = opened(place)
    send(files, REPLACE)
    send(files, REPLACE)
    send(files, REPLACE, TABLE)
    with pytest.raises(InputError, match="would empty T"):
        send(files, REPLACE)
    assert send(files, replace(REPLACE, may_empty=True)) == RowCounts(deleted=2)
    assert (files.schema("T").names, read(files)) == (HEADERS, [])


@pytest.mark.parametrize("table", ["../T", "/T", "a/../../T", "a\\b", ".hidden", "a//b", "T\0"])
def test_a_name_cannot_leave_the_folder(place, table):
    for act in (opened(place).schema, lambda name: send(opened(place), replace(REPLACE, table=name), TABLE)):
        with pytest.raises(InputError, match="cannot name a table in a folder"):
            act(table)


def test_a_bucket_takes_and_gives_tables(place, monkeypatch):
    with s3_server() as port:
        aws = {"ENDPOINT_URL": f"http://127.0.0.1:{port}", "REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
        for name, value in (aws | {"ACCESS_KEY_ID": "replen", "SECRET_ACCESS_KEY": "secret"}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        boto3.client("s3", endpoint_url=aws["ENDPOINT_URL"]).create_bucket(Bucket="exchange")
        files = opened(place, "s3://exchange/out/")
        send(files, ADD, TABLE[:1])
        assert read(files) == ROWS[:1]
        assert send(files, REPLACE, TABLE) == RowCounts(added=2, deleted=1)
        assert (read(files), files.checkpoint("job").token) == (ROWS, "xx")
        assert files.storage.list() == [".replen-subjobs/job/mark.json", "T.csv"]


def copying(place, target, more=""):
    subjob = f'from = {{connection = "files", table = "T"}}\nto = {{connection = "other", table = "{target}"}}\n{more}'
    jobs = '[jobs.copy]\nkind = "replicate"\nsubjobs = ["job"]'
    opened(place, more=f'[connections.other]\nurl = "."\n{jobs}\n[subjobs.job]\n{subjob}')
    return in_process.run(place.parent, "copy")


@pytest.mark.parametrize("target", ["files/T", "files/t.parquet", "files/T/copy", "link/T"])
def test_a_source_is_never_its_own_target(place, target):
    (place / "T.csv").write_text(CLEAN)
    (place.parent / "link").symlink_to(place)
    assert "is where its rows come from" in copying(place, target)["error"]
    assert (visible(place), (place / "T.csv").read_text()) == (["T.csv"], CLEAN)


def test_late_rows_never_overwrite_each_other(place):
    for ids in ([1, 3, 5], [1, 2, 3, 5], [1, 2, 3, 4, 5, 6]):
        (place / "T.csv").write_text("\n".join(map(str, ["Id", *ids])))
        assert not copying(place, "files/U", 'counter = "Id"')["error"]
        assert sorted(row["Id"] for row in read(opened(place), "U")) == ids


@pytest.mark.parametrize("ending", ["", "Total,10\n,\n"])
def test_a_brand_called_total_is_no_row_of_totals(place, ending):
    (place / "T.csv").write_text(f"Brand,Units\nShell,1\nTotal,2\nSumma,3\nTotal Care,4\n{ending}")
    assert [row["Units"] for row in read(opened(place))] == [1, 2, 3, 4]


def test_a_workbook_keeps_every_digit_of_a_long_integer(place):
    files, rows = opened(place, more='format = "xlsx"'), pa.table({"Id": [2**53 + 1, 5]})
    send(files, Change("T", rows.schema, replaces=True), rows)
    assert read(files) == rows.to_pylist()


def test_a_list_is_refused_outside_parquet(place):
    rows = pa.table({"Tags": [["a"]]})
    with pytest.raises(InputError, match="'Tags' is of type list"):
        send(opened(place), Change("T", rows.schema, replaces=True), rows)
