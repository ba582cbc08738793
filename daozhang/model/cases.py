"""Why a case opens, and what the operator should do about it."""

from enum import StrEnum

from daozhang.model.outcomes import Cause


class Reason(StrEnum):
    CREATE_UNKNOWN = "create_unknown"
    CLOSE_UNKNOWN = "close_unknown"
    TILL_UNKNOWN = "till_unknown"
    PAYOUT_UNKNOWN = "payout_unknown"
    PAYOUT_STUCK = "payout_stuck"
    QUEUED_TOO_LONG = "queued_too_long"
    BALANCE_SHORT = "balance_short"
    QUOTA_REACHED = "quota_reached"
    CONFIGURATION = "configuration"
    TRANSFERS_REFUSED = "transfers_refused"
    REFUND_ABNORMAL = "refund_abnormal"
    REFUND_TO_MERCHANT = "refund_to_merchant"
    AWAITING_OPERATOR = "awaiting_operator"
    AUTO_REFUND_FAILED = "auto_refund_failed"
    PAYOUT_STOPPED = "payout_stopped"
    REFUND_UNKNOWN = "refund_unknown"
    REFUND_BLOCKED = "refund_blocked"
    NOT_SETTLED = "not_settled"
    PLAN_BLOCKED = "plan_blocked"
    PLAN_LAPSED = "plan_lapsed"
    SHARING_FAILED = "sharing_failed"
    SHARING_UNVERIFIED = "sharing_unverified"
    FROZEN_TOO_LONG = "frozen_too_long"
    MISMATCH = "mismatch"
    REFUNDED_BEFORE_SEEN = "refunded_before_seen"
    PAID_ON_CREDIT = "paid_on_credit"
    CONTRADICTED = "contradicted"
    UNKNOWN_NUMBER = "unknown_number"
    WEBHOOK_FAILED = "webhook_failed"
    CASHIER_SETUP = "cashier_setup"
    RECOVERY_UNKNOWN = "recovery_unknown"
    WORKFLOW_STALLED = "workflow_stalled"
    ACCOUNT_MISSING = "account_missing"
    BILL_UNAVAILABLE = "bill_unavailable"
    BILL_MISSED = "bill_missed"
    BILL_ONLY_IN_BILL = "bill_only_in_bill"
    BILL_ONLY_HERE = "bill_only_here"
    BILL_AMOUNT_MISMATCH = "bill_amount_mismatch"
    BILL_DUPLICATE_LINE = "bill_duplicate_line"
    BILL_REFUNDED_ELSEWHERE = "bill_refunded_elsewhere"


# The cases that an outage of a channel opens.
SILENT_CHANNEL = (
    Reason.CREATE_UNKNOWN,
    Reason.CLOSE_UNKNOWN,
    Reason.TILL_UNKNOWN,
    Reason.PAYOUT_UNKNOWN,
)

# The refusals of a payout that only a person can cure.
FOR_REFUSAL = {
    Cause.BALANCE: Reason.BALANCE_SHORT,
    Cause.QUOTA: Reason.QUOTA_REACHED,
    Cause.PAYEE_QUOTA: Reason.QUOTA_REACHED,
    Cause.CONFIGURATION: Reason.CONFIGURATION,
}
# A payroll meets these all at once, so its transfers share one case.
FOR_TRANSFER_REFUSAL = FOR_REFUSAL | dict.fromkeys(
    (Cause.QUOTA, Cause.CONFIGURATION), Reason.TRANSFERS_REFUSED
)

# While one of these is open, nobody knows where its record's money is.
RESULT_UNKNOWN = (
    Reason.CREATE_UNKNOWN,
    Reason.CLOSE_UNKNOWN,
    Reason.TILL_UNKNOWN,
    Reason.PAYOUT_UNKNOWN,
    Reason.REFUND_UNKNOWN,
    Reason.RECOVERY_UNKNOWN,
)

_KEEPS_ASKING = "daozhang keeps asking, and the case closes when the channel answers."
_SYSTEM_ERROR = "If Alipay keeps answering SYSTEM_ERROR, check the parameters in the journal."

# These describe a condition that lasts, so they end with it and cannot be closed by hand.
_CONDITIONS = {
    Reason.CREATE_UNKNOWN: (
        "The buyer has no way to pay yet. Check the channel's status; repeating the request "
        f"tries again, and the order closes at its expiry. {_SYSTEM_ERROR}"
    ),
    Reason.CLOSE_UNKNOWN: (
        f"The order may be paid or still payable, so do not release its stock. {_KEEPS_ASKING} "
        "If it never does, look the number up in the merchant portal and resolve the payment."
    ),
    Reason.TILL_UNKNOWN: (
        "The buyer may have been charged: do not scan again. Ask to see the buyer's wallet or "
        f"look the number up in the merchant portal. {_KEEPS_ASKING} {_SYSTEM_ERROR}"
    ),
    Reason.PAYOUT_UNKNOWN: (
        f"The money may have left: do not pay again by other means. {_KEEPS_ASKING} If it never "
        f"does, look the number up in the merchant portal and resolve the record. {_SYSTEM_ERROR}"
    ),
    Reason.PAYOUT_STUCK: (
        "The channel has the request but has not finished it. Check the account's balance, then "
        "ask the channel's support, quoting the number. Do not pay again by other means."
    ),
    Reason.QUEUED_TOO_LONG: "Nothing was sent. Approve or cancel it, or resume the account.",
    Reason.BALANCE_SHORT: (
        "Top the account up. The same number is sent again by itself. On WeChat Pay's old funds "
        "flow a refund waits for the day's takings instead, unless it was made with the account's "
        "`funds_account` set."
    ),
    Reason.QUOTA_REACHED: (
        "A limit at the channel was reached. Raise it or wait for the next period: the same "
        "number is sent again by itself."
    ),
    Reason.CONFIGURATION: (
        "The channel refuses this account. Run `daozhang doctor`, and check the contract and the "
        "IP allow-list in the merchant portal."
    ),
    Reason.REFUND_ABNORMAL: (
        "WeChat holds the money, since the buyer cannot receive it. Do not refund again. "
        "`redirect` sends it back to the merchant or, once approved, to the buyer's card."
    ),
    Reason.REFUND_TO_MERCHANT: (
        "The refund went to the merchant's own account, so the buyer is still owed. Repay the "
        "buyer another way, then resolve the refund as `settled_elsewhere`, which sends nothing."
    ),
    Reason.AWAITING_OPERATOR: (
        "A proposal needs approval, and nothing is sent meanwhile. Check the merchant portal. "
        "`approve` applies it; after `reject`, the work goes on, resends included."
    ),
    Reason.PAYOUT_STOPPED: (
        "It is unpaid, and stopped since people or a restore intervened. Find out whether the "
        "payee was paid another way. If so, resolve it as `settled_elsewhere`. If not, `retry` "
        "sends the money, and `reject` cancels a transfer that never left."
    ),
    Reason.REFUND_UNKNOWN: (
        "The channel shows a refund that daozhang did not make, and not its amount, so no more "
        "can be refunded. The next bill will tell; or resolve the payment as `paid` with "
        "`refunded_fen` from the merchant portal. Neither moves money."
    ),
    Reason.REFUND_BLOCKED: (
        "The buyer is waiting, and the refund goes on by itself once the order's shares allow it. "
        "See to the share or return that the case names. To give up what is still to be shared, "
        "cancel any unsent share and call `finish-sharing` on the payment."
    ),
    Reason.NOT_SETTLED: (
        "The channel has not settled the order, so it cannot be shared yet. Look for an "
        "unconfirmed receipt, a penalty or an empty fee account in the merchant portal. The same "
        "number is sent again by itself."
    ),
    Reason.PLAN_BLOCKED: (
        "The order's plan is due, and nothing was sent. Bind the receiver on the account that was "
        "paid, and the plan goes on by itself. Else only the others are paid, 28 days after the "
        "payment, and this line is lost. `finish-sharing` gives the plan up."
    ),
    Reason.FROZEN_TOO_LONG: (
        "The order's money is still frozen. The channel unfreezes it 30 days after the payment, "
        "and nothing can be shared after that. Share it now, or call `finish-sharing`."
    ),
    Reason.WORKFLOW_STALLED: (
        "Nothing is working on this record. Run `daozhang doctor`, and look at its workflow in "
        "Temporal UI and at the workers' logs. The case closes at the workflow's next step."
    ),
    Reason.ACCOUNT_MISSING: (
        "The channel is not being asked, since no running worker has this account. Add it to a "
        "worker's settings, or look for `settings_refused` in the workers' logs. The work then "
        "goes on by itself, so do not pay by other means."
    ),
    Reason.RECOVERY_UNKNOWN: (
        "The ledger was restored from a backup, and nothing is sent for this id until every "
        f"account has answered about it. {_KEEPS_ASKING}"
    ),
}
SELF_CLOSING = frozenset(_CONDITIONS)

ADVICE: dict[Reason, str] = _CONDITIONS | {
    Reason.AUTO_REFUND_FAILED: (
        "A second or late payment could not be returned, so the buyer is still owed. `retry` "
        "sends it again. If the buyer was repaid another way, resolve it as `settled_elsewhere`. "
        "If it was made in the portal, only resolve its order again, with the portal's new total."
    ),
    Reason.PLAN_LAPSED: (
        "The channel's 30 days ran out on these receivers, and the money stays with the merchant. "
        "Pay them another way, such as a transfer, then close this case, which sends nothing."
    ),
    Reason.SHARING_UNVERIFIED: (
        "The ledger was restored from a backup, and may lack some of this order's shares or "
        "returns. Look them up in the merchant portal or the funds bill, and enter any that "
        "daozhang lacks in your own books. Then close this case, which sends nothing."
    ),
    Reason.TRANSFERS_REFUSED: (
        "The fault is the merchant's, and not the payees'. In the merchant portal, check the IP "
        "allow-list, the transfer quota (at first 200 yuan a transfer on WeChat Pay), the scene, "
        "the balance and any restriction. Then `retry` the transfers that failed; those that have "
        "not failed are sent again by themselves. The case closes once the channel takes one again."
    ),
    Reason.SHARING_FAILED: (
        "Money that was to be shared, taken back or unfrozen has not moved. Mend the cause, then "
        "`retry`, which sends only what failed. If it was paid another way, resolve it as "
        "`settled_elsewhere`. `finish-sharing` on the payment gives up the unpaid lines."
    ),
    Reason.MISMATCH: (
        "The channel's record under this number differs from ours. Compare the two in the "
        "merchant portal and settle the difference there. Then resolve the record, which needs "
        "approval and moves no money."
    ),
    Reason.REFUNDED_BEFORE_SEEN: (
        "The buyer paid, but some or all of it was refunded before daozhang saw it. Look the "
        "amount up in the merchant portal, and resolve the payment with it as `refunded_fen`. "
        "`closed` refunds the rest to the buyer. `paid` keeps it, unless another attempt has paid."
    ),
    Reason.PAID_ON_CREDIT: (
        "The order is paid, although it barred credit: the channel ignored `no_credit`, and may do "
        "so again. Refund the order if you cannot accept that, then close this case, which moves "
        "no money."
    ),
    Reason.CONTRADICTED: (
        "The channel disagrees with an earlier result, and the ledger now follows the channel. "
        "Undo whatever was done on that result. Closing this case sends nothing. For an unpaid "
        "refund or transfer, `retry` sends the money and `settled_elsewhere` records it as paid."
    ),
    Reason.WEBHOOK_FAILED: (
        "An endpoint took no delivery of some events for three days. Mend it, then run "
        "`daozhang webhooks replay NAME --failed`. The case closes when they have all arrived."
    ),
    Reason.CASHIER_SETUP: (
        "No money is in doubt, but some buyers cannot pay. Mend what the case names, then close "
        "it. It opens again if the fault remains."
    ),
    Reason.BILL_UNAVAILABLE: (
        "The day is not reconciled. daozhang asks again daily; or download the bill from the "
        "merchant portal and give it to `daozhang reconcile`. Either closes the case."
    ),
    Reason.BILL_MISSED: (
        "The bill shows money that no signed query confirms, so the ledger is unchanged. Do not "
        "pay again by other means. Look the numbers up in the merchant portal, resolve each "
        "record, then close this case."
    ),
    Reason.BILL_ONLY_IN_BILL: (
        "Money moved under numbers that are not in the ledger. Import the payments, or declare "
        "the other system in `foreign_prefixes` or `managed_from`, then reconcile the day again."
    ),
    Reason.BILL_ONLY_HERE: (
        "The ledger shows money that the channel's bill lacks. Look the numbers up in the "
        "merchant portal, and ask the channel's support whether they were settled."
    ),
    Reason.BILL_AMOUNT_MISMATCH: (
        "The bill's amounts differ from the ledger's. Compare them in the merchant portal, settle "
        "the difference there, then close this case."
    ),
    Reason.BILL_DUPLICATE_LINE: (
        "The bill lists the same number more than once. Check the balance in the merchant portal "
        "to see whether the money moved twice, and ask the channel's support."
    ),
    Reason.BILL_REFUNDED_ELSEWHERE: (
        "Money went back to the buyer outside daozhang, and no refund could be recorded for it. "
        "Find out who did it, undo the order in your own system, then close this case."
    ),
    Reason.UNKNOWN_NUMBER: (
        "Money moved under a number that is not in the ledger. Import the payment or refund it "
        "in the merchant portal. If another system shares the account, declare its prefix."
    ),
}
