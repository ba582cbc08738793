"""The merchants that the sandbox knows."""

from dataclasses import dataclass
from typing import Literal

Channel = Literal["wechat", "alipay"]


@dataclass(frozen=True)
class Account:
    name: str
    channel: Channel
    signer: str
    """The account whose key signs the requests: itself, or its service provider."""
    merchant_id: str
    """WeChat's mchid (the provider's in partner mode), or Alipay's seller id."""
    app_id: str
    certificate_mode: bool = False
    delegation: str | None = None
    """WeChat's sub_mchid, or Alipay's app_auth_token."""


_WECHAT_PROVIDER = ("wechat_provider", "1900000003", "wx0000000000000003")
_ISV_APP = "2021000000000003"

ACCOUNTS = {
    account.name: account
    for account in (
        Account("wechat", "wechat", "wechat", "1900000001", "wx0000000000000001"),
        Account(
            "wechat_certificates",
            "wechat",
            "wechat_certificates",
            "1900000002",
            "wx0000000000000002",
            certificate_mode=True,
        ),
        Account("wechat_provider", "wechat", *_WECHAT_PROVIDER),
        Account("wechat_partner", "wechat", *_WECHAT_PROVIDER, delegation="1900000031"),
        Account("wechat_partner_2", "wechat", *_WECHAT_PROVIDER, delegation="1900000032"),
        Account(
            "alipay",
            "alipay",
            "alipay",
            "2088000000000001",
            "2021000000000001",
            certificate_mode=True,
        ),
        Account(
            "alipay_public_key",
            "alipay",
            "alipay_public_key",
            "2088000000000002",
            "2021000000000002",
        ),
        Account("alipay_provider", "alipay", "alipay_provider", "2088000000000003", _ISV_APP),
        *(
            Account(name, "alipay", "alipay_provider", seller, _ISV_APP, delegation=token)
            for name, seller, token in (
                ("alipay_isv", "2088000000000031", "202601BB" + "31" * 16),
                ("alipay_isv_2", "2088000000000032", "202601BB" + "32" * 16),
            )
        ),
    )
}
SIGNERS = [account for account in ACCOUNTS.values() if account.delegation is None]


def family(account: Account) -> list[Account]:
    """The accounts that share this one's key: a provider and its sub-merchants."""
    return [other for other in ACCOUNTS.values() if other.signer == account.signer]
