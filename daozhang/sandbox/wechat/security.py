"""Request authentication, signed answers and encrypted callbacks."""

import base64
import re
from collections.abc import Sequence
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from daozhang.sandbox.accounts import ACCOUNTS, SIGNERS, Account
from daozhang.sandbox.callbacks import Callback
from daozhang.sandbox.keys import WECHAT_PLATFORMS, Identity
from daozhang.sandbox.records import Record
from daozhang.sandbox.units import HOUR, rfc3339
from daozhang.sandbox.wire import Refusal, Request, compact
from daozhang.sandbox.world import World

TRADE_GAPS = (15, 15, 30, 180, 600, 1200, *[1800] * 3, HOUR, *[3 * HOUR] * 3, *[6 * HOUR] * 2)
TRANSFER_GAPS = (*[15] * 10, *[300] * 10, *[1800] * 44)
# Each event's original_type and summary, and the gaps between its deliveries.
_EVENTS: dict[str, tuple[str, str, Sequence[float]]] = {
    "TRANSACTION.SUCCESS": ("transaction", "支付成功", TRADE_GAPS),
    "REFUND.SUCCESS": ("refund", "退款成功", TRADE_GAPS),
    "REFUND.CLOSED": ("refund", "退款关闭", TRADE_GAPS),
    "REFUND.ABNORMAL": ("refund", "退款异常", TRADE_GAPS),
    "MCHTRANSFER.BILL.FINISHED": ("mch_payment", "商家转账单据终态通知", TRANSFER_GAPS),
    "SECURITY_ECHO.SUCCESS": ("security_echo", "安全回声测试", TRADE_GAPS),
}

_SCHEME = "WECHATPAY2-SHA256-RSA2048"
_PAIR = re.compile(r'(\w+)="([^"]+)"')
_PAIRS = ["mchid", "nonce_str", "serial_no", "signature", "timestamp"]
_MERCHANTS = {account.merchant_id: account for account in SIGNERS if account.channel == "wechat"}
_STAGES = {"old": WECHAT_PLATFORMS[:1], "both": WECHAT_PLATFORMS, "new": WECHAT_PLATFORMS[1:]}


def authenticate(world: World, request: Request) -> Account:
    """The merchant or provider who signed the request."""
    scheme, _, rest = request.headers.get("authorization", "").partition(" ")
    matches = [_PAIR.fullmatch(part) for part in rest.split(",")]
    pairs = {match[1]: match[2] for match in matches if match}
    if scheme != _SCHEME or len(matches) != len(_PAIRS) or sorted(pairs) != _PAIRS:
        raise Refusal("SIGN_ERROR", "Http头Authorization值格式错误")
    account = _MERCHANTS.get(pairs["mchid"])
    if account is None:
        raise Refusal("SIGN_ERROR", "商户号不存在")
    merchant = world.keys[account.signer]
    if pairs["serial_no"].upper() != merchant.wechat_serial:
        raise Refusal("SIGN_ERROR", "商户证书序列号有误")
    stamp = pairs["timestamp"]
    if not re.fullmatch(r"[0-9]{1,12}", stamp) or abs(int(stamp) - world.clock()) > 300:
        raise Refusal("SIGN_ERROR", "Http头Authorization中的timestamp与发起请求的时间不得超过5分钟")
    head = f"{request.method}\n{request.target}\n{stamp}\n{pairs['nonce_str']}\n"
    if not merchant.signed(
        head.encode(errors="replace") + request.body + b"\n", pairs["signature"]
    ):
        raise Refusal("SIGN_ERROR", "错误的签名，验签失败")
    return account


def platform_certificates(world: World, account: Account) -> list[Identity]:
    if not account.certificate_mode and not world.setting("migrating", account.signer):
        return []
    return [
        world.keys[name] for name in _STAGES[world.setting("rotation", "wechat", default="old")]
    ]


def _key_ring(world: World, account: Account) -> dict[str, Identity]:
    ring = {key.wechat_serial: key for key in platform_certificates(world, account)}
    if not account.certificate_mode:
        ring[world.keys.public_key_id(account)] = world.keys["wechat_public_key"]
    return ring


def answer_serial(world: World, account: Account, asked_for: str | None) -> str:
    """While a merchant has both kinds of key, its request's Wechatpay-Serial picks the kind."""
    public_key_id = world.keys.public_key_id(account)
    certificates = platform_certificates(world, account)
    if not certificates or (asked_for == public_key_id and not account.certificate_mode):
        return public_key_id
    return world.random.choice(certificates).wechat_serial


def signature_headers(
    world: World, account: Account, serial: str, body: bytes, *, spoiled: bool
) -> dict[str, str]:
    stamp, nonce = str(int(world.clock())), world.nonce()
    key = _key_ring(world, account)[serial]
    signature = key.sign(f"{stamp}\n{nonce}\n".encode() + body + b"\n")
    if spoiled:
        signature = f"WECHATPAY/SIGNTEST/{signature[19:]}"[:-1]
    return {
        "Wechatpay-Timestamp": stamp,
        "Wechatpay-Nonce": nonce,
        "Wechatpay-Serial": serial,
        "Wechatpay-Signature": signature,
        "Wechatpay-Signature-Type": _SCHEME,
    }


def decrypt_field(world: World, account: Account, serial: str | None, ciphertext: str) -> str:
    key = _key_ring(world, account).get(serial or "")
    if key is None:
        raise Refusal("PARAM_ERROR", "HTTP头Wechatpay-Serial缺失或不是有效的平台证书序列号、公钥ID")
    try:
        return key.decrypt(ciphertext)
    except ValueError:
        raise Refusal("PARAM_ERROR", "敏感字段解密失败，请检查加密所用的公钥与填充方式") from None


def seal(world: World, account: Account, plaintext: str, associated_data: str) -> dict[str, str]:
    nonce = world.token(12)
    cipher = AESGCM(world.keys.api_v3_key(account).encode())
    sealed = cipher.encrypt(nonce.encode(), plaintext.encode(), associated_data.encode())
    return {
        "algorithm": "AEAD_AES_256_GCM",
        "nonce": nonce,
        "associated_data": associated_data,
        "ciphertext": base64.b64encode(sealed).decode(),
    }


def announce(world: World, record: Record, event: str, resource: dict[str, Any]) -> None:
    notify(world, ACCOUNTS[record.account], record.notify_url, event, resource, record.number)


def notify(
    world: World,
    account: Account,
    url: str | None,
    event: str,
    resource: dict[str, Any],
    number: str | None = None,
    about: tuple[str, str] | None = None,
) -> None:
    """`about` is the original_type and summary, where they are not the event's usual ones."""
    if url is None:
        return
    original_type, summary, gaps = _EVENTS[event]
    original_type, summary = about or (original_type, summary)
    first_id, created = world.token(), rfc3339(world.clock())

    def render(spoiled: bool) -> tuple[dict[str, str], bytes]:
        sealed = seal(world, account, compact(resource), original_type)
        envelope = {
            "id": first_id if world.switches.callback_id_is_stable else world.token(),
            "create_time": created,
            "resource_type": "encrypt-resource",
            "event_type": event,
            "summary": summary,
            "resource": {"original_type": original_type, **sealed},
        }
        body = compact(envelope).encode()
        serial = world.random.choice(list(_key_ring(world, account)))
        headers = signature_headers(world, account, serial, body, spoiled=spoiled)
        return {**headers, "Content-Type": "application/json"}, body

    world.courier.send(
        Callback(account, number, url, gaps, render, lambda reply: reply.status_code in (200, 204))
    )
