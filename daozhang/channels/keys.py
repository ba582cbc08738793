"""RSA keys and certificates, in every form that the channels' portals and tools hand out."""

import base64
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey, RSAPublicKey
from cryptography.hazmat.primitives.serialization import pkcs12
from pydantic import SecretStr

from daozhang.config.accounts import AccountSettings
from daozhang.config.mistakes import at
from daozhang.config.typed import stray_character
from daozhang.model.messages import message, said_by

T = TypeVar("T")

_PEM_BLOCK = re.compile(r"-----BEGIN [A-Z0-9 ]+-----(.*?)-----END [A-Z0-9 ]*-*", re.DOTALL)
_LINE_BREAK = re.compile(r"\\[nr]|[\s\ufeff]")  # An environment variable may spell them out.
_P12_START = re.compile(rb"\x30(\x80|\x82..|\x83...)\x02\x01\x03\x30", re.DOTALL)  # Version 3.
_PADDING = padding.PKCS1v15()
_SHA256 = hashes.SHA256()
_MIN_BITS = 2048
_UNLOADABLE = (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion)


@dataclass
class _Contents:
    """What a file holds, in order. Labels are ignored: they are often wrong."""

    private_keys: list[object] = field(default_factory=list)  # None for a kind that cannot load.
    public_keys: list[object] = field(default_factory=list)
    certificates: list[x509.Certificate] = field(default_factory=list)  # Only those of RSA keys.
    locked: bool = False

    def add(self, der: bytes, password: bytes | None) -> None:
        if _P12_START.match(der):
            return self._add_p12(der, password)
        with suppress(*_UNLOADABLE):  # Alipay's root bundle has some that do not load.
            return self._add_certificate(x509.load_der_x509_certificate(der))
        with suppress(*_UNLOADABLE):
            return self.public_keys.append(serialization.load_der_public_key(der))
        return self.add_private_key(partial(serialization.load_der_private_key, der), password)

    def add_private_key(
        self, load: Callable[[bytes | None], object], password: bytes | None
    ) -> None:
        try:
            self.private_keys.append(load(None))
        except UnsupportedAlgorithm:
            self.private_keys.append(None)
        except TypeError:  # It is encrypted.
            try:
                self.private_keys.append(load(password))
            except _UNLOADABLE:
                self.locked = True
        except ValueError:
            return

    def _add_p12(self, der: bytes, password: bytes | None) -> None:
        for attempt in (password, None):
            with suppress(*_UNLOADABLE):
                key, own, others = pkcs12.load_key_and_certificates(der, attempt)
                self.private_keys += [key] if key else []
                for certificate in filter(None, (own, *others)):
                    self._add_certificate(certificate)
                return
        self.locked = True

    def _add_certificate(self, certificate: x509.Certificate) -> None:
        with suppress(*_UNLOADABLE):
            if isinstance(certificate.public_key(), RSAPublicKey):
                self.certificates.append(certificate)

    def require_opened(self) -> None:
        if self.locked:
            raise ValueError(
                message(
                    "does not open with the password, or is damaged; set private_key_password. "
                    "That of WeChat Pay's p12 is the merchant number it was issued to, so check "
                    "mch_id too"
                )
            )

    def described(self) -> str:
        if self.private_keys:
            return message("it is a private key")
        if self.locked:
            return message("it is a p12 or an encrypted key")
        if self.certificates:
            return message("it is a certificate")
        if self.public_keys:
            return message("it is a public key")
        return message("it is cut short, or is something else, such as a CSR")


def load(setting: str, secret: SecretStr, loader: Callable[[str], T]) -> T:
    """Load a setting. Raises ValueError, naming the setting and never quoting its value."""
    try:
        return loader(secret.get_secret_value())
    except ValueError as error:
        raise ValueError(at(setting, said_by(error))) from None


@lru_cache(maxsize=256)
def _contents(text: str, password: str | None) -> _Contents:
    """Of PEM blocks in any order, or of bare base64."""
    contents, secret = _Contents(), password.encode() if password else None
    for pem, body in [(m[0], m[1]) for m in _PEM_BLOCK.finditer(text)] or [("", text)]:
        if "Proc-Type:" in body:  # OpenSSL's older encryption, which exists only as PEM.
            load = partial(serialization.load_pem_private_key, pem.encode())
            contents.add_private_key(load, secret)
        else:
            contents.add(_decoded(_LINE_BREAK.sub("", body)), secret)
    return contents


def _decoded(body: str) -> bytes:
    try:
        return base64.b64decode(body, validate=True)
    except ValueError:
        if stray := stray_character(body):
            raise ValueError(stray) from None
        if re.fullmatch(r"(-+BEGIN[A-Z0-9]+-+)?MI[A-Za-z0-9+/=]+", body):
            raise ValueError(message("is cut short; copy the whole of it again")) from None
        raise ValueError(
            message(
                "is neither PEM nor base64; give the content of the file and nothing else, or "
                '{{file = "path"}}'
            )
        ) from None


def private_key(text: str, password: str | None = None) -> RSAPrivateKey:
    contents = _contents(text, password)
    if not contents.private_keys:
        contents.require_opened()
        raise ValueError(
            message(
                "is not a private key ({what}); give WeChat Pay's apiclient_key.pem or "
                "apiclient_cert.p12, or the private key that Alipay's key tool made",
                what=contents.described(),
            )
        )
    key, *others = contents.private_keys
    if others:
        raise ValueError(message("holds several private keys; keep only the one in use"))
    if not isinstance(key, RSAPrivateKey) or key.key_size < _MIN_BITS:
        raise ValueError(
            message(
                "must be an RSA key of at least {bits} bits; in Alipay's key tool choose RSA2, "
                "not SM2",
                bits=_MIN_BITS,
            )
        )
    return key


def public_key(text: str) -> RSAPublicKey:
    contents = _contents(text, None)
    if not contents.public_keys:
        raise ValueError(
            message(
                "is not a public key ({what}); download the channel's public key from its portal",
                what=contents.described(),
            )
        )
    if not isinstance(key := contents.public_keys[0], RSAPublicKey):
        raise ValueError(message("must be an RSA key"))
    return key


def public_or_certified_key(text: str) -> RSAPublicKey:
    held = _contents(text, None).certificates
    return key_of(held[0]) if held else public_key(text)


def certificates(text: str, password: str | None = None) -> tuple[x509.Certificate, ...]:
    """The RSA certificates of a file, in order."""
    contents = _contents(text, password)
    if not contents.certificates:
        contents.require_opened()
        raise ValueError(
            message(
                "holds no RSA certificate ({what}); download the certificate from the portal",
                what=contents.described(),
            )
        )
    return tuple(contents.certificates)


def key_of(certificate: x509.Certificate) -> RSAPublicKey:
    key = certificate.public_key()
    assert isinstance(key, RSAPublicKey)  # `certificates` lets no other kind through.
    return key


class OwnKey:
    """The setting `private_key`, whose file may hold the key's certificate as well."""

    def __init__(self, settings: AccountSettings, usual_password: str | None = None) -> None:
        stated = settings.private_key_password
        self._password = stated.get_secret_value() if stated else usual_password
        self._file = settings.private_key
        self.key = load("private_key", self._file, partial(private_key, password=self._password))

    def certificate(self, setting: str, secret: SecretStr | None) -> x509.Certificate | None:
        """The one in `secret`, or failing that setting, any that came with the key."""
        if secret is None:
            return self._among(
                _contents(self._file.get_secret_value(), self._password).certificates
            )
        if own := self._among(
            load(setting, secret, partial(certificates, password=self._password))
        ):
            return own
        fault = message(
            "does not match private_key; use the key that was made with this certificate"
        )
        raise ValueError(at(setting, fault))

    def _among(self, held: Iterable[x509.Certificate]) -> x509.Certificate | None:
        """A renewed certificate may have the same key as the old one."""
        own = (one for one in held if key_of(one) == self.key.public_key())
        return max(own, key=lambda one: one.not_valid_after_utc, default=None)


def sign(key: RSAPrivateKey, content: bytes) -> str:
    return base64.b64encode(key.sign(content, _PADDING, _SHA256)).decode()


def verifies(key: RSAPublicKey, signature: str | bytes, content: bytes) -> bool:
    try:
        key.verify(base64.b64decode(signature, validate=True), content, _PADDING, _SHA256)
    except (InvalidSignature, ValueError):
        return False
    return True
