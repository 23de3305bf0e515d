"""Where the server listens. Whatever other machines can reach needs sign-in and TLS."""

import socket
import ssl
from dataclasses import dataclass
from pathlib import Path

from gliomark.errors import InputError
from gliomark.server.guards import is_loopback
from gliomark.workspace.accounts import Accounts


@dataclass(frozen=True)
class Listening:
    host: str
    port: int
    certificate: Path | None = None
    key: Path | None = None
    tunnel_port: int | None = None

    def __post_init__(self) -> None:
        for port in (self.port, self.tunnel_port or 0):
            if not 0 <= port < 2**16:
                raise InputError(f"{port} is not a port number.")
        if self.key and not self.certificate:
            raise InputError("--tls-key needs --tls-cert.")
        if self.certificate:
            try:
                context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
                context.load_cert_chain(self.certificate, self.key, password="")
            except OSError as error:
                raise InputError(
                    f"{self.certificate} and its key cannot be used ({error.strerror}). They must "
                    "be PEM files that belong together, and the key must have no passphrase."
                ) from error

    def check(self, workspace: Path, *, has_proxy: bool) -> None:
        is_open = not is_loopback(self.host)
        if (is_open or has_proxy) and not Accounts(workspace).exist():
            raise InputError(
                "A server that other machines can reach needs sign-in. Add a user: gliomark users "
                f"add NAME --role administrator --workspace {workspace}\nOr keep it on 127.0.0.1 "
                f"and use a tunnel: ssh -L {self.port}:127.0.0.1:{self.port} SERVER"
            )
        if is_open and not (self.certificate or has_proxy):
            raise InputError(
                f"On {self.host}, passwords and scans would cross the network unencrypted. Give "
                "--tls-cert and --tls-key, or --behind-proxy if a proxy does TLS."
            )


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"Port {port} cannot be used: {error.strerror}. Try another.") from error
    # Accepted connections inherit this. Without it, small replies wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
