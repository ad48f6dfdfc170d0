"""The rule for plain HTTP: it is for the loopback, unless the user says that something else protects the link."""

import ipaddress
import os

import httpx

from ramet.errors import InvalidRequest

_VARIABLE = "RAMET_ALLOW_PLAINTEXT"
_LOOPBACK = (ipaddress.ip_network("127.0.0.0/8"), ipaddress.ip_network("::1"))


def is_loopback(host: str) -> bool:
    """Says whether a host is localhost, in 127.0.0.0/8, or ::1. It looks up no name."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return any(address in network for network in _LOOPBACK)


def _allowed_by_environment() -> bool:
    value = os.environ.get(_VARIABLE, "").strip()
    if value.lower() not in ("1", "true", "", "0", "false"):
        raise InvalidRequest(f"{_VARIABLE} is {value!r}", "Set it to 1, or unset it.")
    return value.lower() in ("1", "true")


def refuse_plaintext(url: httpx.URL, allow: bool | None) -> None:
    """Raises for a URL that would expose the key. If `allow` is None, the environment decides."""
    if allow is None:
        allow = _allowed_by_environment()
    # A text such as "false" is not consent.
    if url.scheme == "http" and not is_loopback(url.host) and allow is not True:
        raise InvalidRequest(
            f"plain HTTP to {url.netloc.decode()} would send the API key in the clear",
            "Use an https:// URL, which `ramet serve --tls` provides. If something else protects the link, "
            f"such as a VPN, give allow_plaintext=True or set {_VARIABLE}=1.",
        )
