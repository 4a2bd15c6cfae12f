import re
from importlib.resources import files

import pytest

from replen_actors.errors import InputError
from replen_actors.jobs.plans import PLANS
from replen_actors.settings.folder import Folder
from replen_actors.settings.jobs import JobKind
from replen_actors.settings.queued import as_stored, for_run
from tests.support.folders import with_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("keep_day = 3", "unknown key 'keep_day'. Did you mean 'keep_days'?"),
        ("[jobs.nightly]\nlinked_job = 2", "jobs.nightly: unknown key 'linked_job'. Did you mean 'linked_jobs'?"),
        ("jobs.a.linked_jobs = [{id = 'x', wieght = 2}]", "Did you mean 'weight'?"),
        ("jobs.a.linked_jobs = [{id = 'x', filter = '(1..2'}]", "jobs.a.linked_jobs.0.filter"),
        ("jobs.a.linked_jobs = [{id = 'x', weight = 0}]", "jobs.a.linked_jobs.0.weight"),
        ("jobs.a.linked_jobs = [{id = 'x'}, {id = 'x'}]", "the same id"),
        ("jobs.a.linked_jobs = 0", "jobs.a.linked_jobs"),
        ("jobs.a.disable_balancing = true", "each have a filter"),
        ("jobs.a.launch = 'rocket'", "not 'rocket'"),
        ("jobs.a.kind = 'python'", "call"),
        ("jobs.a.call = 'm:f'", 'jobs.a: kind = "python" and call go together'),
        ("jobs.a = {knd = 'python', call = 'm:f'}", "unknown key 'knd'. Did you mean 'kind'?"),
        ("jobs.a = {kind = 'pyton', call = 'm:f'}", "jobs.a.kind: Input should be 'calculate', 'python', "),
        ("jobs.a = {kind = 'python', call = 'm'}", "jobs.a.call: "),
        ("jobs.a = {kind = 'journal', jobs = ['nightly'], launch = 'tier'}", "a journal has no launch of its own"),
        ("jobs.a = {kind = 'activities', activity = 'b'}", "jobs.a.activity: 'b' is not defined"),
        ("jobs.a.args = {n = 1}", 'only a job with kind = "python" takes args'),
        ("jobs.a = 3", "jobs.a: Input should be a valid dictionary"),
        ("sales_profiles.A.lines = [{start = '-3X', end = '0D'}]", "lines.0.start"),
        ("defaults.sales_profile = 'FAST'", "no sales profile 'FAST'"),
        ("time_zone = 'Mars/Olympus'", "time_zone"),
        ("time_zone = 'Europe'", "time_zone"),
        ("keep_days = nan", "keep_days"),
        ("users.ann.listen = { every_min = 5, end_after = 3 }", "listen cannot have end_after"),
        ("\nkeep_days 3", "line 2"),
        ("store = '${REPLEN_NOT_SET}'", "REPLEN_NOT_SET"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, expected):
    with pytest.raises(InputError) as caught:
        with_text(tmp_path, text)
    assert "replen.toml" in str(caught.value) and expected in str(caught.value)


def test_the_file_is_optional(tmp_path):
    folder = Folder.open(tmp_path)
    assert (folder.input, folder.store) == (str(tmp_path / "input"), str(tmp_path / "store"))
    assert "nightly" in folder.settings.jobs


def test_names_are_read_from_the_environment_but_not_kept_in_the_text(tmp_path, monkeypatch):
    monkeypatch.setenv("REPLEN_PLACE", "elsewhere")
    (tmp_path / "replen.toml").write_text('\ufeffinput = "${REPLEN_PLACE}/in"', encoding="utf-8")
    folder = Folder.open(tmp_path)
    assert folder.input == str(tmp_path / "elsewhere" / "in")
    assert "elsewhere" not in as_stored(folder)


def test_the_template_is_valid_as_it_is_and_uncommented(tmp_path):
    text = files("cluster").joinpath("templates/files.toml").read_text()
    assert with_text(tmp_path, text).settings == with_text(tmp_path, "defaults.service_level_percent = 95").settings
    settings = with_text(tmp_path, re.sub(r"(?m)^# ", "", text)).settings
    assert [linked.weight for linked in settings.job("nightly").linked_jobs] == [3, 1]


def test_queued_settings_load_with_keys_that_their_kind_ignores(tmp_path):
    stored = """
        jobs.all = { kind = "journal", jobs = ["mine", "nightly"], cpus = 2, max_attempts = 1, node_labels.a = "b" }
        jobs.mine = { kind = "python", call = "m:f", tables = ["proposals"], continue_on_error = true, jobs = [] }
        jobs.nightly = { args = {}, subjobs = [] }"""
    family = for_run(tmp_path, stored, "all").settings.family("all")
    assert [job.kind for job in family.values()] == ["journal", "python", "calculate"]


def test_every_kind_but_the_journal_has_a_plan():
    assert set(JobKind) - PLANS.keys() == {JobKind.JOURNAL}
