"""What operators and finance staff look up."""

import sqlalchemy as sa

from daozhang.ledger import rows, schema
from daozhang.model.errors import Problem, invalid
from daozhang.model.states import Kind, Ref
from daozhang.model.views import AccountStatus, Case, Dossier, Proposal
from daozhang.rules import decisions, presenting
from daozhang.rules.change import Change
from daozhang.service.core import Core

MAX_CASES = 1000
MAX_JOURNAL = 500


class Inquiries:
    def __init__(self, core: Core) -> None:
        self._core = core

    async def cases(self, *, closed: bool = False, limit: int = 100, offset: int = 0) -> list[Case]:
        """Open cases, oldest first; or closed ones, latest first."""
        if not 1 <= limit <= MAX_CASES:
            raise invalid("limit", f"must be from 1 to {MAX_CASES}")
        if not 0 <= offset < 2**31:
            raise invalid("offset", "must be a count of cases to skip")
        case = schema.cases.c
        statement = (
            schema.cases.select()
            .where(case.closed_at.is_not(None) if closed else case.closed_at.is_(None))
            .order_by(case.closed_at.desc() if closed else case.opened_at, case.id)
            .limit(limit)
            .offset(offset)
        )
        found = await self._core.read(lambda change: change.store.select(rows.Case, statement))
        return [presenting.case_view(case) for case in found]

    async def case(self, case_id: str) -> Case:
        case = await self._core.read(lambda change: change.store.get(rows.Case, id=case_id))
        if case is None:
            raise Problem("not_found", f"there is no case {case_id!r}")
        return presenting.case_view(case)

    async def dossier(self, ref: Ref) -> Dossier:
        """A record with its cases and the latest entries of its journal, oldest first."""
        entry = schema.journal.c
        latest = (
            schema.journal.select()
            .where(entry.record_id == ref.id, entry.kind == ref.kind)
            .order_by(entry.id.desc())
            .limit(MAX_JOURNAL)
        )

        def gather(change: Change) -> Dossier:
            record = change.record(ref)
            cases = change.store.find(rows.Case, record_id=ref.id, kind=ref.kind)
            journal = change.store.select(rows.JournalEntry, latest)
            proposal = None
            if record.proposal:
                needed = decisions.approvals_needed(change, record.proposal["outcome"])
                proposal = Proposal(**record.proposal, approvals_needed=needed)
            return Dossier(
                kind=ref.kind,
                workflow_id=ref.workflow_id,
                record=presenting.record_view(change.context, record, change.now),
                cases=[presenting.case_view(c) for c in sorted(cases, key=lambda c: c.opened_at)],
                proposal=proposal,
                journal=[presenting.journal_view(entry) for entry in reversed(journal)],
            )

        return await self._core.read(gather)

    async def find(self, text: str) -> list[Ref]:
        """The records with this id, channel number or channel's own id."""
        searches = [
            sa.select(sa.literal(Kind.PAYMENT.value), schema.payments.c.id).where(
                schema.payments.c.id == text
            ),
            sa.select(schema.payouts.c.kind, schema.payouts.c.id).where(
                schema.payouts.c.kind.in_([Kind.REFUND, Kind.TRANSFER]), schema.payouts.c.id == text
            ),
            *(
                sa.select(table.c.kind, table.c.record_id).where(table.c[column] == text)
                for table in (schema.payment_attempts, schema.payout_attempts)
                for column in ("number", "channel_id")
            ),
        ]

        def search(connection: sa.Connection) -> list[Ref]:
            hits = (row for statement in searches for row in connection.execute(statement))
            return list(dict.fromkeys(Ref(Kind(kind), record_id) for kind, record_id in hits))

        return [] if "\x00" in text else await self._core.ledger.read(search)

    async def accounts(self) -> list[AccountStatus]:
        switches = await self._core.read(lambda c: c.store.find(rows.AccountSwitch, paused=True))
        paused = {switch.account for switch in switches}
        return [
            AccountStatus(name=name, channel=account.channel.name, paused=name in paused)
            for name, account in self._core.context.accounts.items()
        ]
