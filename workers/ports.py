"""Finds free ports, and says plainly when one is not."""

import errno
import secrets
import socket

HOST = "127.0.0.1"
# Below the ports that the system hands to outgoing connections, which could take one at any time.
_RANGE = range(10_000, 32_000)


def require_free(host: str, port: int, purpose: str) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = f"port {port}, for {purpose}, is in use; free it, or choose another --port"
        else:
            message = f"cannot listen on {host}:{port} for {purpose}: {error.strerror}"
        raise OSError(message) from None


def free_ports(count: int) -> int:
    """The first of `count` loopback ports in a row."""
    for _ in range(100):
        first = secrets.choice(_RANGE)
        try:
            for port in range(first, first + count):
                require_free(HOST, port, "a server")
        except OSError:
            continue
        return first
    raise OSError(f"found no {count} free ports in a row on {HOST}")
