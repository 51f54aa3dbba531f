"""Run the benchmarks. Timings need an otherwise idle machine."""

import argparse
import importlib
import os
from pathlib import Path

import pandas as pd

from benchmarks import peers, report, scale
from benchmarks.process import ROOT

PARTS = ("peers", "scale", "classifier_cost")
PACKAGES = ["kdml", *peers.PEERS]


def store(path: Path, new: pd.DataFrame) -> None:
    """Write `new`, keeping the file's rows for whatever was not rerun."""
    if path.exists():
        old, key = pd.read_csv(path), new.columns[0]
        order = {name: place for place, name in enumerate(pd.concat([old, new])[key].unique())}
        runs = [key, "package"] if "package" in new else [key]
        rerun = pd.MultiIndex.from_frame(old[runs]).isin(pd.MultiIndex.from_frame(new[runs]))
        new = pd.concat([old[~rerun], new])
        new = new.sort_values(key, key=lambda names: names.map(order), kind="stable")
    new.to_csv(path, index=False, float_format="%.9g")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all), or just: report")
    add("--tables", nargs="+", choices=list(peers.CAPS), default=list(peers.CAPS))
    add("--packages", nargs="+", choices=PACKAGES, default=PACKAGES)
    add("--cases", nargs="+", choices=list(scale.CASES), default=list(scale.CASES))
    add("--threads", type=int, default=2, help="for every package (default: 2)")
    add("--patience", type=float, default=1.0, help="multiply the time caps by this")
    add("--scale", type=float, default=1.0, help="use this share of the rows, as a quick trial")
    add("--out", type=Path, help="default: results/bench, or build/bench/trial below full scale")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*PARTS, "report"}:
        parser.error(f"there is no part named {', '.join(sorted(unknown))}")
    if not (0 < options.scale <= 1 and options.threads > 0 and options.patience > 0):
        parser.error("--scale must be in (0, 1], and --threads and --patience positive")
    usual = ROOT / "results" / "bench"
    folder = options.out or (usual if options.scale == 1 else ROOT / "build" / "bench" / "trial")
    parts = options.parts or [part for part in PARTS if folder == usual or part != PARTS[-1]]
    if "classifier_cost" in parts and folder != usual:
        parser.error("classifier_cost takes neither --scale nor --out")
    folder.mkdir(parents=True, exist_ok=True)

    settings = options.scale, options.threads, options.patience
    for part in parts:
        files, threads = {}, options.threads
        if part == "peers":
            files = peers.measure(options.tables, options.packages, *settings)
        elif part == "scale":
            files = scale.measure(options.cases, *settings)
        elif part == "classifier_cost":
            importlib.import_module("benchmarks.classifier_cost").main()
            threads = 1
        if part != "report":
            files["machine"] = pd.DataFrame(
                [{"part": part} | report.machine(threads, options.scale)]
            )
        for name, frame in files.items():
            store(folder / f"{name}.csv", frame)
        report.render(folder)
    print(f"Wrote {os.path.relpath(folder / 'README.md')}")


if __name__ == "__main__":
    main()
