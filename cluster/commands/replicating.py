"""`replen triggers`."""

from argparse import Namespace

from replen_actors.errors import InputError, NotFound, did_you_mean
from replen_actors.replication.connections import connect, naming, secrets_of
from replen_actors.replication.connectors.sql import SqlDatabase
from replen_actors.replication.connectors.sql.triggers import trigger_statements
from replen_actors.settings.folder import FILE_NAME, Folder


def triggers(args: Namespace) -> None:
    folder = Folder.open(args.folder)
    settings, name = folder.settings, args.subjob
    if name not in settings.subjobs:
        raise NotFound(f"There is no subjob '{name}' in {FILE_NAME}. {did_you_mean(name, settings.subjobs)}")
    subjob = settings.subjobs[name]
    if not subjob.source.connection or settings.kind_of(subjob.source) != "sql":
        raise InputError(f"Subjob {name} does not read from an SQL database, so it cannot have triggers.")
    with naming(name, secrets_of(settings.connections[subjob.source.connection])):
        source = connect(folder, subjob.source.connection)
        assert isinstance(source, SqlDatabase)
        statements = trigger_statements(source, subjob)
    ending = "\nGO\n" if source.address.dialect == "mssql" else ";\n"
    print("\n".join(statement + ending for statement in statements), end="")
