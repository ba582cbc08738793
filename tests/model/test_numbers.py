import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from daozhang.model.numbers import channel_number
from daozhang.model.states import ChannelName, Kind
from tests.model.seeded import seeded

# If one of these changes, a repeat of an old request pays a second time.
GOLDEN = [
    ("wechat", "payment", "ORDER-2026-0001", 1, "", "ORDER-2026-0001"),
    ("wechat", "payment", "ORDER-2026-0001", 1, "S1", "S1ORDER-2026-0001"),
    ("wechat", "payment", "ORDER-2026-0001", 2, "", "DZYJCR3KHVLRMNS3NL2FDLAI"),
    ("wechat", "payment", "ORDER-2026-0001", 2, "S1", "S1DZYJCR3KHVLRMNS3NL2FDLAI"),
    ("alipay", "payment", "ORDER-2026-0001", 1, "", "DZ2YAE7BIOKV2JACJBWEOYLG"),
    ("wechat", "payment", "A1", 1, "", "DZH4QSBULHIEO26PB53R6PSM"),
    ("alipay", "payment", "A1", 1, "", "A1"),
    ("wechat", "payment", "x" * 32, 1, "", "x" * 32),
    ("wechat", "payment", "x" * 33, 1, "", "DZE6DUUQG4K45FHS7U5H5MNW"),
    ("wechat", "refund", "auto/ORDER1/2", 1, "", "DZD66MP4LZD7NFRMA4OKC2EI"),
    ("wechat", "refund", "pay_1", 1, "", "pay_1"),
    ("wechat", "transfer", "pay_1", 1, "", "DZQ62HG2PDXCJFFZSGNXC7QI"),
    ("alipay", "transfer", "pay_1", 1, "", "pay_1"),
    ("alipay", "transfer", "dz1", 1, "", "DZ6H44UEHF4YN7GI4CE7KALG"),
]
CHANNELS_TAKE = {
    ("wechat", "payment"): r"[\w|*-]{6,32}",
    ("wechat", "refund"): r"[\w|*@-]{1,64}",
    ("wechat", "transfer"): r"[A-Za-z0-9]{1,32}",
}

channels, kinds = st.sampled_from(ChannelName), st.sampled_from(Kind)
ids = st.text("aZD09", min_size=1, max_size=64) | st.text("aZ9_-.:|*@", min_size=1, max_size=64)
attempts = st.just(1) | st.integers(1, 100)
prefixes = st.text("aDZ9", max_size=8)


@pytest.mark.parametrize(("channel", "kind", "id", "attempt", "prefix", "number"), GOLDEN)
def test_golden_vectors(channel, kind, id, attempt, prefix, number):
    assert channel_number(ChannelName(channel), Kind(kind), id, attempt, prefix) == number


@seeded
@given(channels, kinds, ids, attempts, prefixes)
def test_the_channel_takes_every_number(channel, kind, id, attempt, prefix):
    number = channel_number(channel, kind, id, attempt, prefix)
    assert re.fullmatch(CHANNELS_TAKE.get((channel, kind), r"\w{1,64}"), number, re.ASCII)
    assert number.startswith(prefix)


@seeded
@given(channels, kinds, ids, ids, prefixes)
def test_no_two_attempts_share_a_number_even_if_an_id_copies_one(channel, kind, one, other, prefix):
    copied = channel_number(channel, kind, one, 2, prefix).removeprefix(prefix)
    keys = {(id, attempt) for id in (one, one.swapcase(), other, copied) for attempt in (1, 2, 12)}
    assert len({channel_number(channel, kind, *key, prefix) for key in keys}) == len(keys)
