"""Where the API listens."""

import socket
from ipaddress import ip_address

LOOPBACK = "127.0.0.1"


def free_port(host: str, port: int) -> int:
    """Return `port` if it is free, or any free port for 0. Raises `OSError` if it is taken."""
    with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as server:
        return int(server.getsockname()[1])


_reservations: list[socket.socket] = []


def reserve_port(host: str, port: int) -> int:
    """Like `free_port`, but no other service that starts before this one listens can have it too.

    This process holds the UDP port of that number, which leaves the TCP port free for the server.
    """
    token = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
    _reservations.append(token)
    token.bind((host, port := free_port(host, port)))
    return port


def exposure(host: str) -> str | None:
    """A warning if the network can reach an API that listens on `host`."""
    if ip_address(host).is_loopback:
        return None
    return (
        f"The API is open to the network on {host}, without TLS, so secrets and tokens travel as plain text. "
        "Let only a reverse proxy with TLS reach it."
    )


def url_of(host: str, port: int) -> str:
    """Where this machine reaches a server that listens there."""
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
