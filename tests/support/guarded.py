"""A folder whose nights are run, checked and calculated alike, so that a test sees whether the three agree."""

import re
from contextlib import closing, contextmanager
from unittest.mock import patch

import replen_actors
from cluster.commands.checking import last_good_night
from replen_actors.base.storage import Storage
from replen_actors.errors import NotFound
from replen_actors.ingest.files import list_input
from replen_actors.planning.folder_check import FolderCheck
from replen_actors.settings.folder import Folder, Settings
from replen_actors.state.database import Database
from replen_actors.store.catalog import Catalog
from tests.support import in_process
from tests.support.chains import write_chain


class Shop:
    """`day` is today, as the product sees it."""

    def __init__(self, path, day, settings=None):
        self.path, self.day, self.settings = path, day, settings or {}
        write_chain(path, {}, self.settings)

    def file(self, name):
        return self.path / "input" / name

    def write(self, name, frame):
        file = self.file(name)
        file.parent.mkdir(exist_ok=True)
        match file.suffix:
            case ".csv":
                frame.to_csv(file, index=False)
            case ".parquet":
                frame.to_parquet(file)
            case ".xlsx":
                frame.to_excel(file, index=False)
            case ".jsonl":
                frame.astype(str).to_json(file, orient="records", lines=True)

    def _today(self):
        return patch.object(Settings, "today", lambda settings, now: self.day)

    def run(self, **options):
        with self._today():
            return in_process.run(self.path, **options)

    def check(self):
        folder = Folder.open(self.path)
        return FolderCheck(folder, self.day, *last_good_night(folder))

    def calculate(self, **options):
        """It takes a table from one file, or from one folder."""
        files = list_input(Storage(str(self.file(""))), Folder.open(self.path).settings.reading).files
        tables = {file.table: self.file(file.name.split("/")[0]) for file in files}
        with self._today():
            return replen_actors.calculate(settings=self.settings, **tables, **options)

    def proposals(self, **options):
        return replen_actors.read("proposals", self.path, **options)

    @contextmanager
    def catalog(self):
        folder = Folder.open(self.path)
        with closing(Database.existing(folder)) as database:
            yield Catalog(database, Storage(folder.store))

    def published(self):
        """The manifests of all tables, and the files of their Delta logs."""
        try:
            with self.catalog() as catalog:
                return catalog.current(), sorted(self.path.glob("store/*/_delta_log/*"))
        except NotFound:
            return {}, []

    def passes(self):
        """Run tonight, and return the warnings. A check has those too, and `calculate()` has the same proposals."""
        checked, run = self.check(), self.run()
        assert (run["status"], run["error"], checked.problems) == ("finished", None, [])
        assert set(run["warnings"]) <= set(checked.warnings)
        assert self.calculate(allow_shrink=True).proposals.equals(self.proposals())
        return run["warnings"]

    def refuses(self, message):
        """A run and a check both fail with this message, and nothing is published."""
        before, problems, run = self.published(), self.check().problems, self.run()
        assert run["status"] == "error"
        assert re.search(message, run["error"]), run["error"]
        assert any(re.search(message, problem) for problem in problems), problems
        assert self.published() == before
        return run

    def stops(self, message):
        """As `refuses`. Then --allow-shrink accepts the input, with the same message as a warning."""
        stopped = self.refuses(message)
        assert "--allow-shrink" in stopped["error"] and stopped["cause"] == "doubtful_input"
        assert "error" not in [each["status"] for each in stopped["linked_jobs"]]
        run = self.run(allow_shrink=True)
        assert run["status"] == "finished", run["error"]
        assert any(re.search(message, warning) for warning in run["warnings"])
