"""Pack a tiny data folder in today's format: `python -m radio_assets_tests.stored.make FILE`.

Add one when a format changes, and never replace one. Its key guards nothing.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import duckdb

from radio_assets_tests.tiny import save_tiny_model, save_tiny_study

# Manifests name their models and files, so the folder is made in a place that says nothing.
ROOT = Path("/tmp/radio")
STUDY = """
grid = { delta = [6], h = [1] }
prompts.limit = 32
probes.limit = 8
generation.max_new_tokens = 12
probing.max_new_tokens = 12
training = { rank = 2, alpha = 4, epochs = 2 }
"""
NEWER = "detection.read_tokens = 100\nsweeps.half.data.share = 0.5"
TABLES = ("detections", "lineage", "datasets", "adapters", "completions", "watermark_keys")


def radio(*arguments):
    command = [sys.executable, "-c", "from radio_assets.cli.main import main; main()"]
    environment = {**os.environ, "RADIO_DATA_DIR": str(ROOT / "data")}
    return subprocess.check_output([*command, *map(str, arguments)], env=environment)


def main(packed):
    ROOT.mkdir()
    first_release = b"audit" not in radio("--help")
    extra = STUDY + ("" if first_release else NEWER)
    radio("run", save_tiny_study(ROOT, save_tiny_model(ROOT / "model"), extra=extra))
    if not first_release:
        radio("audit", ROOT / "probes.txt", "--key", "tiny", "--name", "texts")
        radio("bundle", "tiny", ROOT / "bundle.zip")
    rows = {table: json.loads(radio("sql", f"FROM {table}", "--json")) for table in TABLES}
    (ROOT / "rows.json").write_text(json.dumps(rows))
    with duckdb.connect(ROOT / "data/radio.duckdb") as connection:
        connection.sql("CREATE TABLE mine AS SELECT 7 AS n")
    for name in ("dagster", "locks", "reports"):
        shutil.rmtree(ROOT / "data" / name)
    with tarfile.open(packed, "x:xz") as archive:
        archive.add(ROOT, ".")
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    main(sys.argv[1])
