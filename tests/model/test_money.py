from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from daozhang.model.money import MAX_AMOUNT_FEN, to_fen, to_yuan
from daozhang.model.requests import RefundRequest
from tests.model.seeded import seeded

amounts = st.integers(0, MAX_AMOUNT_FEN)


@pytest.mark.parametrize(("yuan", "fen"), [("19.90", 1990), ("9.80", 980), ("0.29", 29)])
def test_amounts_that_floats_get_wrong(yuan, fen):
    assert (to_fen(yuan), to_yuan(fen)) == (fen, yuan)


@seeded
@given(amounts)
def test_yuan_is_exact_and_reads_back_however_it_is_padded(fen):
    yuan = to_yuan(fen)
    assert Decimal(yuan) * 100 == fen == -Decimal(to_yuan(-fen)) * 100
    assert to_fen(yuan) == to_fen(yuan + "000") == to_fen(yuan.rstrip("0").rstrip(".")) == fen


@seeded
@given(amounts, st.from_regex(r"0{0,3}[1-9]", fullmatch=True))
def test_a_fraction_of_a_fen_is_refused_and_never_rounded(fen, fraction):
    with pytest.raises(ValueError, match="not an amount"):
        to_fen(to_yuan(fen) + fraction)


@pytest.mark.parametrize("text", ["", ".", "-1", "+1", "1e2", "1,000", "１", "1\n", "NaN", "1_0"])
def test_only_a_plain_decimal_is_an_amount(text):
    with pytest.raises(ValueError, match="not an amount"):
        to_fen(text)


@seeded
@given(
    st.floats()
    | st.booleans()
    | amounts.map(str)
    | st.integers(max_value=0)
    | st.integers(min_value=MAX_AMOUNT_FEN + 1)
)
def test_a_request_takes_only_a_positive_whole_number_of_fen(amount):
    with pytest.raises(ValidationError, match="amount_fen"):
        RefundRequest(id="R1", payment_id="P1", amount_fen=amount)
