"""The exhaustive search: every short sequence of faults in every flow."""

from functools import cache
from itertools import combinations, product
from random import Random
from zlib import crc32

from daozhang.sandbox import Switches
from tests.simulation.faults import OUTCOME_CLASSES, PROCESS_FAULTS, PlannedFaults
from tests.simulation.flows import FLOWS
from tests.simulation.lifecycles import SWITCH_VALUES
from tests.simulation.world import simulate


def pairs_in(row):
    return set(combinations(sorted(row.items(), key=lambda item: item[0]), 2))


ALL_PAIRS = {
    ((a, x), (b, y))
    for a, b in combinations(sorted(SWITCH_VALUES), 2)
    for x, y in product(SWITCH_VALUES[a], SWITCH_VALUES[b])
}


@cache
def pairwise_switches():
    """Settings of the switches among which every pair of values meets, the defaults first."""
    dice, rows = Random(0), [vars(Switches())]
    missing = ALL_PAIRS - pairs_in(rows[0])
    while missing:
        wanted = dict(min(missing, key=repr))
        candidates = (
            {name: dice.choice(values) for name, values in SWITCH_VALUES.items()} | wanted
            for _ in range(40)
        )
        rows.append(max(candidates, key=lambda row: len(pairs_in(row) & missing)))
        missing -= pairs_in(rows[-1])
    return [Switches(**row) for row in rows]


def run_plan(flow, plan, row, *, story=False):
    faults = PlannedFaults(plan)
    result = simulate(FLOWS[flow], 0, switches=pairwise_switches()[row], faults=faults, story=story)
    return result, faults.points


def next_faults(plan, points, allowed):
    """Each way to add one fault, at any later point of the run."""
    start = plan[-1][0] + 1 if plan else 0
    for index in range(start, len(points)):
        yield from ((*plan, (index, fault)) for fault in points[index] if allowed(fault))


def any_fault(fault):
    return True


def channel_fault(fault):
    return fault not in PROCESS_FAULTS


def outcome_class(fault):
    return fault in OUTCOME_CLASSES


def row_for(flow, plan):
    return crc32(repr((flow, plan[0])).encode()) % len(pairwise_switches())


def explore(flow, row, plan, depth, allowed):
    """Run `plan`, then each extension of it up to `depth` faults. Yields (plan, result)."""
    result, points = run_plan(flow, plan, row)
    yield plan, result
    if len(plan) < depth:
        for longer in next_faults(plan, points, allowed):
            yield from explore(flow, row, longer, depth, allowed)
