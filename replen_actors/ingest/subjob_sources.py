"""Which subjobs fill which input tables. Their rows name them where other rows name a file."""

from replen_actors.errors import InputError, did_you_mean
from replen_actors.settings.folder import Settings
from replen_actors.tables.inputs import TABLES, InputTable


def owner_name(subjob: str) -> str:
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
    jobs = [name for name, job in settings.jobs.items() if subjob in job.named("subjobs")]
    return f"Run `replen run {jobs[0]}` first." if jobs else 'Add it to a job with kind = "replicate", and run that.'
