"""Benchmark every feature through Python, the command line and a cluster. Needs Linux.

    pip install -e '.[benchmarks]'
    python recipes/benchmarks/run.py FOLDER [AREA ...] [--only TEXT] [--no-cluster]

Inputs are simulated in FOLDER, and kept for the next run. It prints Markdown tables.
"""

import argparse
import shutil
from collections.abc import Iterable
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import harness
from dask.base import tokenize

AREAS = (
    "cubes",
    "recordings",
    "tables",
    "lightning",
    "lightning_workers",
    "archives",
    "visibility",
    "gridding",
    "clouds",
    "particles",
)

COLUMNS = (
    "Job",
    "Input",
    "Peer",
    "Peer, s",
    "xsky, s",
    "Ratio",
    "First call, s",
    "First-call ratio",
    "Command, s",
    "MB",
    "Limit",
    "Share of the limit",
)


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*names: str) -> None:
    print()
    show(*names)
    print("|---" * len(names) + "|")


def brief(value: float) -> str:
    return f"{value:.0f}" if value >= 10 else f"{value:.2g}"


def remove_outputs(job: harness.Job) -> None:
    """Remove what a command wrote before, with its journal, so that it does all of its work."""
    named = [Path(str(path)) for option, path in pairwise(job.command) if option == "-o"]
    for output in *named, *job.output:
        for path in output.parent.glob(f"{output.name}*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def on_one_core(jobs: Iterable[harness.Job]) -> None:
    heading(*COLUMNS)
    for job in jobs:
        ours = harness.fresh(job.python, job.setup)
        row = {"Job": job.feature, "Input": job.given, "MB": round(ours.megabytes)}
        row |= {"xsky, s": brief(ours.again), "First call, s": brief(ours.first)}
        if job.command:
            if not job.is_rerun:
                remove_outputs(job)
            row["Command, s"] = brief(harness.run_command(*job.command))
        if job.peer:
            other = harness.fresh(job.peer[1], job.setup)
            row["Peer"] = job.peer[0]
            row["Peer, s"] = brief(other.again)
            row["Ratio"] = brief(other.again / ours.again)
            row["First-call ratio"] = brief(other.first / ours.first)
        if job.limit:
            other = harness.fresh(job.limit[1], job.setup)
            row["Limit"] = job.limit[0]
            row["Share of the limit"] = f"{other.again / ours.again:.0%}"
        show(*(row.get(column, "") for column in COLUMNS))


def on_a_cluster(jobs: list[harness.Job]) -> None:
    """Time each job's second run, so that the workers' imports do not count."""
    seconds, tokens = [[] for _ in jobs], [set() for _ in jobs]
    for workers in 1, 2:
        with harness.cluster(workers):
            for job, spent, seen in zip(jobs, seconds, tokens, strict=True):
                work = harness.prepared(job.python, job.setup)
                seen.add(tokenize(work()))
                spent.append(harness.best(work, budget=3))
    heading("Job", "Input", "One worker, s", "Two workers, s", "Gain", "Identical")
    for job, (one, two), seen in zip(jobs, seconds, tokens, strict=True):
        same = "yes" if len(seen) == 1 else "NO"
        show(job.feature, job.given, brief(one), brief(two), f"{one / two:.2f}", same)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("areas", nargs="*", default=AREAS, help=", ".join(AREAS))
    parser.add_argument("--only", default="", help="jobs whose row holds this text; or 'figures'")
    parser.add_argument("--no-cluster", action="store_true")
    options = parser.parse_args()
    for area in options.areas:
        module = import_module(area)
        folder = options.folder.absolute() / area
        folder.mkdir(parents=True, exist_ok=True)
        print(f"\n## {area.replace('_', ' ').capitalize()}")
        jobs = [job for job in module.jobs(folder) if options.only in f"{job.feature} {job.given}"]
        if jobs:
            on_one_core(jobs)
        cluster_jobs = [job for job in jobs if job.cluster]
        if cluster_jobs and not options.no_cluster:
            on_a_cluster(cluster_jobs)
        if hasattr(module, "figures") and options.only in ("", "figures"):
            heading("Measure", "Value")
            for figure in module.figures(folder):
                show(*figure)


if __name__ == "__main__":
    main()
