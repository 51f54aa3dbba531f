"""Render a folder of measurements as its README.md."""

from pathlib import Path

import pandas as pd

from benchmarks import markdown, race_report, store
from benchmarks.parts import load_part, part_names
from benchmarks.process import USUAL_THREADS

_OPENING = """\
The picture shows LMNN's loss against time for kdml and three other packages, each with its
default settings and with tuned ones. The table sets `LMNN(penalty=0)`, which is equation 4, beside
whichever of the other six ends at the lowest loss.
[The method](../../docs/benchmarks.md) has its own page, and `make bench` writes this one."""

_CLOSING = f"""\
Each case runs in a process of its own, on {USUAL_THREADS} threads unless it says otherwise. Its
peak memory includes the interpreter and the data. Compare times only within a case. The CSV files
in this folder have every measurement, with the date of its run and one of these machines:"""


def _resources(lines: pd.DataFrame) -> str:
    """Return a sentence with each case's peak memory, and its threads if they are not the usual."""
    each = []
    for case in lines.drop_duplicates("case").itertuples():
        threads = "" if case.threads == USUAL_THREADS else f" (threads: {case.threads})"
        each.append(f"`{case.case}` {case.peak_gb:.2f}{threads}")
    return f"Peak GB: {', '.join(each)}."


def _tidy(lines: pd.DataFrame) -> pd.DataFrame:
    """Give a table's size in one column, and name each case on its first line alone."""
    shown = lines.copy()
    if {"rows", "columns"} <= set(shown):
        sizes = zip(shown["rows"], shown.pop("columns"), strict=True)
        shown["rows"] = [markdown.size(n_rows, n_columns) for n_rows, n_columns in sizes]
        shown = shown.rename(columns={"rows": "size"})
    if "case" not in shown:
        return shown
    if shown["case"].nunique() == 1:
        return shown.drop(columns="case")
    return shown.assign(case=shown["case"].mask(shown["case"].duplicated(), ""))


def _part_sections(name: str, lines: pd.DataFrame) -> list[str]:
    """Return a part's heading, its method, its tables and its memory."""
    part = load_part(name)
    measured = lines.drop(columns=["run", "machine", "threads", "peak_gb"])
    frames = part.tables(measured) if hasattr(part, "tables") else [measured]
    tables = [markdown.table(_tidy(frame)) for frame in frames]
    return [f"## {part.TITLE}", part.METHOD, *tables, _resources(lines)]


def render(folder: Path) -> None:
    """Write README.md and its picture from whichever result files `folder` holds."""
    opening = []
    details = []
    machines = set()
    for name in part_names():
        lines = store.read(folder / f"{name}.csv")
        if not lines.empty:
            details += _part_sections(name, lines)
            machines.update(lines["machine"])

    lines = store.read(folder / "race.csv")
    if not lines.empty:
        traces = store.read(folder / "race_traces.csv")
        compared = race_report.compare(lines)
        race_report.plot(compared, traces).savefig(folder / "objective.png", dpi=90)
        picture = "![LMNN's loss against time, for each package and table](objective.png)"
        opening = [picture, race_report.summary(compared), _OPENING]
        details = race_report.sections(compared) + details
        machines.update(lines["machine"])

    listed = "\n".join(f"- {machine}" for machine in sorted(machines))
    page = ["# Benchmark results", *opening, *details, "## Runs and machines", _CLOSING, listed]
    (folder / "README.md").write_text("\n\n".join(page) + "\n", encoding="utf-8")
