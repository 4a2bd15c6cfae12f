"""The tables of the state database. Times are seconds since 1970."""

import sqlalchemy as sa

metadata = sa.MetaData()

identity = sa.Table("identity", metadata, sa.Column("id", sa.String, primary_key=True))

_NEXT_RUN_NUMBER = sa.text("(SELECT coalesce(max(number), 0) + 1 FROM runs)")

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", sa.String, primary_key=True),
    sa.Column("job", sa.String, nullable=False),
    sa.Column("kind", sa.String, nullable=False),
    sa.Column("status", sa.String, nullable=False),
    sa.Column("settings", sa.Text, nullable=False),
    sa.Column("options", sa.JSON, nullable=False),
    sa.Column("queued_at", sa.Double, nullable=False, index=True),
    sa.Column("start_at", sa.Double, nullable=False),  # the earliest time at which it may start
    sa.Column("started_at", sa.Double),
    sa.Column("ended_at", sa.Double),
    sa.Column("error", sa.Text),
    sa.Column("cause", sa.String),  # a `Cause`
    sa.Column("report", sa.JSON, nullable=False),  # a `Report`
    sa.Column("idempotency_key", sa.String, index=True, unique=True),
    sa.Column("queued_by", sa.String),  # a user's name
    sa.Column("journal_id", sa.String, sa.ForeignKey("runs.id", ondelete="CASCADE"), index=True),
    # It counts the runs as they are queued. Unlike `queued_at`, it keeps their order when the clock is wrong.
    sa.Column("number", sa.BigInteger, nullable=False, index=True, default=_NEXT_RUN_NUMBER, server_default="0"),
    sa.Index("ix_runs_job", "job", "number"),
)

queue = sa.Table(
    "queue",
    metadata,
    sa.Column("run_id", sa.String, sa.ForeignKey("runs.id"), primary_key=True),
    sa.Column("holds", sa.JSON, nullable=False),  # by name, how many running entries may hold it at once
    sa.Column("priority", sa.String, nullable=False),
    sa.Column("on_hold", sa.Boolean, nullable=False),
    sa.Column("notify", sa.JSON, nullable=False),  # the addresses given with --notify
    sa.Column("for_service", sa.Boolean, nullable=False),
    sa.Column("owner", sa.String),  # the process that watches the lease
    sa.Column("lease", sa.Integer, nullable=False),  # counts the masters; only the last may write
    sa.Column("leased", sa.Boolean, nullable=False),
    sa.Column("expires_at", sa.Double),
    sa.Column("cancelled", sa.Boolean, nullable=False),
)

slots = sa.Table(
    "slots",
    metadata,
    sa.Column("run_id", sa.String, sa.ForeignKey("queue.run_id", ondelete="CASCADE"), primary_key=True),
    sa.Column("linked_job", sa.String, primary_key=True),
    sa.Column("cpus", sa.Double, nullable=False),
    sa.Column("status", sa.String, nullable=False),  # "on_hold" until its user starts it, "ready", "running"
    sa.Column("asked_at", sa.Double, nullable=False),
    sa.Column("launch", sa.String, nullable=False),
    sa.Column("user", sa.String),
    sa.Column("tier_group", sa.String),
    sa.Column("tier", sa.String, unique=True),
)

chunks = sa.Table(
    "chunks",
    metadata,
    sa.Column("run_id", sa.String, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("fingerprint", sa.String, primary_key=True),
    sa.Column("result", sa.Text, nullable=False),
)

attempts = sa.Table(
    "attempts",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("run_id", sa.String, sa.ForeignKey("runs.id", ondelete="CASCADE"), nullable=False, index=True),
    sa.Column("linked_job", sa.String, nullable=False),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("status", sa.String, nullable=False),
    sa.Column("message", sa.Text, nullable=False),
    sa.Column("ended_at", sa.Double, nullable=False),
)

publications = sa.Table(
    "publications",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("run_id", sa.String, nullable=False, index=True),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("manifests", sa.JSON, nullable=False),  # by table, the publication that holds its manifest
    sa.Column("versions", sa.JSON(none_as_null=True)),  # by table, its Delta version; empty while half-made
    sa.Column("read_until", sa.Double, nullable=False),
    sa.Column("is_current", sa.Boolean, nullable=False, server_default=sa.true()),  # false for a past night's
)

manifests = sa.Table(
    "manifests",
    metadata,
    sa.Column("publication", sa.Integer, primary_key=True),
    sa.Column("table_name", sa.String, primary_key=True),
    sa.Column("manifest", sa.Text, nullable=False),
)

users = sa.Table(
    "users",
    metadata,
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("description", sa.Text, nullable=False),
    sa.Column("client_id", sa.String, nullable=False, unique=True),
    sa.Column("secret_sha256", sa.String, nullable=False),
    sa.Column("notify", sa.Text),
)

spent_tokens = sa.Table("spent_tokens", metadata, sa.Column("id", sa.String, primary_key=True))
"""The sign-in links that were used, and the sessions that were signed out."""

schedules = sa.Table(
    "schedules",
    metadata,
    sa.Column("job", sa.String, primary_key=True),
    sa.Column("plan", sa.JSON, nullable=False),  # the schedule and time zone as last seen
    sa.Column("anchor", sa.Double, nullable=False),  # when the schedule was first seen
    sa.Column("next_at", sa.Double),
    sa.Column("runs_queued", sa.Integer, nullable=False),
    sa.Column("last_run_id", sa.String),
    sa.Column("overrun_id", sa.String),  # the last run that was reported as still going
)

notifications = sa.Table(
    "notifications",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("run_id", sa.String, sa.ForeignKey("runs.id", ondelete="CASCADE"), nullable=False, index=True),
    sa.Column("event", sa.String, nullable=False),  # how the run ended, or "overrun"
    sa.Column("source", sa.String),  # whose address: "job", "user" or "run"; empty until the recipients are chosen
    sa.Column("position", sa.Integer, nullable=False),  # among the addresses of that source
    sa.Column("addresses", sa.JSON, nullable=False),  # those given with --notify
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("due_at", sa.Double, index=True),  # empty once it is given up
    sa.Column("error", sa.Text),
    sqlite_autoincrement=True,  # ids are never reused, or a slow sender could change another notification's row
)


IS_NO_STEP = sa.func.coalesce(runs.c.journal_id, "") == ""
"""The run is not a step of a journal. With IS NULL, SQLite would choose the index on journal_id and read every run."""
