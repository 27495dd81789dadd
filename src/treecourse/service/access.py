"""Who may ask: the address that is bound, the token, and the Host and Origin of each request."""

import hashlib
import hmac
import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from starlette.datastructures import Headers

from treecourse.errors import OptionError
from treecourse.service.refusals import RequestRefused

TOKEN_VARIABLE = "TREECOURSE_TOKEN"

_TOKEN = re.compile(r"[!-~]{16,1000}")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::[0-9]{1,5})?")


@dataclass(frozen=True)
class Access:
    """`names` are further host names by which callers reach the server, as through a proxy."""

    host: str = "127.0.0.1"
    names: Sequence[str] = ()
    token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.token is not None and not _TOKEN.fullmatch(self.token):
            raise OptionError(
                "A token has 16 to 1,000 printable ASCII characters and no spaces. To make one: "
                "python -c 'import secrets; print(secrets.token_urlsafe())'"
            )
        for name in self.names:
            if _name_in(name) != name.lower():
                raise OptionError(f"--allow-host takes a name without a port, not {name!r:.60}.")
        for name in (self.host, *self.names) if self.token is None else ():
            if not _is_loopback(name):
                raise OptionError(
                    f"{name!r:.60} is not a loopback address, so it needs a token. Set "
                    f"{TOKEN_VARIABLE}, or give --token-file."
                )

    def check(self, headers: Headers, is_open: bool) -> None:
        """What `is_open` holds nothing of the model or the applicants."""
        host = headers.get("host", "localhost").lower()  # a probe in HTTP/1.0 may send none
        if not self._serves(_name_in(host)):
            raise RequestRefused(400, "This Host is not served. See --allow-host.", "Host")
        if is_open:
            return
        own = f"http://{host}", f"https://{host}"
        is_own_site = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        if headers.get("origin", own[0]).lower() not in own or not is_own_site:
            raise RequestRefused(403, "Pages of other sites may not ask.", "Origin")
        if self.token is not None:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(_digest(given.strip()), _digest(self.token))
            if not is_right or scheme.lower() != "bearer":
                message = "Send the server's token, as Authorization: Bearer TOKEN."
                raise RequestRefused(401, message, "Authorization")

    def _serves(self, name: str | None) -> bool:
        """Another site can point a name of its own at this machine, but never a bare address."""
        if name is None:
            return False
        is_named = name in map(str.lower, (self.host, *self.names))
        return is_named or _is_loopback(name) or bool(self.token and _address(name))


def _name_in(host: str) -> str | None:
    found = _HOST.fullmatch(host.lower())
    return found and (found[1] or found[2])


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name.lower() == "localhost"


def _digest(text: str) -> bytes:
    """Digests have one length, so comparing them does not tell the token's."""
    return hashlib.sha256(text.encode()).digest()
