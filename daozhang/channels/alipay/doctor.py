"""Checking an Alipay account with a call that moves no money."""

from daozhang.channels import checks
from daozhang.channels.alipay import codes
from daozhang.channels.alipay.gateway import AlipayGateway, code_of, node_of
from daozhang.channels.base import Finding, Frozen
from daozhang.channels.fields import Unreadable
from daozhang.channels.http import Reply, from_now

_PROBE = "alipay.trade.query"
_ADVICE = {
    "TOKEN": "Ask the merchant to authorise the app again, and set the new app_auth_token.",
    "CERT": "Use the mode that the console shows for this app, with its current certificates.",
    "SIGN": "The console must hold the public key that belongs to private_key.",
    "APP-ID": "Check app_id, and that base_url is the environment which that app lives in.",
    "PERMISSIONS": "Sign up for a payment product, and bring the app online.",
    "TIMESTAMP": "Turn on NTP.",
}


async def diagnose(gateway: AlipayGateway, notify_url: str, owner: Frozen) -> list[Finding]:
    findings = [checks.check_notify_url(notify_url, gateway.url, needs_https=False)]
    findings += await _probe(gateway, owner)
    if certificate := gateway.keyring.app_certificate:
        now = gateway.clock()
        last = max(gateway.keyring.by_serial.values(), key=lambda held: held.not_valid_after_utc)
        findings.append(checks.check_expiry("app_certificate", certificate, now))
        findings.append(checks.check_expiry("alipay_certificate", last, now))
    return findings


async def _probe(gateway: AlipayGateway, owner: Frozen) -> list[Finding]:
    until = from_now(gateway.deadline)
    params = gateway.signed_params(owner, _PROBE, {"out_trade_no": checks.PROBE_NUMBER})
    reply = await gateway.send(params, until)
    if not isinstance(reply, Reply):
        return [checks.unreachable(gateway.url, reply)]
    try:
        node = node_of(_PROBE, reply)
    except Unreadable as error:
        text = f"{gateway.url} does not answer as Alipay does ({error.code}). Check base_url."
        return [Finding("problem", "reachable", text)]
    findings = [
        Finding("ok", "reachable", f"{gateway.url} answers."),
        checks.check_clock(reply.headers, gateway.clock()),
    ]
    code = code_of(node.fields)
    if codes.plain(code) == "TRADE_NOT_EXIST":
        findings.append(Finding("ok", "signature", "Alipay accepts our signature."))
    else:
        advice = next(
            (text for word, text in _ADVICE.items() if word in code.upper()), "Try again."
        )
        findings.append(Finding("problem", "signature", f"A query drew {code}. {advice}"))
        if not node.signature:
            return findings
    try:
        await gateway.verify(node, until)
    except Unreadable as error:
        fix = "Copy Alipay's public key or certificate (支付宝公钥) for this app from the console."
        return [*findings, Finding("problem", "verification", f"Refused: {error}. {fix}")]
    return [*findings, Finding("ok", "verification", "Replies verify with Alipay's key.")]
