"""The race on the page: its picture, its summary, and a table of every fit."""

import math

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks import markdown
from benchmarks.fit import EQUATION_4
from benchmarks.race import CAP_SECONDS, PEERS
from experiments.drawing import COLOURS, MARKERS

_PACKAGES = ["kdml", *PEERS]
_PANELS_ACROSS = 3
_NAMES = {"breast_cancer": "breast cancer", "mnist_10k": "part of MNIST"}

_DEFAULTS = """\
A low loss need not mean a low error. This is the held-out 3-NN error of each package with no
arguments, on the same split. `LMNN()` chooses its own units, penalty and shrinkage, and the last
column gives its time over that of `LMNN(penalty=0)`. A blank means no answer in time."""

METHOD = """\
Each entry is the final loss as a multiple of that of `LMNN(penalty=0)`, with the held-out
error in brackets. A star marks a fit that was stopped at its time cap, and would have gone lower
with more time. `race.csv` has each fit's time, memory and BLAS kernel."""


def compare(lines: pd.DataFrame) -> pd.DataFrame:
    """Add to each line how kdml's fit of equation 4 did on the same table in the same run.

    The new columns are ``own_seconds`` and ``own_objective``.
    """
    own = lines[lines["settings"] == EQUATION_4].set_index(["table", "run"])
    return lines.join(own[["seconds", "objective"]].add_prefix("own_"), ["table", "run"])


def _tables(lines: pd.DataFrame) -> list[str]:
    return [table for table in CAP_SECONDS if table in set(lines["table"])]


def _best_peer(compared: pd.DataFrame, table: str) -> pd.Series:
    """Return the line of the peer that ends at the lowest loss."""
    peers = compared[(compared["table"] == table) & compared["package"].isin(PEERS)]
    return peers.sort_values("objective").iloc[0]


def summary(compared: pd.DataFrame) -> str:
    """Return one table: kdml's fit of equation 4 beside the peer that ends at the lowest loss."""
    lines = []
    for table in _tables(compared):
        best = _best_peer(compared, table)
        seconds = markdown.cell_text("seconds", best["seconds"])
        ratio = math.floor(best["seconds"] / best["own_seconds"])
        lines.append(
            {
                "table": _NAMES.get(table, table),
                "size": markdown.size(best["rows"], best["columns"]),
                "kdml's seconds": best["own_seconds"],
                "best peer": f"{best['package']}, {best['settings']}",
                "its seconds": seconds if best["status"] == "ok" else f"stopped at {seconds}",
                "times as long": ratio if best["status"] == "ok" else f"over {ratio}",
                "its loss against kdml's": f"{best['objective'] / best['own_objective'] - 1:+.1%}",
            }
        )
    return markdown.table(pd.DataFrame(lines))


def defaults(compared: pd.DataFrame) -> str:
    """Return one table: the held-out error of each package at its defaults, and our time."""
    lines = []
    for table in _tables(compared):
        fits = compared[
            (compared["table"] == table) & compared["settings"].isin(["none", "default"])
        ]
        fits = fits.drop_duplicates("package", keep="last").set_index("package")
        errors = {name: f"{error:.1f}%" for name, error in fits["error"].dropna().items()}
        own = fits.loc["kdml"]
        times = {
            "kdml's seconds": own["seconds"],
            "times penalty=0": own["seconds"] / own["own_seconds"],
        }
        lines.append({"table": _NAMES.get(table, table)} | errors | times)
    return markdown.table(pd.DataFrame(lines))


def plot(compared: pd.DataFrame, traces: pd.DataFrame) -> Figure:
    """Draw loss against time. A table's panel shows the one run that holds its best peer."""
    tables = _tables(compared)
    n_down = math.ceil(len(tables) / _PANELS_ACROSS)
    figure = Figure(figsize=(12, 3.4 * n_down + 0.7), layout="constrained")
    status = compared.set_index(["table", "run", "package", "settings"])["status"]
    legend: dict[str, Line2D] = {}
    for number, table in enumerate(tables, 1):
        ax = figure.add_subplot(n_down, _PANELS_ACROSS, number, xscale="log", yscale="log")
        ax.set(title=_NAMES.get(table, table), xlabel="seconds", ylabel="LMNN loss")
        run = _best_peer(compared, table)["run"]
        curves = traces[(traces["table"] == table) & (traces["run"] == run)]
        curves = curves.query("package != 'kdml' or settings != 'default'")
        for (package, settings), curve in curves.groupby(["package", "settings"], sort=False):
            style = _PACKAGES.index(package)
            tuned = settings == "tuned"
            finished = status[table, run, package, settings] == "ok"
            drawn = ax.plot(
                curve["seconds"],
                curve["objective"],
                color=COLOURS[style],
                linestyle="--" if tuned else "-",
                marker=MARKERS[style + len(_PACKAGES) * tuned],
                markersize=8,
                markevery=[-1],
                fillstyle="full" if finished else "none",
            )
            legend.setdefault(f"{package}, {settings}", drawn[0])
    title = "A marker ends each fit; a hollow one was stopped at its time cap."
    handles = list(legend.values())
    figure.legend(handles, list(legend), loc="outside lower center", ncols=4, title=title)
    return figure


def _entry(fit: pd.Series) -> str:
    """Return how one fit ended, in a few characters."""
    if pd.isna(fit["objective"]):
        return "no iterate in time" if fit["status"] == "time cap" else fit["status"]
    ratio = fit["objective"] / fit["own_objective"]
    digits = 2 if ratio < 10 else 0
    star = "" if fit["status"] == "ok" else "\\*"
    return f"{ratio:,.{digits}f}{star} ({fit['error']:.1f}%)"


def sections(compared: pd.DataFrame) -> list[str]:
    """Return the heading, paragraphs and table that give the latest fit of every entrant."""
    entries: dict[str, dict[str, str]] = {}
    for table in _tables(compared):
        fits = compared[compared["table"] == table]
        for _, fit in fits.query("package != 'kdml' or settings != 'default'").iterrows():
            entrant = f"{fit['package']}, {fit['settings']}".removesuffix(", none")
            entries.setdefault(entrant, {})[_NAMES.get(table, table)] = _entry(fit)
    every_fit = pd.DataFrame.from_dict(entries, orient="index").reset_index(names="fit")
    disagreement = (compared["claimed"] / compared["objective"] - 1).abs().max()
    agreement = (
        "kdml's own `objective_` differs from the evaluator's by a relative "
        f"{max(disagreement, 1e-8):.0e} at most."
    )
    at_defaults = ["## Every package at its defaults", _DEFAULTS, defaults(compared)]
    return [*at_defaults, "## Every fit of the race", METHOD, markdown.table(every_fit), agreement]
