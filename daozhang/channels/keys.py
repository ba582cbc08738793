"""RSA keys and certificates, in every form that the channels' portals hand out."""

import base64
import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey, RSAPublicKey
from pydantic import SecretStr

T = TypeVar("T")

_PEM_BLOCK = re.compile(r"-----BEGIN [A-Z0-9 ]+-----(.*?)-----END", re.DOTALL)
_LINE_BREAK = re.compile(r"\\[nr]|[\s\ufeff]")  # An environment variable may spell them out.
_PADDING = padding.PKCS1v15()
_SHA256 = hashes.SHA256()
_MIN_BITS = 2048
_UNLOADABLE = (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion)


def load(field: str, secret: SecretStr, loader: Callable[[str], T]) -> T:
    """Load a setting. Raises ValueError, naming the field and never quoting its value."""
    try:
        return loader(secret.get_secret_value())
    except ValueError as error:
        raise ValueError(f"{field}: {error}") from None


def _blocks(text: str) -> list[bytes]:
    """The DER of each PEM block, or of bare base64. Labels are ignored: they are often wrong."""
    blocks = _PEM_BLOCK.findall(text) or [text]
    try:
        return [base64.b64decode(_LINE_BREAK.sub("", block), validate=True) for block in blocks]
    except ValueError:
        raise ValueError(
            'is neither PEM nor base64; give the content of the file, or {file = "path"}'
        ) from None


@lru_cache(maxsize=256)
def private_key(text: str) -> RSAPrivateKey:
    der = _blocks(text)[0]
    try:
        key = serialization.load_der_private_key(der, password=None)
    except _UNLOADABLE:
        raise ValueError(
            "is not a private key; give the PKCS#1 or PKCS#8 private key, without a password"
        ) from None
    if not isinstance(key, RSAPrivateKey) or key.key_size < _MIN_BITS:
        raise ValueError(f"must be an RSA key of at least {_MIN_BITS} bits")
    return key


@lru_cache(maxsize=256)
def public_key(text: str) -> RSAPublicKey:
    der = _blocks(text)[0]
    try:
        key = serialization.load_der_public_key(der)
    except _UNLOADABLE:
        raise ValueError(
            "is not a public key; download the channel's public key from its portal"
        ) from None
    if not isinstance(key, RSAPublicKey):
        raise ValueError("must be an RSA key")
    return key


@lru_cache(maxsize=256)
def certificates(text: str) -> tuple[x509.Certificate, ...]:
    """The RSA certificates of a file, in order. Alipay's root bundle has others, which may not
    even load."""
    found = []
    for der in _blocks(text):
        try:
            certificate = x509.load_der_x509_certificate(der)
            if isinstance(certificate.public_key(), RSAPublicKey):
                found.append(certificate)
        except _UNLOADABLE:
            continue
    if not found:
        raise ValueError("holds no RSA certificate; download the certificate from the portal")
    return tuple(found)


def key_of(certificate: x509.Certificate) -> RSAPublicKey:
    key = certificate.public_key()
    assert isinstance(key, RSAPublicKey)  # `certificates` lets no other kind through.
    return key


def own_certificate(field: str, secret: SecretStr, key: RSAPrivateKey) -> x509.Certificate:
    certificate = load(field, secret, certificates)[0]
    if key_of(certificate) != key.public_key():
        raise ValueError(
            f"{field}: does not match private_key; use the key that was made with this certificate"
        )
    return certificate


def sign(key: RSAPrivateKey, message: bytes) -> str:
    return base64.b64encode(key.sign(message, _PADDING, _SHA256)).decode()


def verifies(key: RSAPublicKey, signature: str | bytes, message: bytes) -> bool:
    try:
        key.verify(base64.b64decode(signature, validate=True), message, _PADDING, _SHA256)
    except (InvalidSignature, ValueError):
        return False
    return True
