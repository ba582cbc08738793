"""One merchant's keys: its own, WeChat Pay's by serial, and the APIv3 keys."""

import base64
from collections.abc import Iterable

from cryptography import x509
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import SecretStr

from daozhang.channels import keys
from daozhang.channels.fields import Fields, Unreadable, optional, required, section
from daozhang.channels.http import MAX_MESSAGE_BYTES
from daozhang.config.accounts import WechatSettings

PUBLIC_KEY_PREFIX = "PUB_KEY_ID_"
MAX_ENCRYPTED_BYTES = 214  # What OAEP fits into a 2048-bit key.
_API_V3_KEY_LENGTH = 32
_OAEP = padding.OAEP(padding.MGF1(hashes.SHA1()), hashes.SHA1(), None)  # WeChat's choice of hash.


def decrypt(api_v3_keys: Iterable[bytes], resource: Fields) -> bytes:
    nonce = required(resource, "nonce").encode()
    associated = (optional(resource, "associated_data") or "").encode()
    ciphertext = required(resource, "ciphertext", MAX_MESSAGE_BYTES)
    for key in api_v3_keys:
        try:
            return AESGCM(key).decrypt(nonce, base64.b64decode(ciphertext), associated)
        except (InvalidTag, ValueError):
            continue
    raise Unreadable("it does not decrypt with api_v3_key", "WRONG_API_V3_KEY")


def encrypt(key: RSAPublicKey, text: str) -> str:
    return base64.b64encode(key.encrypt(text.encode(), _OAEP)).decode()


def listed_certificates(
    api_v3_keys: Iterable[bytes], listing: Fields
) -> dict[str, x509.Certificate]:
    """The platform certificates in a download. Only WeChat Pay can encrypt for the APIv3 key."""
    entries = listing.get("data")
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise Unreadable("the list of certificates is malformed")
    found = {}
    for entry in entries:
        pem = decrypt(api_v3_keys, section(entry, "encrypt_certificate"))
        try:
            found[required(entry, "serial_no").upper()] = keys.certificates(pem.decode())[0]
        except ValueError:
            continue  # An SM2 certificate, which signs nothing that we are sent.
    return found


class Keyring:
    def __init__(self, settings: WechatSettings) -> None:
        self.private_key = keys.load("private_key", settings.private_key, keys.private_key)
        self.certificate = (
            keys.own_certificate("certificate", settings.certificate, self.private_key)
            if settings.certificate
            else None
        )
        self.serial = self._own_serial(settings.certificate_serial)
        self.api_v3_keys = [
            keys.load("api_v3_key", settings.api_v3_key, _api_v3_key),
            *(keys.load("old_api_v3_keys", old, _api_v3_key) for old in settings.old_api_v3_keys),
        ]
        self.platform_certificates: dict[str, x509.Certificate] = {}
        self.public_key_id = settings.public_key_id
        self._by_serial = {
            key_id.upper(): self._wechat_key("old_public_keys", old)
            for key_id, old in settings.old_public_keys.items()
        }
        if (settings.public_key is None) != (settings.public_key_id is None):
            raise ValueError(
                "public_key, public_key_id: set both, or neither to use platform certificates"
            )
        if settings.public_key is not None and settings.public_key_id is not None:
            if not settings.public_key_id.startswith(PUBLIC_KEY_PREFIX):
                raise ValueError(f"public_key_id: copy all of it, from {PUBLIC_KEY_PREFIX} on")
            key = self._wechat_key("public_key", settings.public_key)
            self._by_serial[settings.public_key_id.upper()] = key

    def find(self, serial: str) -> RSAPublicKey | None:
        return self._by_serial.get(serial.upper())

    def add(self, certificates: dict[str, x509.Certificate]) -> None:
        """Nothing is ever dropped: a callback may be signed with a key that is no longer listed."""
        self.platform_certificates |= certificates
        self._by_serial |= {serial: keys.key_of(new) for serial, new in certificates.items()}

    def encryption_serial(self, now: float) -> str | None:
        """The public key, or else the certificate that took effect last."""

        def rank(serial: str) -> tuple[bool, float]:
            start = self.platform_certificates[serial].not_valid_before_utc.timestamp()
            return start <= now, start

        return self.public_key_id or max(self.platform_certificates, key=rank, default=None)

    def _own_serial(self, stated: str | None) -> str:
        if self.certificate is None:
            if stated is None:
                raise ValueError("certificate: give apiclient_cert.pem, or certificate_serial")
            return stated.upper()
        number = self.certificate.serial_number
        serial = number.to_bytes((number.bit_length() + 7) // 8).hex().upper()
        if stated is not None and stated.upper().lstrip("0") != serial.lstrip("0"):
            raise ValueError(f"certificate_serial: the certificate's is {serial}; remove this one")
        return serial

    def _wechat_key(self, field: str, secret: SecretStr) -> RSAPublicKey:
        key = keys.load(field, secret, keys.public_key)
        if key == self.private_key.public_key():
            raise ValueError(
                f"{field}: this is the merchant's own public key, not WeChat Pay's; "
                "download the WeChat Pay public key (微信支付公钥) from the portal"
            )
        return key


def _api_v3_key(text: str) -> bytes:
    if len(text) != _API_V3_KEY_LENGTH or not text.isascii():
        raise ValueError(
            f"must be the {_API_V3_KEY_LENGTH} characters set as APIv3密钥 in the portal, "
            f"but has {len(text)}"
        )
    return text.encode()
