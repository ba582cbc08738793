"""The settings of one merchant account at one channel."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, PositiveFloat, PositiveInt, StringConstraints

from daozhang.config.values import BaseUrl, Secret, Section
from daozhang.model.requests import PayeeIdType
from daozhang.model.states import Scene


class AccountSettings(Section):
    base_url: BaseUrl
    app_id: str
    app_ids: dict[Scene, str] = {}
    private_key: Secret

    number_prefix: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9]{0,8}$")] = ""
    foreign_prefixes: list[Annotated[str, StringConstraints(min_length=1)]] = []
    managed_from: AwareDatetime | None = None
    late_payment: Literal["refund", "accept"] = "refund"

    transfer_scene: str | None = None
    transfer_report: dict[str, str] = {}
    transfer_max_fen: PositiveInt = 500_000
    transfer_daily_max_fen: PositiveInt = 5_000_000
    transfer_approval_above_fen: Annotated[int, Field(ge=0)] = 20_000

    calls_per_second: dict[str, PositiveFloat] = {}


class WechatSettings(AccountSettings):
    channel: Literal["wechat"]
    base_url: BaseUrl = "https://api.mch.weixin.qq.com"
    backup_url: BaseUrl | None = None  # Defaults to WeChat's backup host with the real base_url.
    mch_id: str
    certificate: Secret | None = None
    certificate_serial: str | None = None
    api_v3_key: Secret
    old_api_v3_keys: list[Secret] = []
    public_key: Secret | None = None
    public_key_id: str | None = None
    old_public_keys: dict[str, Secret] = {}
    sub_mch_id: str | None = None
    sub_app_id: str | None = None


class AlipaySettings(AccountSettings):
    channel: Literal["alipay"]
    base_url: BaseUrl = "https://openapi.alipay.com"
    seller_id: str
    alipay_public_key: Secret | None = None
    old_alipay_public_keys: list[Secret] = []
    app_certificate: Secret | None = None
    alipay_certificate: Secret | None = None
    root_certificate: Secret | None = None
    app_auth_token: Secret | None = None
    qr_product: Literal["FACE_TO_FACE_PAYMENT", "QR_CODE_OFFLINE"] = "FACE_TO_FACE_PAYMENT"
    transfer_method: Literal["uni", "legacy"] = "uni"
    payee_id_type: PayeeIdType | None = None  # Unset, the shape of each id decides.


AnyAccountSettings = Annotated[WechatSettings | AlipaySettings, Field(discriminator="channel")]
