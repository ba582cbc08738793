"""Tells one chat robot of each incident once, and again when it is over.

An incident is all the open cases of one account and reason, or an endpoint that is falling behind.
"""

from dataclasses import dataclass
from typing import Any

import httpx
import structlog

from daozhang.ledger.upkeep import Robot
from daozhang.model.cases import ADVICE
from daozhang.model.clock import HOUR, MINUTE, in_beijing
from daozhang.model.money import to_yuan
from daozhang.rules.change import Change
from daozhang.service import robots, vitals
from daozhang.service.core import Core
from daozhang.service.meters import ALERTS_FAILED
from daozhang.service.webhooks import journal_name, status_of

log = structlog.get_logger()

_GAP, _MIN_GAP = 10.0, 0.25  # The robots take 20 messages a minute.
_OVER_AFTER = 2 * MINUTE  # Cases that come and go within this time are one incident.
_REMIND_AFTER = HOUR
_WEBHOOK_PATIENCE = 10 * MINUTE
_LEASE = 3 * robots.DEADLINE
_ROOM = robots.MAX_TEXT_BYTES - 200  # Defusing makes some characters longer.


@dataclass(frozen=True)
class _Incident:
    size: int
    text: str


@dataclass(frozen=True)
class _Message:
    text: str
    told: dict[str, Any]  # What the chat knows once it has arrived.


class Alerts:
    def __init__(self, core: Core, name: str, transport: httpx.AsyncBaseTransport) -> None:
        self._core = core
        self._name = name
        self._transport = transport
        self._holder = core.context.token(64)
        self.gap = max(core.context.scale(_GAP), _MIN_GAP)

    async def announce(self) -> bool:
        """Send at most one message. What does not fit or arrive is in the next."""
        message = await self._core.change(self._claim)
        if message is None:
            return False
        settings = self._core.context.settings.alerts[self._name]
        told: dict[str, Any] | None = message.told
        try:
            await robots.tell(self._transport, settings, message.text, self._core.clock())
        except robots.RobotError as error:
            log.error("alert_not_sent", robot=self._name, error=str(error))
            ALERTS_FAILED.labels(self._name).inc()
            told = None

        def finish(change: Change) -> None:
            robot = self._lock(change)
            if told is not None:
                robot.incidents = told
            robot.hold(self._holder, change.now, self.gap)  # Paces all the workers together.

        await self._core.change(finish)
        return False

    def _lock(self, change: Change) -> Robot:
        store = change.store
        return store.get(Robot, lock=True, name=self._name) or store.add(Robot(name=self._name))

    def _claim(self, change: Change) -> _Message | None:
        robot = self._lock(change)
        if not robot.hold(self._holder, change.now, self.gap):
            return None
        incidents = _incidents(change)
        robot.incidents = {
            key: known | {"seen_at": change.now} if key in incidents else known
            for key, known in robot.incidents.items()
        }
        message = _compose(change, incidents, robot.incidents)
        if message:
            robot.hold(self._holder, change.now, _LEASE)
        return message


def _incidents(change: Change) -> dict[str, _Incident]:
    found = {}
    for (account, reason), pile in vitals.open_cases(change.store.connection).items():
        found[f"{account} {reason}"] = _Incident(
            pile.count,
            f"{pile.count} open, ¥{to_yuan(pile.amount_fen)}, since "
            f"{in_beijing(pile.since):%m-%d %H:%M}, such as {pile.example}\n{ADVICE[reason]}",
        )
    for name in change.context.settings.webhooks:
        if status_of(change, name).lag > change.context.scale(_WEBHOOK_PATIENCE):
            text = "events have waited for over 10 minutes. See `daozhang webhooks list`."
            found[f"{journal_name(name)} behind"] = _Incident(1, text)
    return found


def _compose(
    change: Change, incidents: dict[str, _Incident], known: dict[str, Any]
) -> _Message | None:
    now, scale = change.now, change.context.scale
    text, told = f"daozhang at {httpx.URL(change.context.settings.public_url).host}", dict(known)
    for key in sorted(incidents.keys() | known.keys()):
        incident, before = incidents.get(key), known.get(key)
        if incident is None:
            if now - known[key]["seen_at"] < scale(_OVER_AFTER):
                continue
            line = f"[RESOLVED] {key}"
        elif before is None:
            line = f"[ALERT] {key}: {incident.text}"
        elif incident.size > before["size"] and now - before["told_at"] >= scale(_REMIND_AFTER):
            line = f"[GROWING] {key}: {incident.text}"
        else:
            continue
        if len(f"{text}\n\n{line}".encode()) > _ROOM:
            break
        text += f"\n\n{line}"
        if incident:
            told[key] = {"size": incident.size, "told_at": now, "seen_at": now}
        else:
            del told[key]
    return None if told == known else _Message(text, told)
