"""Input and store on S3 and the state database on PostgreSQL, each behind a proxy that can drop it."""

import json
from contextlib import closing
from datetime import timedelta
from itertools import count
from types import SimpleNamespace

import boto3
import pyarrow as pa
import pyarrow.parquet
import pytest
from deltalake import DeltaTable

from tests.reference.figures import reference
from tests.support.chains import random_chain, write_chain
from tests.support.processes import Folder, wait_for
from tests.support.servers import RESULTS, Proxy, assert_published, assert_rows, postgresql, s3_server

PASSWORD, S3_SECRET = "open-sesame-4711", "s3-secret-0815"
TABLES, SETTINGS, FIRST_DAY = random_chain(3)
SECOND_COMMIT = "PUT /chain/store/item_quantities/_delta_log/"
DAYS = (FIRST_DAY + timedelta(n) for n in count())


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    """A folder with no data of its own, whose service is up and has published `day`."""
    with (
        postgresql(PASSWORD) as database_port,
        s3_server() as s3_port,
        closing(Proxy(database_port)) as database,
        closing(Proxy(s3_port)) as s3,
        pytest.MonkeyPatch.context() as patch,
    ):
        aws = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3.port}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "replen",
            "AWS_SECRET_ACCESS_KEY": S3_SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        for name, value in (aws | {"DB_PASSWORD": PASSWORD}).items():
            patch.setenv(name, value)
        keys = {"aws_access_key_id": "replen", "aws_secret_access_key": S3_SECRET}
        client = boto3.client("s3", "us-east-1", endpoint_url=f"http://127.0.0.1:{s3_port}", **keys)
        client.create_bucket(Bucket="chain")
        with Folder(tmp_path_factory.mktemp("remote") / "chain") as folder:
            url = f"postgresql+psycopg://replen:${{DB_PASSWORD}}@127.0.0.1:{database.port}/postgres"
            places = {"input": "s3://chain/input", "store": "s3://chain/store", "database": url}
            write_chain(folder.path, TABLES, SETTINGS | places)
            for file in folder.input.iterdir():
                client.put_object(Bucket="chain", Key=f"input/{file.name}", Body=file.read_bytes())
                file.unlink()
            folder.up()
            made = SimpleNamespace(folder=folder, database=database, s3=s3, client=client, aws=aws, url=url)
            run_next_day(made)
            yield made


@pytest.fixture(autouse=True)
def _restore(remote):
    yield
    remote.s3.restore()
    remote.database.restore()


def expected(day):
    return reference(TABLES, SETTINGS, day)


def assert_no_secret(*texts):
    assert not [text for text in texts if PASSWORD in text or S3_SECRET in text]


def run_next_day(remote):
    day = next(DAYS)
    done = remote.folder.replen("run", "--work-date", day, "--json")
    assert_no_secret(done.stdout, done.stderr)
    remote.day = day
    return json.loads(done.stdout)


def assert_everyone_sees(remote, day):
    """Replen's own reader and the Delta log agree with the reference."""
    assert_published(remote.folder, expected(day))
    for name in RESULTS:
        table = DeltaTable(f"s3://chain/store/{name}", storage_options=remote.aws | {"AWS_ALLOW_HTTP": "true"})
        keys = [uri.removeprefix("s3://chain/") for uri in table.file_uris()]
        files = [remote.client.get_object(Bucket="chain", Key=key)["Body"].read() for key in keys]
        parts = [pyarrow.parquet.read_table(pa.BufferReader(file)).to_pylist() for file in files]
        rows = [row for part in sorted(parts, key=lambda part: part[0]["item_no"]) for row in part]
        assert_rows(rows, getattr(expected(day), name))


def test_results_equal_the_reference_and_nothing_is_kept_locally(remote):
    assert_everyone_sees(remote, remote.day)
    assert not [file for file in remote.folder.store.rglob("*") if file.suffix in (".db", ".parquet")]


@pytest.mark.parametrize(
    ("server", "request_texts", "delivered"),
    [
        ("database", ["INSERT INTO publications", "COMMIT"], True),
        ("database", ["UPDATE publications SET versions", "COMMIT"], True),
        ("s3", [SECOND_COMMIT], False),
        ("s3", [SECOND_COMMIT], True),
    ],
    ids=["intent unanswered", "publication unanswered", "table commit lost", "table commit unanswered"],
)
def test_a_connection_that_drops_in_mid_commit_changes_no_table(remote, server, request_texts, delivered):
    proxy = getattr(remote, server)
    proxy.cut_at(*request_texts, delivered=delivered)
    run_next_day(remote)
    assert proxy.was_cut
    assert_everyone_sees(remote, remote.day)


def test_s3_staying_down_in_mid_commit_fails_clearly_and_keeps_the_last_results(remote):
    remote.s3.cut_at(SECOND_COMMIT, stay_down=True)
    done = remote.folder.replen("run", "--work-date", next(DAYS), "--json", status=1)
    assert "s3://chain/store/item_quantities" in json.loads(done.stdout)["error"]
    assert_no_secret(done.stdout, done.stderr)
    remote.s3.restore()
    assert_published(remote.folder, expected(remote.day))
    run_next_day(remote)
    assert_everyone_sees(remote, remote.day)


def test_a_run_outlasts_postgresql_staying_down_in_mid_commit(remote):
    remote.database.cut_at("UPDATE publications SET versions", stay_down=True)
    run_id = remote.folder.json("run", "--work-date", day := next(DAYS), "--detach")["run_id"]
    wait_for(lambda: remote.database.was_cut)
    refused = remote.folder.replen("history", status=1)
    assert "The state database" in refused.stderr
    assert_no_secret(refused.stderr)
    remote.database.restore()
    assert remote.folder.json("status", run_id, "--watch")["status"] == "finished"
    remote.day = day
    assert_everyone_sees(remote, day)


def test_a_wrong_password_is_not_shown(remote, tmp_path):
    with Folder(tmp_path / "other", DB_PASSWORD=f"{PASSWORD}-mistyped") as other:
        other.settings(f'database = "{remote.url}"')
        done = other.replen("run", status=1)
    assert "password authentication failed" in done.stderr
    assert_no_secret(done.stdout, done.stderr)


def test_a_store_refuses_another_database_and_loses_no_file_to_it(remote, tmp_path):
    with Folder(tmp_path / "other") as other:
        other.settings('input = "s3://chain/input"\nstore = "s3://chain/store"')
        assert "belongs to another state database" in other.json("run", status=2)["error"]
    assert_everyone_sees(remote, remote.day)


def test_no_file_of_the_folder_holds_a_secret(remote):
    files = [file for file in remote.folder.path.rglob("*") if file.is_file()]
    assert files
    assert_no_secret(*(file.read_text(errors="replace") for file in files))
