"""The search attributes by which people find workflows. No decision ever depends on them."""

from typing import Any

from temporalio.common import SearchAttributeKey, SearchAttributePair

from daozhang.model.standing import Headline

STATE = SearchAttributeKey.for_keyword("DaozhangState")
ACCOUNT = SearchAttributeKey.for_keyword("DaozhangAccount")
NUMBER = SearchAttributeKey.for_keyword("DaozhangNumber")
AMOUNT_FEN = SearchAttributeKey.for_int("DaozhangAmountFen")
NEEDS_REVIEW = SearchAttributeKey.for_bool("DaozhangNeedsReview")

KEYS: tuple[SearchAttributeKey[Any], ...] = (STATE, ACCOUNT, NUMBER, AMOUNT_FEN, NEEDS_REVIEW)


def search_attributes(record: Headline) -> list[SearchAttributePair[Any]]:
    values = (record.state, record.account, record.number, record.amount_fen, record.needs_review)
    return [SearchAttributePair(key, value) for key, value in zip(KEYS, values, strict=True)]
