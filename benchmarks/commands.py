"""Whole commands, as a user waits for them: `python -m benchmarks.commands FINISHED_STUDY`."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.detection import write_shuffled

RADIO = str(Path(sys.executable).with_name("radio"))
_LOAD = (
    "from radio_assets.definitions import defs; defs().get_repository_def().load_all_definitions()"
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.commands", description=__doc__)
    parser.add_argument("study", help="a study that has run, with a key of its own name")
    parser.add_argument("--data", type=Path, default=os.environ.get("RADIO_TEST_DATA"))
    parser.add_argument("--copies", type=int, nargs="*", default=[8, 80], help="for radio detect")
    options = parser.parse_args()

    print("| Command | Seconds | GB |\n|---|--:|--:|")
    for label, command in {
        "`radio --help`": [RADIO, "--help"],
        "`radio sql grid`": [RADIO, "sql", "grid"],
        "Loading the definitions": [sys.executable, "-c", _LOAD],
        "`radio run`, already finished": [RADIO, "run", options.study],
    }.items():
        seconds = statistics.median(measure(command)[1] for _ in range(3))
        print(f"| {label} | {seconds:.2f} | |", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        for copies in options.copies if options.data else ():
            source = options.data / "oasst1_en_texts.jsonl"
            path = write_shuffled(source, Path(folder, "texts.jsonl"), copies)
            arguments = [str(path), "--key", options.study, "--h", "4", "--json"]
            output, took, peak = measure([RADIO, "detect", *arguments])
            found = json.loads(output)
            size = f"{found['tokens'] / 1e6:.0f}M tokens, {found['scored'] / 1e6:.0f}M pairs"
            print(f"| `radio detect`, {size} | {took:.1f} | {peak:.1f} |", flush=True)


def measure(command: list[str]) -> tuple[bytes, float, float]:
    """Its output, its seconds, and its peak memory in GB."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert process.stdout is not None
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed.")
    unit = 1 if sys.platform == "darwin" else 1024
    return output, time.perf_counter() - start, usage.ru_maxrss * unit / 1e9


if __name__ == "__main__":
    main()
