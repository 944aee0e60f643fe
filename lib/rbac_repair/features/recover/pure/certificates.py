"""Reading certificates, and making the admin's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID

from rbac_repair.model.subject import MASTERS

LONGEST = timedelta(hours=1)
_CLOCK_SKEW = timedelta(minutes=1)
_PEM = serialization.Encoding.PEM
SigningKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey


@dataclass(frozen=True, repr=False)
class Signer:
    certificate: x509.Certificate
    key: SigningKey


def certificates_in(text: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(text.encode())
    except ValueError:
        return []


def key_in(text: str) -> SigningKey | None:
    """None if there is no key, or it is encrypted."""
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := serialization.load_pem_private_key(text.encode(), None), SigningKey):
            return key
    return None


def as_pem(certificates: Iterable[x509.Certificate]) -> bytes:
    return b"".join(each.public_bytes(_PEM) for each in certificates)


def vouched_for(certificate: x509.Certificate, trusted: Sequence[x509.Certificate]) -> bool:
    """Whether one of the trusted ones is the same holder of the same key, or has signed it."""
    for each in trusted:
        if (each.subject, each.public_key()) == (certificate.subject, certificate.public_key()):
            return True
        with suppress(ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
            certificate.verify_directly_issued_by(each)
            return True
    return False


def names_in(certificate: x509.Certificate) -> list[str]:
    """The host names and then the addresses that a server's certificate is for."""
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return []
    hosts = (name for name in names.get_values_for_type(x509.DNSName) if "*" not in name)
    return [*hosts, *map(str, names.get_values_for_type(x509.IPAddress))]


def admin_certificate(signer: Signer, user: str, now: datetime, end: datetime) -> tuple[x509.Certificate, bytes]:
    """A client's certificate in system:masters, and its new key as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name(
        [
            x509.NameAttribute(x509.NameOID.ORGANIZATION_NAME, MASTERS),
            x509.NameAttribute(x509.NameOID.COMMON_NAME, user),
        ]
    )
    start = max(now - _CLOCK_SKEW, end - LONGEST).replace(tzinfo=None)
    only_signatures = x509.KeyUsage(True, *[False] * 8)
    certificate = (
        x509.CertificateBuilder(
            signer.certificate.subject,
            name,
            key.public_key(),
            x509.random_serial_number(),
            start,
            end.replace(tzinfo=None),
        )
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(only_signatures, critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False)
        .sign(signer.key, None if isinstance(signer.key, ed25519.Ed25519PrivateKey) else hashes.SHA256())
    )
    return certificate, key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
