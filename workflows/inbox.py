"""What has reached a workflow from outside. Handlers only record here; the one loop acts."""

import json
import math
from collections import deque
from typing import Any

from daozhang.model.standing import Command

_MAX_PAYLOAD = 4000
_MAX_NAME = 100


class Inbox:
    def __init__(self) -> None:
        self.commands: deque[Command] = deque()
        self._knocks = 0
        self._read = 0
        self._answered = 0.0

    def knock(self) -> int:
        """Say that the ledger has news. Returns a ticket for `has_answered`."""
        self._knocks += 1
        return self._knocks

    def command(self, name: str, payload: Any = None) -> None:
        text = json.dumps(payload, default=repr, ensure_ascii=False)[:_MAX_PAYLOAD]
        storable = text.encode(errors="replace").decode()
        self.commands.append(Command(name[:_MAX_NAME], storable))

    @property
    def has_news(self) -> bool:
        return self._knocks > self._read or bool(self.commands)

    def about_to_read(self) -> None:
        """The ledger is about to be read, which takes in all news so far."""
        self._read = self._knocks

    def answer(self) -> None:
        """Whatever was due at once for the news read so far is done."""
        self._answered = max(self._answered, self._read)

    def close(self) -> None:
        self._answered = math.inf

    def has_answered(self, ticket: int) -> bool:
        return self._answered >= ticket
