"""The initial schema."""

import sqlalchemy as sa
from alembic import op

from daozhang.ledger.columns import exact_text, serial

revision = "0001"
down_revision = None

KEY = exact_text(191)


def upgrade() -> None:
    op.create_table(
        "account_switches",
        sa.Column("account", KEY, nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("numbering", sa.JSON(), nullable=True),
        sa.PrimaryKeyConstraint("account", name="pk_account_switches"),
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "bill_chunks",
        sa.Column("sha256", exact_text(64), nullable=False),
        sa.Column("part", sa.BigInteger(), nullable=False),
        sa.Column("deflated", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("sha256", "part", name="pk_bill_chunks"),
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "bill_days",
        sa.Column("merchant", KEY, nullable=False),
        sa.Column("day", exact_text(10), nullable=False),
        sa.Column("bill", sa.String(32), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("checked_at", sa.Double(), nullable=False),
        sa.Column("scheduled", sa.Boolean(), nullable=False),
        sa.Column("finished", sa.Boolean(), nullable=False),
        sa.Column("failures", sa.BigInteger(), nullable=False),
        sa.Column("lists_first_side", sa.Boolean(), nullable=False),
        sa.Column("lists_second_side", sa.Boolean(), nullable=False),
        sa.Column("figures", sa.JSON(), nullable=False),
        sa.Column("generations", sa.JSON(), nullable=False),
        sa.Column("cases", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("merchant", "bill", "day", name="pk_bill_days"),
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "bill_differences",
        sa.Column("merchant", KEY, nullable=False),
        sa.Column("day", exact_text(10), nullable=False),
        sa.Column("bill", sa.String(32), nullable=False),
        sa.Column("id", exact_text(64), nullable=False),
        sa.Column("result", sa.String(32), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("kind", KEY, nullable=False),
        sa.Column("number", KEY, nullable=False),
        sa.Column("payment_number", KEY, nullable=True),
        sa.Column("channel_id", KEY, nullable=True),
        sa.Column("record_id", KEY, nullable=True),
        sa.Column("line", sa.BigInteger(), nullable=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("bill_fen", sa.BigInteger(), nullable=True),
        sa.Column("ledger_fen", sa.BigInteger(), nullable=True),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("case_id", KEY, nullable=True),
        sa.PrimaryKeyConstraint("merchant", "bill", "day", "id", name="pk_bill_differences"),
        mysql_charset="utf8mb4",
    )
    op.create_index(
        op.f("ix_bill_differences_number"), "bill_differences", ["number"], unique=False
    )
    op.create_table(
        "bill_files",
        sa.Column("merchant", KEY, nullable=False),
        sa.Column("day", exact_text(10), nullable=False),
        sa.Column("bill", sa.String(32), nullable=False),
        sa.Column("sha256", exact_text(64), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("extension", KEY, nullable=False),
        sa.Column("uploaded_by", KEY, nullable=True),
        sa.Column("stored_at", sa.Double(), nullable=False),
        sa.Column("gives_first_side", sa.Boolean(), nullable=False),
        sa.Column("gives_second_side", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("merchant", "bill", "day", "sha256", name="pk_bill_files"),
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "cases",
        sa.Column("id", KEY, nullable=False),
        sa.Column("reason", sa.String(32), nullable=False),
        sa.Column("kind", sa.String(32), nullable=True),
        sa.Column("record_id", KEY, nullable=True),
        sa.Column("account", KEY, nullable=False),
        sa.Column("amount_fen", sa.BigInteger(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("evidence", sa.JSON(), nullable=False),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("closed_at", sa.Double(), nullable=True),
        sa.Column("closed_by", KEY, nullable=True),
        sa.Column("closing_note", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_cases"),
        mysql_charset="utf8mb4",
    )
    op.create_index(
        op.f("ix_cases_closed_at_opened_at"), "cases", ["closed_at", "opened_at"], unique=False
    )
    op.create_index(op.f("ix_cases_record_id"), "cases", ["record_id"], unique=False)
    op.create_table(
        "console_sessions",
        sa.Column("cookie_sha256", KEY, nullable=False),
        sa.Column("token_proof", KEY, nullable=False),
        sa.Column("token_name", KEY, nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("notice", sa.JSON(), nullable=True),
        sa.PrimaryKeyConstraint("cookie_sha256", name="pk_console_sessions"),
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "crossings",
        sa.Column("merchant", KEY, nullable=False),
        sa.Column("day", exact_text(10), nullable=False),
        sa.Column("bill", sa.String(32), nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("number", KEY, nullable=False),
        sa.PrimaryKeyConstraint("merchant", "bill", "day", "kind", "number", name="pk_crossings"),
        mysql_charset="utf8mb4",
    )
    op.create_index(op.f("ix_crossings_number"), "crossings", ["number"], unique=False)
    op.create_table(
        "deliveries",
        sa.Column("endpoint", KEY, nullable=False),
        sa.Column("position", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("queued_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("tries", sa.BigInteger(), nullable=False),
        sa.Column("code", KEY, nullable=True),
        sa.Column("given_up", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("endpoint", "position", name="pk_deliveries"),
        mysql_charset="utf8mb4",
    )
    op.create_index(
        op.f("ix_deliveries_endpoint_due_at"), "deliveries", ["endpoint", "due_at"], unique=False
    )
    op.create_table(
        "events",
        sa.Column("position", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("type", KEY, nullable=False),
        sa.Column("subject", KEY, nullable=False),
        sa.Column("record_id", KEY, nullable=True),
        sa.Column("data", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("position", name="pk_events"),
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "feed_head",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("position", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_feed_head"),
    )
    op.create_table(
        "journal",
        sa.Column("id", serial(), autoincrement=True, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("kind", sa.String(32), nullable=True),
        sa.Column("record_id", KEY, nullable=True),
        sa.Column("account", KEY, nullable=False),
        sa.Column("source", KEY, nullable=False),
        sa.Column("name", KEY, nullable=False),
        sa.Column("number", KEY, nullable=True),
        sa.Column("outcome", KEY, nullable=False),
        sa.Column("code", KEY, nullable=True),
        sa.Column("request_id", KEY, nullable=True),
        sa.Column("detail", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_journal"),
        mysql_charset="utf8mb4",
    )
    op.create_index(op.f("ix_journal_at"), "journal", ["at"], unique=False)
    op.create_index(op.f("ix_journal_record_id"), "journal", ["record_id"], unique=False)
    op.create_table(
        "payment_attempts",
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("record_id", KEY, nullable=False),
        sa.Column("ordinal", sa.BigInteger(), nullable=False),
        sa.Column("account", KEY, nullable=False),
        sa.Column("channel", sa.String(32), nullable=False),
        sa.Column("merchant", KEY, nullable=False),
        sa.Column("number", KEY, nullable=False),
        sa.Column("request", sa.Text(), nullable=False),
        sa.Column("channel_id", KEY, nullable=True),
        sa.Column("refusal", sa.JSON(), nullable=True),
        sa.Column("disputed", sa.Boolean(), nullable=False),
        sa.Column("sends", sa.BigInteger(), nullable=False),
        sa.Column("first_sent_at", sa.Double(), nullable=True),
        sa.Column("quiet_at", sa.Double(), nullable=False),
        sa.Column("finding", sa.String(32), nullable=False),
        sa.Column("code", KEY, nullable=True),
        sa.Column("since", sa.Double(), nullable=False),
        sa.Column("calls", sa.BigInteger(), nullable=False),
        sa.Column("called_at", sa.Double(), nullable=False),
        sa.Column("recheck_at", sa.Double(), nullable=True),
        sa.Column("queried_quiet", sa.Boolean(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("scene", sa.String(32), nullable=True),
        sa.Column("way", sa.Text(), nullable=False),
        sa.Column("amount_fen", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("tries", sa.BigInteger(), nullable=False),
        sa.Column("number_used", KEY, nullable=True),
        sa.Column("exposed", sa.Boolean(), nullable=False),
        sa.Column("seen", sa.Boolean(), nullable=False),
        sa.Column("escalated", sa.Boolean(), nullable=False),
        sa.Column("given_up", sa.Boolean(), nullable=False),
        sa.Column("checkout", sa.Text(), nullable=True),
        sa.Column("checkout_expires_at", sa.Double(), nullable=True),
        sa.Column("cancel_at", sa.Double(), nullable=True),
        sa.Column("cancel_refused", sa.Boolean(), nullable=False),
        sa.Column("emptied", sa.Boolean(), nullable=False),
        sa.Column("paid_at", sa.Double(), nullable=True),
        sa.Column("payer_id", KEY, nullable=True),
        sa.Column("payer_paid_fen", sa.BigInteger(), nullable=True),
        sa.Column("refund_busy_until", sa.Double(), nullable=False),
        sa.Column("refund_busy_with", KEY, nullable=True),
        sa.Column("next_refund_slot", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("kind", "record_id", "ordinal", name="pk_payment_attempts"),
        sa.UniqueConstraint(
            "number", "merchant", "kind", name=op.f("uq_payment_attempts_number_merchant_kind")
        ),
        mysql_charset="utf8mb4",
    )
    op.create_index(
        "ix_payment_attempts_by_day",
        "payment_attempts",
        ["merchant", "paid_at", "state", "number", "amount_fen"],
        unique=False,
    )
    op.create_index(
        op.f("ix_payment_attempts_channel_id"), "payment_attempts", ["channel_id"], unique=False
    )
    op.create_table(
        "payments",
        sa.Column("id", KEY, nullable=False),
        sa.Column("account", KEY, nullable=False),
        sa.Column("amount_fen", sa.BigInteger(), nullable=False),
        sa.Column("metadata", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("next_check_at", sa.Double(), nullable=True),
        sa.Column("missed_checks", sa.BigInteger(), nullable=False),
        sa.Column("open_cases", sa.BigInteger(), nullable=False),
        sa.Column("forced", sa.Boolean(), nullable=False),
        sa.Column("proposal", sa.JSON(), nullable=True),
        sa.Column("last_command", sa.Text(), nullable=True),
        sa.Column("vet_at", sa.Double(), nullable=True),
        sa.Column("vet_tries", sa.BigInteger(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("cashier_token", KEY, nullable=False),
        sa.Column("paid_attempt", sa.BigInteger(), nullable=True),
        sa.Column("reserved_fen", sa.BigInteger(), nullable=False),
        sa.Column("refunded_fen", sa.BigInteger(), nullable=False),
        sa.Column("replaces", KEY, nullable=True),
        sa.Column("replaced_by", KEY, nullable=True),
        sa.Column("plan_at", sa.Double(), nullable=False),
        sa.Column("plan_step", sa.BigInteger(), nullable=False),
        sa.Column("poll_at", sa.Double(), nullable=True),
        sa.Column("polls", sa.BigInteger(), nullable=False),
        sa.Column("refreshed_at", sa.Double(), nullable=False),
        sa.Column("vet_reach", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_payments"),
        sa.UniqueConstraint("cashier_token", name=op.f("uq_payments_cashier_token")),
        mysql_charset="utf8mb4",
    )
    op.create_index(op.f("ix_payments_created_at"), "payments", ["created_at"], unique=False)
    op.create_index(op.f("ix_payments_next_check_at"), "payments", ["next_check_at"], unique=False)
    op.create_index(op.f("ix_payments_poll_at"), "payments", ["poll_at"], unique=False)
    op.create_table(
        "payout_attempts",
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("record_id", KEY, nullable=False),
        sa.Column("ordinal", sa.BigInteger(), nullable=False),
        sa.Column("account", KEY, nullable=False),
        sa.Column("channel", sa.String(32), nullable=False),
        sa.Column("merchant", KEY, nullable=False),
        sa.Column("number", KEY, nullable=False),
        sa.Column("request", sa.Text(), nullable=False),
        sa.Column("channel_id", KEY, nullable=True),
        sa.Column("refusal", sa.JSON(), nullable=True),
        sa.Column("disputed", sa.Boolean(), nullable=False),
        sa.Column("sends", sa.BigInteger(), nullable=False),
        sa.Column("first_sent_at", sa.Double(), nullable=True),
        sa.Column("quiet_at", sa.Double(), nullable=False),
        sa.Column("finding", sa.String(32), nullable=False),
        sa.Column("code", KEY, nullable=True),
        sa.Column("since", sa.Double(), nullable=False),
        sa.Column("calls", sa.BigInteger(), nullable=False),
        sa.Column("called_at", sa.Double(), nullable=False),
        sa.Column("recheck_at", sa.Double(), nullable=True),
        sa.Column("queried_quiet", sa.Boolean(), nullable=False),
        sa.Column("status", sa.String(32), nullable=True),
        sa.Column("dead", sa.Boolean(), nullable=False),
        sa.Column("confirmation", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("kind", "record_id", "ordinal", name="pk_payout_attempts"),
        sa.UniqueConstraint(
            "number", "merchant", "kind", name=op.f("uq_payout_attempts_number_merchant_kind")
        ),
        mysql_charset="utf8mb4",
    )
    op.create_index(
        "ix_payout_attempts_by_day", "payout_attempts", ["merchant", "first_sent_at"], unique=False
    )
    op.create_index(
        op.f("ix_payout_attempts_channel_id"), "payout_attempts", ["channel_id"], unique=False
    )
    op.create_table(
        "payouts",
        sa.Column("id", KEY, nullable=False),
        sa.Column("account", KEY, nullable=False),
        sa.Column("amount_fen", sa.BigInteger(), nullable=False),
        sa.Column("metadata", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("next_check_at", sa.Double(), nullable=True),
        sa.Column("missed_checks", sa.BigInteger(), nullable=False),
        sa.Column("open_cases", sa.BigInteger(), nullable=False),
        sa.Column("forced", sa.Boolean(), nullable=False),
        sa.Column("proposal", sa.JSON(), nullable=True),
        sa.Column("last_command", sa.Text(), nullable=True),
        sa.Column("vet_at", sa.Double(), nullable=True),
        sa.Column("vet_tries", sa.BigInteger(), nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("terms", sa.Text(), nullable=False),
        sa.Column("queued_at", sa.Double(), nullable=False),
        sa.Column("left_at", sa.Double(), nullable=False),
        sa.Column("retries", sa.BigInteger(), nullable=False),
        sa.Column("failure", sa.JSON(), nullable=True),
        sa.Column("not_before", sa.Double(), nullable=False),
        sa.Column("doubt_since", sa.Double(), nullable=True),
        sa.Column("doubts", sa.BigInteger(), nullable=False),
        sa.Column("watch_until", sa.Double(), nullable=True),
        sa.Column("cancel_wanted", sa.Boolean(), nullable=False),
        sa.Column("payment_id", KEY, nullable=True),
        sa.Column("payment_attempt", sa.BigInteger(), nullable=True),
        sa.Column("origin", sa.String(32), nullable=True),
        sa.PrimaryKeyConstraint("kind", "id", name="pk_payouts"),
        mysql_charset="utf8mb4",
    )
    op.create_index(
        op.f("ix_payouts_account_kind_left_at"),
        "payouts",
        ["account", "kind", "left_at"],
        unique=False,
    )
    op.create_index(
        op.f("ix_payouts_account_kind_queued_at"),
        "payouts",
        ["account", "kind", "queued_at"],
        unique=False,
    )
    op.create_index(op.f("ix_payouts_next_check_at"), "payouts", ["next_check_at"], unique=False)
    op.create_index(op.f("ix_payouts_payment_id"), "payouts", ["payment_id"], unique=False)
    op.create_table(
        "rate_limits",
        sa.Column("account", KEY, nullable=False),
        sa.Column("operation", KEY, nullable=False),
        sa.Column("shares", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("account", "operation", name="pk_rate_limits"),
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "recoveries",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("began_at", sa.Double(), nullable=False),
        sa.Column("quiet_at", sa.Double(), nullable=False),
        sa.Column("until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_recoveries"),
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "robots",
        sa.Column("name", KEY, nullable=False),
        sa.Column("holder", KEY, nullable=True),
        sa.Column("held_until", sa.Double(), nullable=False),
        sa.Column("incidents", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_robots"),
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "sends",
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("record_id", KEY, nullable=False),
        sa.Column("ordinal", sa.BigInteger(), nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("operation", KEY, nullable=False),
        sa.Column("sent_at", sa.Double(), nullable=False),
        sa.Column("quiet_at", sa.Double(), nullable=False),
        sa.Column("outcome", KEY, nullable=True),
        sa.PrimaryKeyConstraint("kind", "record_id", "ordinal", "sequence", name="pk_sends"),
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "webhook_endpoints",
        sa.Column("name", KEY, nullable=False),
        sa.Column("holder", KEY, nullable=True),
        sa.Column("held_until", sa.Double(), nullable=False),
        sa.Column("position", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("case_key", KEY, nullable=True),
        sa.PrimaryKeyConstraint("name", name="pk_webhook_endpoints"),
        mysql_charset="utf8mb4",
    )
    op.execute("INSERT INTO feed_head (id, position) VALUES (1, 0)")
