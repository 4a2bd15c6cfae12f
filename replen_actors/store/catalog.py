"""The catalog of publications. A publication is one database row that names a version of each table."""

import json
import logging
import uuid
from collections.abc import Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from replen_actors.base.storage import Storage
from replen_actors.errors import InputError, NotFound
from replen_actors.state.database import Database
from replen_actors.state.lease import Lease
from replen_actors.state.schema import manifests, publications, runs
from replen_actors.store import stored_manifests
from replen_actors.store.manifest import Manifest

logger = logging.getLogger(__name__)
MARKER = "replen.json"
STORE_FORMAT = 2
"""Raise this whenever a table gains a column. An earlier release would drop that from the files it merges."""
READ_SEC = 3600
"""How long clean-up spares a version after a reader last asked for it."""
_COMPLETE = sa.select(publications).where(publications.c.versions.is_not(None)).order_by(publications.c.id.desc())
LATEST = _COMPLETE.where(publications.c.is_current).limit(1)
_NEXT_NUMBER = sa.select(sa.func.coalesce(sa.func.max(publications.c.id), 0) + 1)


def check_store(store: Storage, database_id: str, create: bool = False) -> int:
    """Refuse a store that another database describes, or that is not where it was. Returns its format."""
    if not store.exists(MARKER):
        if not create:
            raise InputError(
                f"The store {store.uri} is not there, or has lost its {MARKER}. Check that it is mounted. "
                "To start afresh, remove the state database too."
            )
        write_marker(store, database_id)
    try:
        marker = json.loads(store.read(MARKER).to_pybytes())
        stored_format, owner = int(marker["format"]), marker["database_id"]
    except (ValueError, KeyError, TypeError):
        content = json.dumps({"format": STORE_FORMAT, "database_id": database_id})
        raise InputError(
            f"{store.uri}/{MARKER} is damaged. If the store belongs to this state database, write {content} in it."
        ) from None
    if stored_format > STORE_FORMAT:
        raise InputError(f"The store {store.uri} was written by a later Replen. Upgrade Replen to use it.")
    if owner != database_id:
        raise InputError(
            f"The store {store.uri} belongs to another state database. Set `database` to that one, "
            "or set `store` to an empty place to load the input afresh."
        )
    return stored_format


def write_marker(store: Storage, database_id: str) -> None:
    with store.create(aside := f"{MARKER}.{uuid.uuid4().hex}") as sink:
        sink.write(json.dumps({"format": STORE_FORMAT, "database_id": database_id}).encode())
    store.move(aside, MARKER)


@dataclass(frozen=True)
class Catalog:
    """Says which version of each table is current, and publishes new ones.

    Runs publish through it under their lease, and readers pin a version with it. A publication becomes visible only
    once all its Delta logs are committed, so readers see all of its tables or none.
    """

    database: Database
    store: Storage

    def current(self) -> dict[str, Manifest]:
        """The manifests of the latest publication, by table."""
        with self.database.read() as connection:
            latest = connection.execute(LATEST).first()
            return self._manifests(connection, latest.manifests if latest else {})

    def held_by(self) -> dict[str, int]:
        """By table, the publication that holds its current manifest."""
        with self.database.read() as connection:
            latest = connection.execute(LATEST).first()
            return dict(latest.manifests) if latest else {}

    def versions(self, held_by: Mapping[str, int]) -> dict[str, Manifest]:
        """The manifests that `held_by` names, less those that clean-up has removed."""
        with self.database.read() as connection:
            return self._manifests(connection, held_by)

    def pin(
        self,
        table: str,
        now: float,
        run_id: str | None = None,
        publication: int | None = None,
        for_sec: float = READ_SEC,
    ) -> tuple[int, Manifest]:
        """Keep clean-up away from a publication for `for_sec`. Returns its number and the table's manifest.

        It is the latest one, unless `run_id` or `publication` chooses another.
        """
        query = _COMPLETE.limit(1) if run_id or publication else LATEST
        query = query.where(publications.c.run_id.in_(_with_steps(run_id))) if run_id else query
        query = query.where(publications.c.id == publication) if publication else query
        with self.database.read() if self.database.is_read_only else self.database.write() as connection:
            row = connection.execute(query).first()
            if row is None and publication:
                raise InputError("The version that this cursor reads has been cleaned up. Start again.")
            if row is None and run_id:
                known = connection.execute(sa.select(runs.c.id).where(runs.c.id == run_id)).first()
                lost = "published nothing, or its tables are past keep_days or long superseded"
                raise InputError(
                    f"Run '{run_id}' {lost if known else 'is not known'}. `replen history` lists the runs."
                )
            if row is None or table not in row.manifests:
                raise NotFound(f"No {table} has been published. `replen run` loads and calculates.")
            if row.read_until < now + for_sec and not self.database.is_read_only:
                pinned = publications.update().where(publications.c.id == row.id)
                connection.execute(pinned, {"read_until": now + for_sec + 60})
            manifest = self._manifests(connection, {table: row.manifests[table]})[table]
        check_store(self.store, self.database.id)
        return row.id, manifest

    def accepted_since(self, run_id: str) -> dict[str, int] | None:
        """The tables of the latest publication after that run's whose own run had --allow-shrink, as in `held_by`."""
        query = sa.select(publications, runs.c.options).join(runs, runs.c.id == publications.c.run_id)
        own = sa.select(sa.func.max(publications.c.id)).where(publications.c.run_id == run_id).scalar_subquery()
        later = query.where(publications.c.is_current, publications.c.id > own).order_by(publications.c.id.desc())
        with self.database.read() as connection:
            return next(
                (row.manifests for row in connection.execute(later).all() if row.options.get("allow_shrink")), None
            )

    def next_number(self) -> int:
        """The number that the next publication gets. It is sure only for a run that holds the store."""
        with self.database.read() as connection:
            return int(connection.execute(_NEXT_NUMBER).scalar_one())

    def publish(self, lease: Lease, changed: Mapping[str, Manifest], now: float, is_current: bool = True) -> None:
        """Record the publication, and then commit the Delta logs. If that is cut short, `recover` finishes it.

        A publication that is not to be current is only kept for readers who name its run. It is in no Delta log.
        """
        if check_store(self.store, self.database.id) < STORE_FORMAT:
            write_marker(self.store, self.database.id)
        with lease.write() as connection:
            latest = connection.execute(LATEST).first()
            number = connection.execute(_NEXT_NUMBER).scalar_one()
            held_by = (latest.manifests if latest else {}) | dict.fromkeys(changed, number)
            row = {"id": number, "run_id": lease.run_id, "created_at": now, "manifests": held_by, "read_until": 0}
            connection.execute(
                publications.insert(), row | ({} if is_current else {"is_current": False, "versions": {}})
            )
            texts = {name: stored_manifests.to_json(manifest) for name, manifest in changed.items()}
            rows = [{"publication": number, "table_name": name, "manifest": text} for name, text in texts.items()]
            connection.execute(manifests.insert(), rows)
        if is_current:
            self._complete(lease, number, lease.run_id, changed)

    def recover(self, lease: Lease) -> None:
        """Finish a publication that an earlier master began, and set up the store if it is new."""
        with self.database.read() as connection:
            row = connection.execute(sa.select(publications).where(publications.c.versions.is_(None))).first()
            own = {name: number for name, number in row.manifests.items() if number == row.id} if row else {}
            changed = self._manifests(connection, own)
            is_new = row is None and connection.execute(LATEST).first() is None
        check_store(self.store, self.database.id, create=is_new)
        if row:
            logger.warning("Publication %d of run %s was cut short, and is completed now", row.id, row.run_id)
            self._complete(lease, row.id, row.run_id, changed)

    def _complete(self, lease: Lease, number: int, run_id: str, changed: Mapping[str, Manifest]) -> None:
        from replen_actors.store.delta import commit

        versions = {name: commit(self.store, name, each, number, run_id, lease.check) for name, each in changed.items()}
        with lease.write() as connection:
            latest = connection.execute(LATEST).first()
            done = publications.update().where(publications.c.id == number)
            connection.execute(done, {"versions": (latest.versions if latest else {}) | versions})
        logger.info("Publication %d has these rows: %s", number, {name: each.rows for name, each in changed.items()})

    @staticmethod
    def _manifests(connection: sa.Connection, held_by: Mapping[str, int]) -> dict[str, Manifest]:
        wanted = sa.tuple_(manifests.c.table_name, manifests.c.publication).in_(list(held_by.items()))
        rows = connection.execute(sa.select(manifests).where(wanted).order_by(manifests.c.table_name))
        return {row.table_name: stored_manifests.from_json(row.manifest) for row in rows}


def _with_steps(run_id: str) -> sa.Select:
    """The ids of a run and of all its steps, because a journal publishes through its steps."""
    family = sa.select(runs.c.id).where(runs.c.id == run_id).cte(recursive=True)
    return sa.select(family.union_all(sa.select(runs.c.id).where(runs.c.journal_id == family.c.id)))
