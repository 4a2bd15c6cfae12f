"""What the README and the docs show must work."""

import re
import shlex
import subprocess
import tomllib
from datetime import date
from pathlib import Path

import pytest

from cluster.cli import build_parser
from cluster.demo import write_demo
from replen_actors.settings.folder import Settings
from tests.support.folders import with_text
from tests.support.processes import REPLEN

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def merged(one, other):
    return one | {k: merged(one[k], v) if isinstance(one.get(k), dict) else v for k, v in other.items()}


@each_page
def test_the_settings_on_a_page_are_valid(page, tmp_path, monkeypatch):
    import tomli_w

    written = {}
    for block in blocks(page, "toml"):  # a later one may name what an earlier one defines
        for name in re.findall(r"\$\{(\w+)\}", block):
            monkeypatch.setenv(name, "postgresql://db/erp" if "DATABASE" in name else "json://127.0.0.1")
        written = merged(written, tomllib.loads(block))
        assert with_text(tmp_path, tomli_w.dumps(written)).settings.jobs


def keys_of(model, seen):
    for name, field in model.model_fields.items():
        yield field.alias or name
        for inner in re.findall(r"replen_actors\.settings\.(\w+)\.(\w+)", str(field.annotation)):
            if inner not in seen and not seen.add(inner):
                module = __import__(f"replen_actors.settings.{inner[0]}", fromlist=[inner[1]])
                yield from keys_of(getattr(module, inner[1]), seen)


def test_every_setting_is_in_the_manual():
    words = set(re.findall(r"\w+", " ".join(page.read_text() for page in PAGES)))
    keys = set(keys_of(Settings, set()))
    assert "gap_hours" in keys and not keys - words


@each_page
def test_the_commands_on_a_page_exist_with_their_options(page, capsys):
    for command in re.findall(r"(?:^|`|uv run |-- )replen ([a-z][^`\n#|&]*)", page.read_text(), re.MULTILINE):
        words = shlex.split(command.replace("[", "").replace("]", "").split("'")[0])
        with pytest.raises(SystemExit) as stop:
            build_parser().parse_args([*words[: 1 + (words[0] in ("queue", "users"))], "--help"])
        known = capsys.readouterr().out
        assert stop.value.code == 0 and all(word in known for word in words if word.startswith("--")), command


@each_page
def test_the_links_on_a_page_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], anchor


def test_the_examples_run(served, monkeypatch):
    """Each line of a shell example that is a `replen` command on this folder, and the Python example."""
    write_demo(served.path, date.today())
    run_id = served.json("run", "--allow-shrink")["run_id"]
    served.replen("export", "item_quantities", "--to", served.path / "Replen. Item Quantities.xlsx")
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [line for line in lines if re.match(r"replen (?!init|demo|down|run \w)", line)]
    assert len(commands) > 8
    for line in commands:
        words = [run_id if word == "RUN" else word for word in shlex.split(line, comments=True)[1:]]
        done = subprocess.run([REPLEN, *words], env=served.env, cwd=served.path, capture_output=True, text=True)
        assert done.returncode == 0, f"{line}: {done.stderr}"

    import pandas as pd

    monkeypatch.chdir(served.path.parent)
    entry = {"item_no": "A", "location_code": "S", "posting_date": "2026-09-01", "entry_type": "Sale", "quantity": -1}
    names = {"frame": pd.DataFrame([entry])}
    exec(blocks(ROOT / "docs/input.md", "python")[0], names)
    assert list(names["result"].item_quantities["inventory"]) == [-1]
