"""The channels' callbacks: verify, commit, and only then acknowledge. Temporal may be down."""

from collections.abc import Mapping

import structlog

from daozhang.channels.base import Acknowledgement, BadNotification
from daozhang.ledger.database import LedgerUnavailable
from daozhang.model.errors import Problem
from daozhang.rules import notices
from daozhang.rules.change import Change
from daozhang.service.calls import journal_call
from daozhang.service.core import Core
from daozhang.service.meters import CALLBACKS_REFUSED

log = structlog.get_logger()


class Notifications:
    def __init__(self, core: Core) -> None:
        self._core = core

    async def receive(
        self, account_name: str, headers: Mapping[str, str], body: bytes
    ) -> Acknowledgement:
        account = self._core.context.accounts.get(account_name)
        if account is None:
            raise Problem("not_found", f"there is no account {account_name!r}")
        channel = account.channel
        try:
            answer = await channel.read_notification(
                {k.lower(): v for k, v in headers.items()}, body
            )
            notice = answer.outcome
            if notice is None:
                return channel.acknowledge()

            def record(change: Change) -> None:
                owner = notices.record_notice(change, account, notice)
                about = owner or account.name
                journal_call(
                    change, about, "notify", answer, source="callback", number=notice.number
                )

            await self._core.change(record)
        except (BadNotification, notices.NotOurMerchant) as error:
            # Anyone can post here, so a refusal is logged but takes no room in the ledger.
            log.warning("callback_refused", account=account.name, problem=str(error))
            CALLBACKS_REFUSED.labels(account.name).inc()
            return channel.acknowledge(str(error))
        except LedgerUnavailable:
            return channel.acknowledge("not stored; send it again", 503)
        return channel.acknowledge()
