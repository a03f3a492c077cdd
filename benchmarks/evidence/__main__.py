"""Compare the tests on students of newly drawn keys, and count their false alarms."""

import argparse
import os
from pathlib import Path

from benchmarks.evidence import audits, choices, false_alarms, innocents, power
from benchmarks.evidence.students import Lab
from radio_assets.store.folder import DataFolder

PARTS = {
    "power": power.compare,
    "choices": choices.compare,
    "random-keys": false_alarms.count_alarms,
    "marked-text": innocents.read_marked_text,
    "copies": innocents.copy_marked_prompts,
    "references": audits.compare_references,
    "other-students": audits.audit_other_students,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.evidence", description=__doc__)
    add = parser.add_argument
    add("work", type=Path, help="a data folder for the keys and students; finished work is reused")
    add("parts", nargs="*", help=f"some of {', '.join(PARTS)}; all by default")
    add("--data", type=Path, default=os.environ.get("RADIO_TEST_DATA"), help="reference data")
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error("name the reference data with --data or RADIO_TEST_DATA")
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is named {', '.join(sorted(unknown))}")
    lab = Lab(DataFolder(arguments.work.resolve()), arguments.data.resolve())
    for name in arguments.parts or PARTS:
        print(f"\n## {name}\n", flush=True)
        PARTS[name](lab)


if __name__ == "__main__":
    main()
