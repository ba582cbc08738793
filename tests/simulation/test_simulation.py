"""The slice of the simulation that runs with every change."""

from random import Random

import pytest

from tests.simulation.flows import FLOWS
from tests.simulation.lifecycles import run_lifecycle
from tests.simulation.search import (
    ALL_PAIRS,
    SEARCHES,
    next_faults,
    pairs_in,
    pairwise_switches,
    run_plan,
)

SEEDS_PER_TEST = 50
SINGLE_FAULTS_PER_FLOW = 16


@pytest.mark.parametrize("flow", FLOWS)
def test_no_single_fault_breaks_a_promise(flow):
    dice = Random(flow)
    row = dice.randrange(len(pairwise_switches()))
    plans = list(next_faults((), run_plan(flow, (), row)[1], SEARCHES["single"][1]))

    for plan in [(), *dice.sample(plans, SINGLE_FAULTS_PER_FLOW)]:
        result, _ = run_plan(flow, plan, row)
        assert not result.violations, f"switches {row}, faults {plan}\n{result.story}"


@pytest.mark.parametrize("first", range(0, 150, SEEDS_PER_TEST))
def test_random_lifecycles_keep_the_promises(first):
    for seed in range(first, first + SEEDS_PER_TEST):
        result = run_lifecycle(seed)
        assert not result.violations, f"seed {seed}\n{result.story}"


def test_a_run_repeats_exactly_from_its_seed():
    stories = [run_lifecycle(seed, story=True).story for seed in range(15)]

    assert [run_lifecycle(seed, story=True).story for seed in range(15)] == stories
    assert len(set(stories)) == 15


def test_every_pair_of_switch_settings_meets_in_some_row():
    assert set().union(*(pairs_in(vars(row)) for row in pairwise_switches())) == ALL_PAIRS
