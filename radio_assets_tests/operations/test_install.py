import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from radio_assets_tests.tiny import save_tiny_study

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.slow
def test_a_study_runs_from_the_installed_wheel(tmp_path, tiny_model):
    def call(*command):
        environment = {
            k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "RADIO_DATA_DIR")
        }
        done = subprocess.run(command, cwd=empty, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    (empty := tmp_path / "empty").mkdir()
    source, environment = tmp_path / "source", tmp_path / "environment"
    leave = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "data")
    shutil.copytree(CHECKOUT, source, ignore=leave)
    call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, source)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as packed:
        shipped = {name.replace("radio_assets/sql/", "sql/") for name in packed.namelist()}
    files = [path for name in ("radio_assets", "sql") for path in (source / name).rglob("*.*")]
    assert {str(path.relative_to(source)) for path in files} <= shipped
    shutil.rmtree(source)

    # It borrows this environment's libraries, but not its link to the checkout.
    call(sys.executable, "-m", "venv", environment)
    call(environment / "bin/pip", "install", "--no-deps", wheel)
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    found = call(environment / "bin/python", "-c", "import radio_assets as r; print(r.__file__)")
    assert found.startswith(str(packages))

    save_tiny_study(empty, tiny_model, extra="grid = { delta = [6], h = [1] }")
    assert "detected" in call(environment / "bin/radio", "run", "tiny.toml")
    (lineage,) = json.loads(call(environment / "bin/radio", "sql", "lineage", "--json"))
    assert "+" not in lineage["code_version"] and (empty / "data/reports/tiny.html").exists()
