"""A password, a certificate, and the sign-in screen."""

import subprocess

PASSWORD = "correct horse ß&=+"


def certificate_in(folder):
    """A self-signed one for this machine, and its key."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1,IP:0.0.0.0"
    subprocess.run([*command.split(), "-out", certificate, "-keyout", key], check=True)
    return certificate, key


def sign_in_at(page, name, password=PASSWORD):
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Password").fill(password)
    page.keyboard.press("Enter")
