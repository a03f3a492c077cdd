"""`radio run` at ten times the prompts, probes and cells: `python -m benchmarks.scaling STUDY`.

The study's files need ten times the usual rows. A tiny model shows the platform's own costs best.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

from benchmarks.commands import RADIO, measure


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("--rows", type=int, default=400, help="the usual prompts and probes")
    parser.add_argument("--cells", type=int, default=16, help="the usual cells")
    options = parser.parse_args()

    rows, few = options.rows, 32
    sizes = [(rows, rows, 1), (10 * rows, rows, 1), (rows, 10 * rows, 1)]
    sizes += [(few, few, options.cells), (few, few, 10 * options.cells)]
    print("| Prompts | Probes | Cells | Seconds | GB | Again, seconds |\n" + "|--:" * 6 + "|")
    for prompts, probes, cells in sizes:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["RADIO_DATA_DIR"] = f"{folder}/data"
            path = Path(folder, "scaled.toml")
            path.write_text(
                f"extends = {json.dumps(str(options.study.resolve()))}\n"
                f"prompts.limit = {prompts}\nprobes.limit = {probes}\n"
                f"grid = {{ delta = {[4 + at / 64 for at in range(cells)]}, h = [1] }}"
            )
            (_, seconds, peak), (_, again, _) = (measure([RADIO, "run", str(path)]) for _ in "12")
        print(f"| {prompts:,} | {probes:,} | {cells} | {seconds:.0f} | {peak:.1f} | {again:.1f} |")


if __name__ == "__main__":
    main()
