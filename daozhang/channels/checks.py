"""The checks of an account that both channels share."""

import ipaddress
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

from cryptography import x509

from daozhang.channels.base import Finding
from daozhang.model.clock import DAY
from daozhang.model.outcomes import NotSent, Unknown

PROBE_NUMBER = "DZdoctor"  # Reserved by its prefix, and too short for a digest: never an order.

_EXPIRY_NOTICE = 30 * DAY
_SKEW_WARNING = 30
_SKEW_LIMIT = 300
_MAX_URL_LENGTH = 255


def unreachable(base_url: str, outcome: NotSent | Unknown) -> Finding:
    fix = "Check base_url, DNS and that the firewall lets this machine out."
    return Finding("problem", "reachable", f"No answer from {base_url} ({outcome.code}). {fix}")


def check_expiry(name: str, certificate: x509.Certificate, now: float) -> Finding:
    end = certificate.not_valid_after_utc
    left = end.timestamp() - now
    fix = "Get a new one from the channel's portal."
    if left <= 0:
        return Finding("problem", name, f"It expired on {end:%Y-%m-%d}. {fix}")
    if left < _EXPIRY_NOTICE:
        return Finding("warning", name, f"It expires on {end:%Y-%m-%d}. {fix}")
    return Finding("ok", name, f"It is valid until {end:%Y-%m-%d}.")


def check_clock(headers: Mapping[str, str], now: float) -> Finding:
    try:
        stamp = headers.get("wechatpay-timestamp")
        theirs = int(stamp) if stamp else parsedate_to_datetime(headers["date"]).timestamp()
        skew = abs(now - theirs)
    except (KeyError, ValueError, OverflowError):
        return Finding("warning", "clock", "The channel's reply has no time to compare with.")
    text = f"This machine's clock is {skew:.0f} s from the channel's."
    if skew < _SKEW_WARNING:
        return Finding("ok", "clock", text)
    text += " Turn on NTP: messages are refused from 5 minutes off."
    return Finding("warning" if skew < _SKEW_LIMIT else "problem", "clock", text)


def check_notify_url(notify_url: str, base_url: str, *, needs_https: bool) -> Finding:
    """A channel that runs nearby, as the sandbox does, may call any address."""
    url, fault = urlsplit(notify_url), None
    remote = _is_public(urlsplit(base_url).hostname or "")
    if url.query or url.fragment or len(url.path) < 2 or len(notify_url) > _MAX_URL_LENGTH:
        fault = f"It needs a path, no query string and at most {_MAX_URL_LENGTH} characters"
    elif remote and not _is_public(url.hostname or ""):
        fault = "The channel cannot reach that host; give an address on the internet"
    elif remote and needs_https and url.scheme != "https":
        fault = "It must use HTTPS"
    if fault:
        return Finding("problem", "notify_url", f"{notify_url} would be refused. {fault}.")
    return Finding("ok", "notify_url", f"{notify_url} has a form that the channel accepts.")


def _is_public(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_global
    except ValueError:
        return "." in host and not host.endswith((".local", ".localhost", ".internal", ".test"))
