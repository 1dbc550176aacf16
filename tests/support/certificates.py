"""A private certificate authority for servers on loopback."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def certify(folder):
    """Writes ca.pem, and server.pem with a certificate for loopback that it signed."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    today, pem = datetime.now(UTC), serialization.Encoding.PEM

    def signed(name, subject_key, extension):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={part}") for part in ("authority", name))
        dates = (today - timedelta(days=1), today + timedelta(days=1))
        draft = x509.CertificateBuilder(issuer, subject, subject_key.public_key(), x509.random_serial_number(), *dates)
        return draft.add_extension(extension, critical=False).sign(ca_key, hashes.SHA256()).public_bytes(pem)

    (folder / "ca.pem").write_bytes(signed("authority", ca_key, x509.BasicConstraints(True, None)))
    certificate = signed("server", key, x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "server.pem").write_bytes(certificate + private)
