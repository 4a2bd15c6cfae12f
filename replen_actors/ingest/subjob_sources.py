"""Finds the subjobs that fill input tables by replication."""

from replen_actors.errors import InputError, did_you_mean
from replen_actors.settings.folder import Settings
from replen_actors.tables.inputs import TABLES, InputTable


def owner_name(subjob: str) -> str:
    """What a subjob's rows hold in their `source` column, where rows from a file hold the file's name."""
    return f"subjob {subjob}"


def table_to_fill(name: str) -> InputTable:
    if name not in TABLES:
        raise InputError(f"only input tables can be filled, and '{name}' is none. {did_you_mean(name, TABLES)}")
    return TABLES[name]


def subjobs_filling(settings: Settings, table: str) -> list[str]:
    return [
        name
        for name, subjob in settings.subjobs.items()
        if subjob.to.connection is None and any(rules.to.table == table for rules in subjob.tables)
    ]


def how_to_run(settings: Settings, subjob: str) -> str:
    """A sentence that tells the user how to run this subjob."""
    jobs = [name for name, job in settings.jobs.items() if subjob in job.named("subjobs")]
    return f"Run `replen run {jobs[0]}` first." if jobs else 'Add it to a job with kind = "replicate", and run that.'
