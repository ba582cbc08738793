"""Runs the simulation at full size: `python -m tests.simulation --help`."""

import argparse
import gc
import json
import sys
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from random import Random

from tests.simulation import shortcuts
from tests.simulation.flows import FLOWS
from tests.simulation.lifecycles import SCRIPTS, run_lifecycle
from tests.simulation.search import SEARCHES, branches, explore, without_faults
from tests.simulation.tallies import Progress, tally_of

_SEEDS_PER_JOB = 200


def run_seeds(scripts, seeds):
    return tally_of((f"seed {seed}", run_lifecycle(seed, scripts)) for seed in seeds)


def run_branch(branch):
    search, flow, row, plan = branch
    runs = explore(flow, row, plan, *SEARCHES[search], without_faults(flow, row))
    return tally_of((f"{flow}, switches {row}, faults {plan}", result) for plan, result in runs)


def run_all(work, jobs, processes, progress):
    """In a shuffled order, so that a run which is cut short is a fair sample."""
    Random(0).shuffle(jobs)
    left = [job for job in jobs if not progress.has(job)]
    without_faults("paid wechat", 0)  # The processes inherit its keys and compiled statements.
    gc.freeze()
    gc.set_threshold(50_000)
    with ProcessPoolExecutor(processes, get_context("fork")) as pool:
        tallies = zip(left, pool.map(work, left), strict=True)
        for done, (job, tally) in enumerate(tallies, len(jobs) - len(left) + 1):
            progress.add(job, tally)
            for name, story in tally.failures:
                print(f"--- {name}\n{story}", flush=True)
            print(
                f"\r{done}/{len(jobs)} parts, {progress.total.runs} runs", end="", file=sys.stderr
            )
    print(file=sys.stderr)
    return progress.total


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("what", choices=("random", *SEARCHES, "story"))
    parser.add_argument("--seed", type=int, default=0, help="the first seed, or the one to tell")
    parser.add_argument("--count", type=int, default=100_000, help="random lifecycles")
    parser.add_argument("--processes", type=int, default=None)
    parser.add_argument(
        "--only",
        nargs="+",
        default=["*"],
        metavar="PATTERN",
        help="the flows or lifecycles to run, such as 'shar*'. A seed repeats under the same ones",
    )
    parser.add_argument("--every", type=int, default=1, help="run every Nth part of a search")
    parser.add_argument(
        "--resume",
        type=Path,
        metavar="FILE",
        help="keep the finished parts in this file, and go on from those that it has",
    )
    given = parser.parse_args()
    known = FLOWS if given.what in SEARCHES else SCRIPTS
    chosen = [name for name in known if any(fnmatch(name, pattern) for pattern in given.only)]
    if not chosen:
        parser.error(f"--only matches none of: {', '.join(known)}")
    if given.what == "story":
        print(run_lifecycle(given.seed, chosen, story=True).story)
        return 0
    try:
        progress = Progress(given.resume, (given.what, chosen))
    except ValueError as error:
        parser.error(str(error))
    shortcuts.take()
    if given.what == "random":
        seeds = range(given.seed, given.seed + given.count)
        jobs = [seeds[at : at + _SEEDS_PER_JOB] for at in range(0, len(seeds), _SEEDS_PER_JOB)]
        total = run_all(partial(run_seeds, chosen), jobs, given.processes, progress)
    else:
        parts = list(branches(given.what, chosen))[:: given.every]
        total = run_all(run_branch, parts, given.processes, progress)
    report = {
        "runs": total.runs,
        "violations": len(total.failures),
        "runs_per_cpu_second": round(total.runs / total.cpu_seconds, 1),
        "cases_left_for_a_person": dict(total.open_cases.most_common()),
        "reached": dict(sorted(total.reached.items())),
    }
    print(json.dumps(report, indent=2))
    return 1 if total.failures else 0


if __name__ == "__main__":
    sys.exit(main())
