"""What the journal may keep of a message. A field that is not listed here is masked."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

MASK = "***"
_MAX_FIELDS = 64
_MAX_LENGTH = 256

_SHOWN = frozenset(
    """
    action action_type amount app_id appid auth_app_id bill_date bill_file_code bill_type biz_scene
    buyer_pay_amount channel code create_time currency error_code event_type fund_change
    funds_account gmt_close gmt_create gmt_payment gmt_refund gmt_refund_pay hash_type hash_value
    mch_id mchid msg_method notify_id notify_time notify_type op_app_id order_id out_bill_no
    out_biz_no out_refund_no out_request_no out_trade_no pay_date pay_fund_order_id payee_type
    payer_refund payer_total product_code receipt_amount refund refund_amount refund_fee refund_id
    refund_status retry_flag scene seller_id send_pay_date sp_appid sp_mchid state status sub_appid
    sub_code sub_mchid success_time time_expire total total_amount trade_no trade_state
    trade_status trade_type trans_amount trans_date transaction_id transfer_amount transfer_bill_no
    transfer_scene_id transfer_scene_name type update_time
    """.split()  # noqa: SIM905
)
_PROSE = frozenset({"fail_reason", "message", "msg", "sub_msg"})
_PERSONAL = frozenset(
    """
    account app_auth_token auth_code buyer_id buyer_open_id identity name openid payee_account
    payee_real_name payer_client_ip sp_openid sub_openid
    """.split()  # noqa: SIM905
)
# A quoted request (Alipay echoes what it expected us to sign), an address, a long number, an id.
_LOOKS_PERSONAL = re.compile(
    r"\w+=.*|[{].*|[\w.+*-]+@[\w.-]+|\d{11,}|(?=[A-Z_]*[a-z0-9])[\w+/-]{24,}", re.ASCII | re.DOTALL
)


def masked(
    message: Mapping[str, Any], request: Mapping[str, Any], *, nested: bool = False
) -> dict[str, Any]:
    """`request` holds the personal values that the message's prose might echo."""
    kept: dict[str, Any] = {}
    for name, value in list(message.items())[:_MAX_FIELDS]:
        if name in _PROSE:
            kept[name] = scrubbed(value, request)
        elif name not in _SHOWN:
            if name.isidentifier():
                kept[name[:_MAX_LENGTH]] = MASK
        elif isinstance(value, dict) and not nested:
            kept[name] = masked(value, request, nested=True)
        elif isinstance(value, str) and value.isprintable():
            kept[name] = value[:_MAX_LENGTH]
        else:
            kept[name] = value if isinstance(value, int) else MASK
    return kept


def scrubbed(prose: object, request: Mapping[str, Any]) -> str:
    """A channel's own words, without anything that identifies a person or grants access."""
    if not isinstance(prose, str):
        return ""
    if prose == "Success":  # On nearly every Alipay reply.
        return prose
    prose = prose[: 2 * _MAX_LENGTH]
    for value in _personal_values(request):
        prose = prose.replace(value, MASK)
    return "".join(filter(str.isprintable, _LOOKS_PERSONAL.sub(MASK, prose)))[:_MAX_LENGTH]


def _personal_values(request: Mapping[str, Any]) -> Iterator[str]:
    for name, value in request.items():
        if isinstance(value, dict):
            yield from _personal_values(value)
        elif name in _PERSONAL and isinstance(value, str) and value:
            yield value
