"""Finds where the daemon is, and reads what its answers and failures mean."""

import json
import os
import ssl
from pathlib import Path
from typing import TypeVar

import httpx
import msgspec

from ramet._plaintext import is_loopback, refuse_plaintext
from ramet._private import PrivateDaemon, find_home
from ramet._retry import Lost, TimedOut
from ramet.errors import InvalidRequest, RametError, RateLimited, Unavailable
from ramet.models import Failure

T = TypeVar("T")
LocalPath = str | os.PathLike[str]

_REFUSAL_WAIT_SECONDS = 1


def _setting(given: LocalPath | None, variable: str) -> str:
    """Returns the given value or else the environment variable's, without space at its ends."""
    return os.fspath(given or os.environ.get(variable, "")).strip()


def _read_certificates(path: str) -> str:
    """Returns a PEM file's text, which may have a byte-order mark or be in UTF-16."""
    saved = Path(path).read_bytes()
    # The ssl module takes only ASCII, and nothing but a comment can hold another character.
    text = saved.decode(json.detect_encoding(saved), "ignore").encode("ascii", "ignore").decode()
    if not text:
        # The ssl module would trust the system's certificates instead.
        raise ValueError("the file is empty")
    return text


class Endpoint:
    """Where one daemon is, and what every request to it carries. It sends nothing itself.

    `base` is the URL that paths are appended to, and `name` is what messages call the daemon. `private` is None for
    a daemon at a URL. The transport sets `reached` once the daemon has answered anything.
    """

    def __init__(
        self,
        url: str | None,
        api_key: str | None,
        ca_file: LocalPath | None,
        allow_plaintext: bool | None,
        home: LocalPath | None,
        binary: LocalPath | None,
        org: str | None,
    ) -> None:
        # An empty key must not fall back to the environment's key, which may be another org's.
        if api_key is not None and not api_key.strip():
            raise InvalidRequest("the API key is empty", "Give one, or leave it out to use RAMET_API_KEY.")
        self.headers = httpx.Headers()
        self.private: PrivateDaemon | None = None
        self.reached = False
        self.use_proxy = False
        # Loading the system's certificates is slow, so only _use_url does that, and only for TLS.
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._set_header("Ramet-Org", "", org, "RAMET_ORG")
        if url or (not home and _setting(None, "RAMET_URL")):
            self._use_url(_setting(url, "RAMET_URL").rstrip("/"), _setting(ca_file, "RAMET_CA_FILE"), allow_plaintext)
            self._set_header("Authorization", "Bearer ", api_key, "RAMET_API_KEY")
        else:
            self.private = PrivateDaemon(find_home(home), _setting(binary, "RAMET_BIN") or "ramet")
            self.base = "http://ramet"
            self.name = self.private.home

    def _set_header(self, name: str, prefix: str, given: str | None, variable: str) -> None:
        value = _setting(given, variable)
        # The HTTP library's own complaint would quote the value.
        if not (value.isascii() and value.isprintable()):
            raise InvalidRequest(f"the value for {variable} is not printable ASCII", "Set it to the value alone.")
        if value:
            self.headers[name] = prefix + value

    def _use_url(self, base: str, ca_file: str, allow_plaintext: bool | None) -> None:
        try:
            url = httpx.URL(base)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise InvalidRequest(
                f"{base!r} is not an http or https URL", "Correct RAMET_URL, or unset it to use the private daemon."
            )
        refuse_plaintext(url, allow_plaintext)
        self.base = base
        self.name = str(url.copy_with(userinfo=b""))
        # A proxy may be on another computer.
        self.use_proxy = not is_loopback(url.host)
        try:
            if ca_file or url.scheme == "https":
                self.tls = ssl.create_default_context(cadata=_read_certificates(ca_file) if ca_file else None)
        except (OSError, ValueError):
            raise InvalidRequest(
                f"cannot read a certificate from {ca_file}", "Set RAMET_CA_FILE to a PEM file, or unset it."
            ) from None

    def decode(self, body: bytes | str, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(body, type=kind)
        except msgspec.DecodeError as error:
            raise self.not_ramet(f"with an unexpected body ({error})") from None

    def broken(self, error: httpx.RequestError) -> Lost | RametError:
        """Returns the exception for a failed connection, which is Lost if a repeat may succeed.

        A URL that was never reached is not waited for, since the address is more likely wrong.
        """
        cause = str(error) or type(error).__name__
        unconnected = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
        if not self.private and unconnected and (not self.reached or "CERTIFICATE_VERIFY_FAILED" in cause):
            return Unavailable(
                f"cannot reach the daemon at {self.name}: {cause}",
                "Check RAMET_URL. For a daemon with --tls, set RAMET_CA_FILE to a copy of its ca.pem, "
                "and use a name that is its host's or a --tls-name.",
            )
        return TimedOut(cause) if isinstance(error, httpx.TimeoutException) else Lost(cause)

    def failure(self, response: httpx.Response) -> Lost | RametError:
        """Returns the exception for a response that is not a success."""
        try:
            return self.refused(msgspec.json.decode(response.content, type=Failure))
        except msgspec.DecodeError:
            status = f"{response.status_code} {response.reason_phrase}"
        # Without Ramet's body, these statuses come from a proxy in between.
        if response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            return Lost(f"{self.name} answered {status}")
        return self.not_ramet(status)

    def refused(self, failure: Failure) -> Lost | RametError:
        """Returns the exception for the daemon's own error, which is Lost if the error is temporary."""
        error = failure.exception()
        # A private daemon that is stopping is not waited for, because the repeat would start it again.
        if isinstance(error, RateLimited) or (isinstance(error, Unavailable) and not self.private):
            return Lost(error, min_wait=_REFUSAL_WAIT_SECONDS)
        return error

    def not_ramet(self, answer: str) -> RametError:
        return Unavailable(
            f"{self.name} answered {answer}, and not as Ramet does",
            "Check RAMET_URL, its http or https, and the version that `ramet status` shows.",
        )

    def silent(self) -> RametError:
        return Unavailable(
            f"{self.name} has gone silent", "Check the network, and look at the branch before you try again."
        )
