"""Where our servers may listen, and which hosts they answer to."""

import ipaddress
import socket

from rollouts.errors import UserError

KEY = "METAREASON_API_KEY"


def bound(host: str, port: int, has_key: bool) -> socket.socket:
    """Returns a socket that listens at the address. Call it before any model starts, so a taken port shows at once."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)[0]
        if not (has_key or ipaddress.ip_address(address[0]).is_loopback):
            raise UserError(f"--host {host}: anyone on the network could use the model; set {KEY} first")
        listener = socket.socket(family)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(2048)  # Until then, another server could bind to the same port.
    except (OSError, OverflowError) as error:
        raise UserError(f"cannot listen on {host}:{port}: {error}") from error
    return listener


def is_local(host: str) -> bool:
    """Returns whether a request's host is this machine, by a name that no web page can own."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
