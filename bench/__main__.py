"""Runs the named groups of figures, or all of them, and fails if one misses its target."""

import argparse
import importlib
import os
import pkgutil
import sys
from pathlib import Path

from bench import figures


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    system = os.uname()
    cores = len(os.sched_getaffinity(0))
    return f"{cores} x {models[0] if models else system.machine}, Linux {system.release}"


def main() -> int:
    groups = {
        module.name: importlib.import_module(f"{figures.__name__}.{module.name}")
        for module in pkgutil.iter_modules(figures.__path__)
    }
    summaries = {name: str(group.__doc__).splitlines()[0] for name, group in groups.items()}
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(groups))
    parser.add_argument("--list", action="store_true", help="describe the groups and stop")
    options = parser.parse_args()
    if unknown := set(options.names) - set(groups):
        parser.error(f"no group {min(unknown)}; there are {', '.join(groups)}")
    if options.list:
        for name, summary in summaries.items():
            print(f"{name:14} {summary}")
        return 0

    print(machine())
    missed = 0
    for name in options.names or groups:
        print(f"\n{name}: {summaries[name]}", flush=True)
        for figure in groups[name].measure():
            print(f"  {figure}", flush=True)
            missed += figure.missed
    if missed:
        print(f"\nTargets missed: {missed}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
