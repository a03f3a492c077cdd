"""Time Radio and its peers on the same models, prompts, precision and threads."""

import argparse
import importlib
import os
import pkgutil
from pathlib import Path
from typing import get_args

import psutil

from benchmarks.harness import HEADER, Measure, Options, Skipped, skipped_row, table_rows
from radio_assets.models.settings import Precision


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="the benchmarks to run; all of them by default")
    add("--only", default="", help="keep the cases whose work or setting has this text")
    add("--data", type=Path, default=os.environ.get("RADIO_TEST_DATA"), help="reference data")
    add("--threads", type=int, default=psutil.cpu_count(logical=False))
    add("--precision", choices=get_args(Precision), default="auto")
    add("--scale", type=float, default=1.0, help="multiplies the number of prompts")
    add("--peer-batch", type=int, help="another batch size for the inference peers")
    add("--llama-bench", type=Path, help="llama.cpp's llama-batched-bench program")
    add("--gguf", type=Path, help="a bf16 GGUF file of SmolLM2-135M-Instruct")
    settings = vars(parser.parse_args())
    names, only = settings.pop("names"), settings.pop("only")
    options = Options(**settings)

    found = [each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)])]
    wanted = [name for name in found if name != "__main__" and (name in names or not names)]
    modules = {name: importlib.import_module(f"benchmarks.{name}") for name in wanted}
    benchmarks = {name: each.cases for name, each in modules.items() if hasattr(each, "cases")}
    if unknown := set(names) - set(benchmarks):
        parser.error(f"no benchmark is named {', '.join(sorted(unknown))}")

    peers: dict[str, Measure | Skipped] = {}
    print(HEADER, flush=True)
    for name in names or benchmarks:
        try:
            for case in benchmarks[name](options):
                if only in f"{case.work} {case.setting}":
                    for row in table_rows(case, options, peers):
                        print(row, flush=True)
        except Skipped as reason:
            print(skipped_row(name, "", reason), flush=True)


if __name__ == "__main__":
    main()
