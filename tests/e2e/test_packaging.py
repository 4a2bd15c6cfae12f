import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not shutil.which("uv"), reason="uv builds the wheel")
def test_the_wheel_has_the_files_that_are_not_imported(tmp_path):
    subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", tmp_path], cwd=ROOT, check=True)
    names = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    migrations = {str(file.relative_to(ROOT)) for file in ROOT.glob("replen_actors/state/migrations/**/*.py")}
    assert {"cluster/templates/files.toml", "cluster/templates/sql.toml", "serve/app.py", *migrations} <= names
    assert not any(name.startswith("tests/") for name in names)
