"""Judge the measurements against the project's targets for speed and memory."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.peers import CAPS, PEERS

Verdict = tuple[str, str, str]  # the target, what was measured, and met, missed or not shown
RACED = list(CAPS)[2:]  # The speed targets start at breast cancer.
FASTER, SOONER = 5, 30


def _verdict(met: bool, floor: bool = False) -> str:
    """A ratio against a capped peer is only a floor, so falling short of it proves nothing."""
    return "met" if met else "not shown" if floor else "missed"


def ratios(runs: pd.DataFrame, traces: pd.DataFrame) -> pd.DataFrame:
    """Compare each peer's run with our default fit of the same table.

    `faster` is its time over ours. `sooner` is its time over the time at which our default
    fit (or else our tight one) first reached its objective: 0 if neither did.
    """
    rows = []
    raced = runs.table.isin(runs.table[runs.package == "kdml"])
    for _, run in runs[raced & runs.package.isin(PEERS)].iterrows():
        own = runs[(runs.table == run.table) & (runs.package == "kdml")].set_index("settings")
        trace = traces[(traces.table == run.table) & (traces.package == "kdml")]
        passing = trace[trace.objective <= run.objective].groupby("settings").seconds.min()
        sooner = run.seconds / passing.get("default", passing.get("tight", np.inf))
        finished = own.status["default"] == "ok"
        rows.append(
            run[["table", "package", "settings", "status"]].to_dict()
            | {"faster": run.seconds / own.seconds["default"] if finished else 0.0}
            | {"sooner": sooner if np.isfinite(run.objective) else np.nan}
        )
    return pd.DataFrame(
        rows, columns=["table", "package", "settings", "status", "faster", "sooner"]
    )


def of_peers(runs: pd.DataFrame, compared: pd.DataFrame) -> Iterator[Verdict]:
    """Yield the verdicts on the race, a table at a time."""
    for table, group in runs.groupby("table", sort=False):
        best = group[group.package.isin(PEERS)].objective.min()
        for _, own in group[group.package == "kdml"].iterrows():
            yield (
                f"{table}: lowest objective ({own.settings} tolerance)",
                f"{own.objective:,.1f} against {best:,.1f}",
                _verdict(own.objective <= best, floor=np.isnan(best)),
            )
        if table not in RACED:
            continue
        for column, goal, words in (
            ("faster", FASTER, "times faster than the fastest peer"),
            ("sooner", SOONER, "times sooner at each peer's final objective"),
        ):
            known = compared[compared.table == table].dropna(subset=column).sort_values(column)
            if len(known):
                worst = known.iloc[0]
                short = known[known[column] < goal]
                yield (
                    f"{table}: {goal} {words}",
                    f"{'at least ' * (worst.status == 'time cap')}{worst[column]:.1f} "
                    f"({worst.package}, {worst.settings})",
                    _verdict(short.empty, floor=(short.status == "time cap").all()),
                )


def of_scale(steps: pd.DataFrame) -> Iterator[Verdict]:
    """Yield the verdicts on the large cases that were run."""
    unfinished = steps[steps.status != "ok"]
    for _, step in unfinished.iterrows():
        yield f"{step.case}: finishes", step.status, "missed"
    cases = dict(list(steps[~steps.case.isin(unfinished.case)].groupby("case")))

    def at_most(target: str, value: float, limit: float, unit: str = "") -> Verdict:
        return f"{target}: at most {limit:g}{unit}", f"{value:.3g}{unit}", _verdict(value <= limit)

    if "mnist" in cases:
        whole, half, fit = (row for _, row in cases["mnist"].iterrows())
        yield at_most("MNIST, gap", 100 * fit.gap, 1, "%")
        yield at_most("MNIST, time in passes of n x n products", fit.seconds / whole.seconds, 8)
        yield at_most("MNIST, time in passes of half as many", fit.seconds / half.seconds, 8)
        yield at_most("MNIST, memory", fit.peak_gb, 2, " GB")
        if "mnist_one_thread" in cases:
            one = cases["mnist_one_thread"].iloc[0]
            gain = one.seconds / fit.seconds
            target = f"MNIST, {fit.threads} threads against one: at least 1.6 times faster"
            yield target, f"{gain:.2f}", _verdict(gain >= 1.6)
            a, b = (np.array(run.probe.split(), dtype=float) for run in (one, fit))
            change = np.abs(a / b - 1).max()
            yield at_most("MNIST, relative change in distances with threads", change, 1e-6)
    if "duplicates" in cases:
        distinct, copies = (row for _, row in cases["duplicates"].iterrows())
        yield at_most("Copies of rows, added time", copies.seconds - distinct.seconds, 0.1, " s")
        yield at_most(
            "Copies of rows, weight on noise", 100 - 100 * copies.informative_share, 1, "%"
        )
    if "random_labels" in cases:
        yield at_most("Random labels, memory", cases["random_labels"].peak_gb.max(), 1, " GB")
    if "wide" in cases:
        yield at_most("120 columns, time", cases["wide"].seconds.max(), 10, " s")
    if "classifier" in cases:
        steps = cases["classifier"].set_index("step")
        yield at_most("Classifier, random labels, memory", steps.peak_gb.max(), 1, " GB")
        yield at_most("Classifier, 120 columns, time", steps.seconds["wide"], 10, " s")
    if "densities" in cases:
        for step, group in cases["densities"].groupby("step"):
            growth = group.seconds.to_numpy()[1:] / group.seconds.to_numpy()[:-1]
            yield at_most(f"Densities ({step}), cost of ten times the rows", growth.max(), 12)
    for table in ("adult", "letter"):
        if table in cases:
            yield at_most(f"Algorithm 1 on {table}, time", cases[table].seconds.max(), 60, " s")
            yield at_most(f"Algorithm 1 on {table}, memory", cases[table].peak_gb.max(), 2, " GB")
            left_out = (cases[table].rows - cases[table].metric_rows).max()
            yield at_most(f"Algorithm 1 on {table}, rows left out of the metric", left_out, 0)
    for case in sorted({"half_million", "half_million_classifier"} & set(cases)):
        fit, *_, queries = (row for _, row in cases[case].iterrows())
        yield (
            f"{case}: 500,000 rows are fitted on a sample, and all indexed",
            f"{fit.metric_rows:,.0f} sampled, {queries.rows:,.0f} indexed, "
            f"{cases[case].seconds.sum():.0f} s",
            _verdict(queries.rows >= 500_000),
        )
    if "stopping" in cases:
        slowest = cases["stopping"].groupby("step").seconds.max()
        yield at_most("Ctrl-C, time to stop", slowest["Ctrl-C"], 1, " s")
        yield at_most("Too many rows, time to refuse", slowest["refusal"], 2, " s")
