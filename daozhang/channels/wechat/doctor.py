"""Checking a WeChat Pay account with calls that move no money."""

from daozhang.channels import checks
from daozhang.channels.base import Finding
from daozhang.channels.fields import Unreadable
from daozhang.channels.http import Reply, from_now
from daozhang.channels.wechat import codes
from daozhang.channels.wechat.gateway import WechatGateway, code_of, fields_of

_ADVICE = {
    "SIGNERROR": "Check mch_id, private_key, the certificate's serial and this machine's clock, "
    "and that an APIv3 key is set in the portal.",
    "MCHNOTEXISTS": "Check mch_id and sub_mch_id.",
    "NOAUTH": "Check the merchant's products in the portal, and that sub_mch_id belongs to it.",
}


async def diagnose(gateway: WechatGateway, notify_url: str, probe_path: str) -> list[Finding]:
    """`probe_path` queries an order that does not exist."""
    base_url = gateway.hosts[0]
    findings = [checks.check_notify_url(notify_url, base_url, needs_https=True)]
    if certificate := gateway.keyring.certificate:
        findings.append(checks.check_expiry("certificate", certificate, gateway.clock()))
    reply = await gateway.send("GET", probe_path, None, until=from_now(gateway.deadline))
    if not isinstance(reply, Reply):
        return [*findings, checks.unreachable(base_url, reply)]
    findings.append(Finding("ok", "reachable", f"{base_url} answers."))
    findings.append(checks.check_clock(reply.headers, gateway.clock()))
    code = code_of(reply, fields_of(reply))
    if codes.plain(code) != "ORDERNOTEXIST":
        advice = _ADVICE.get(codes.plain(code), "Check base_url, and try again.")
        return [*findings, Finding("problem", "signature", f"A query drew {code}. {advice}")]
    findings.append(Finding("ok", "signature", "WeChat Pay accepts our signature."))
    findings += await _check_certificates(gateway)
    if gateway.keyring.public_key_id:
        findings.append(await _check_public_key(gateway, reply))
    return findings


async def _check_certificates(gateway: WechatGateway) -> list[Finding]:
    fault = await gateway.fetch_certificates(from_now(gateway.deadline))
    listed = gateway.keyring.platform_certificates.values()
    if fault is None and listed:
        last = max(listed, key=lambda certificate: certificate.not_valid_after_utc)
        decrypts = Finding("ok", "api_v3_key", "It decrypts the platform certificates.")
        if gateway.keyring.public_key_id:
            return [decrypts]
        return [
            decrypts,
            Finding("ok", "verification", "Replies verify with the platform certificates."),
            checks.check_expiry("platform_certificate", last, gateway.clock()),
        ]
    code = fault.code if fault else "an empty list"
    if code == "WRONG_API_V3_KEY":
        text = "It is not the key that WeChat Pay encrypts with. Copy APIv3密钥, not the v2 key."
        return [Finding("problem", "api_v3_key", text)]
    if gateway.keyring.public_key_id:
        text = f"No platform certificate to test it on ({code}). See that a callback is accepted."
        return [Finding("warning", "api_v3_key", text)]
    text = f"No platform certificate was obtained ({code}). Set public_key and public_key_id."
    return [Finding("problem", "verification", text)]


async def _check_public_key(gateway: WechatGateway, probe: Reply) -> Finding:
    until, reply = from_now(gateway.deadline), probe
    if "wechatpay-signature" not in probe.headers:  # An error need not be signed; an echo is.
        echo = await gateway.send("POST", "/v3/security/echo", {"echo_message": "ok"}, until=until)
        if not isinstance(echo, Reply):
            return checks.unreachable(gateway.hosts[0], echo)
        reply = echo
    try:
        await gateway.verify(reply.headers, reply.body, until)
    except Unreadable as error:
        fix = "Download the WeChat Pay public key (微信支付公钥) again, and copy its public_key_id."
        return Finding("problem", "verification", f"A reply was refused: {error}. {fix}")
    return Finding("ok", "verification", "Replies verify with public_key.")
