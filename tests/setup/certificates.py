"""An authority, and certificates from it."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM
_SIGNS_CERTIFICATES = x509.KeyUsage(True, False, False, False, False, True, True, False, False)


def issue(name, issuer=None, days_ago=0):
    key, subject = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string(f"CN={name}"),
    )
    signer, above = (issuer[0], issuer[1].subject) if issuer else (key, subject)
    now, day = datetime.now(UTC) - timedelta(days_ago), timedelta(days=1)
    draft = x509.CertificateBuilder(
        above, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
    )
    draft = draft.add_extension(x509.BasicConstraints(not issuer, None), critical=True)
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
    # From 3.13 on, Python refuses a chain without these.
    own_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    signers_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    draft = draft.add_extension(own_id, critical=False).add_extension(signers_id, critical=False)
    if not issuer:
        draft = draft.add_extension(_SIGNS_CERTIFICATES, critical=True)
    return key, draft.sign(signer, hashes.SHA256())


def pems(pair):
    key = pair[0].private_bytes(
        PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return key.decode(), pair[1].public_bytes(PEM).decode()


AUTHORITY = issue("authority")
TRUST = {"server_ca": pems(AUTHORITY)[1], "server_name": "temporal.test"}
