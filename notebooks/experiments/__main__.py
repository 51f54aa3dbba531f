"""Run experiments: ``python -m experiments table2 circles``."""

import argparse
import os
import pkgutil
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

import joblib

import experiments
from experiments.grid import SELECTION, Selection

_WORKER_WAIT_SECONDS = 60


def make_parser() -> argparse.ArgumentParser:
    names = [module.name for module in pkgutil.iter_modules(experiments.__path__)]
    parser = argparse.ArgumentParser(
        prog="python -m experiments",
        description="Run experiments, and write their folds to results/. "
        "Set KDML_DASK to a Dask scheduler's address to run them there.",
    )
    parser.add_argument("names", nargs="+", choices=names, metavar="NAME", help="an experiment")
    parser.add_argument("--jobs", type=int, default=-1, help="worker processes (default: all)")
    part = parser.add_argument_group(
        "part of a grid",
        "These keep the other folds in results/. Folds that it lacks are always computed.",
    )
    part.add_argument("--methods", nargs="+", help="compute these methods again")
    part.add_argument("--tables", nargs="+", help="compute these tables again")
    part.add_argument("--missing", action="store_true", help="compute nothing again")
    return parser


@contextmanager
def workers(n_jobs: int, scheduler: str | None) -> Iterator[None]:
    """Send joblib's work to a Dask scheduler if there is one, and to local processes if not."""
    if not scheduler:
        with joblib.parallel_config(n_jobs=n_jobs):
            yield
        return
    from distributed import Client

    with Client(scheduler) as client:
        # Given a cluster with a single thread, joblib would quietly do the work here instead.
        if sum(client.nthreads().values()) < 2:
            client.wait_for_workers(2, timeout=_WORKER_WAIT_SECONDS)
        with joblib.parallel_config(backend="dask"):
            yield


def run_in_turn(modules: dict[str, ModuleType]) -> None:
    """Run some experiments, and say how far they have come. Each grid shows a bar of its own."""
    started = time.perf_counter()
    for number, (name, module) in enumerate(modules.items(), start=1):
        minutes = (time.perf_counter() - started) / 60
        print(f"Experiment {number} of {len(modules)}: {name}, after {minutes:.1f} min", flush=True)
        module.main()


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    modules = [import_module(f"experiments.{name}") for name in options.names]
    for name, module in zip(options.names, modules, strict=True):
        if not hasattr(module, "main"):
            parser.error(f"{name} is a helper of the experiments, and has no grid to run")
    if options.methods or options.tables:
        SELECTION.set(Selection(options.methods, options.tables))
    elif options.missing:
        SELECTION.set(Selection(methods=[]))
    try:
        with workers(options.jobs, os.environ.get("KDML_DASK")):
            run_in_turn(dict(zip(options.names, modules, strict=True)))
    except KeyboardInterrupt:
        sys.stderr.write("\nStopped. Finished folds are kept: run this again to resume.\n")
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
