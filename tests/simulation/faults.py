"""Who decides which request, callback and transaction meets a fault."""

from functools import cache

from daozhang.sandbox import FAULTS_BY_OPERATION, Fault
from tests.simulation.tapes import Tape

# What can happen to a process around a transaction, and to the run that it works for.
PROCESS_FAULTS = (
    "crash_before_commit",
    "crash_after_commit",
    "stall_before_commit",
    "stall_after_commit",
    "terminate",
    "overlap",
)

# One fault for each thing that a caller can be left believing.
OUTCOME_CLASSES = (
    "refuse_connection",  # Not sent.
    "drop_before_commit",  # Unknown, and not done.
    "busy_after_commit",  # Unknown, and done.
    "commit_late",  # Unknown, and done later.
    "rate_limit",  # Refused for now.
    "stale_query",  # An old truth.
    "drop",  # A callback lost.
)


@cache
def channel_faults(operation):
    return [name for name in FAULTS_BY_OPERATION[operation] if name != "error"]


class NoFaults:
    tape = None

    def choose(self, world, point, options):
        return None

    def wind_down(self, world):
        """The script has ended, so the faults are to stop."""

    def at_request(self, world, request):
        name = self.choose(world, request.operation, channel_faults(request.operation))
        if name in ("commit_late", "delay"):
            return Fault(name, delay=world.random.choice((2, 20, 60, 290)))
        return name

    def at_transaction(self, world, activity):
        # The intent and the result of one call are different transactions, and different points.
        point = (activity[1], next(activity[2])) if activity else "outside"
        fault = self.choose(world, point, PROCESS_FAULTS if activity else PROCESS_FAULTS[:4])
        if fault is None:
            return None
        world.reached[f"fault {fault}"] += 1
        world.note(f"{fault} in {activity[1] if activity else 'the API or the sweep'}")
        if fault in ("terminate", "overlap"):
            getattr(world.temporal, fault)(activity[0])
        return fault


class RandomFaults(NoFaults):
    """Each request meets a fault with one chance, and each transaction with another."""

    def __init__(self, request_rate, process_rate, tail=0.0):
        self.rates = request_rate, process_rate
        self.tail = tail  # How long they go on after the script.
        self.until = float("inf")

    def choose(self, world, point, options):
        rate = self.rates[options[0] in PROCESS_FAULTS]
        if world.clock() < self.until and world.random.random() < rate:
            return world.random.choice(options)
        return None

    def wind_down(self, world):
        self.until = min(self.until, world.clock() + self.tail)


class PlannedFaults(NoFaults):
    """Faults at numbered points, and a record of the points met, so that a search can go on."""

    def __init__(self, plan=(), parent=None):
        """`parent` is the faults of a run that had all of this plan but its last."""
        self.plan = dict(plan)
        self.points = []
        self.tape = Tape(parent and parent.tape, lambda: len(self.points) <= plan[-1][0])

    def choose(self, world, point, options):
        self.points.append((point, options))
        return self.plan.get(len(self.points) - 1)
