"""Keeps other web sites from using an operator's browser against the daemon, and checks the page's token.

1. A site can point a name of its own at this machine (DNS rebinding). So a request must name a host that no stranger
   can own: an address, a name of a private network, or one in `http.hosts`.
2. No answer allows another origin to read it, and a request that the browser marks as another site's is refused.
3. The token comes in a header. No cookie holds it, so no other site's request carries it, and no address shows it.
"""

import hmac
import ipaddress
import math
import socket
import time
from collections import OrderedDict, deque

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from coincide.adapters.secret_files import read_secret
from coincide.config.service import HttpSettings
from coincide.errors import UserError

MIN_TOKEN_CHARACTERS = 16
MAX_WRONG_TRIES = 5
WRONG_TRIES_S = 60.0
"""An address may try so many wrong tokens in so long."""
MAX_ADDRESSES = 1024

_PRIVATE_ENDINGS = (".localhost", ".local", ".internal", ".home.arpa", ".svc")
_PROBES = ("/healthz", "/readyz")


def own_site_only(settings: HttpSettings) -> Middleware:
    known = {name.lower() for name in (*settings.hosts, settings.address[0], socket.gethostname())}

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path not in _PROBES and not _is_ours(request.headers.get("Host", ""), known):
            raise web.HTTPForbidden(text="This daemon does not answer to that host name. Add it to http.hosts.\n")
        is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        is_link = request.method == "GET" and request.headers.get("Sec-Fetch-Mode") == "navigate"
        if is_foreign and not is_link:
            raise web.HTTPForbidden(text="Another site may link to this daemon, but not use it.\n")
        response = await handler(request)
        response.headers["X-Content-Type-Options"] = "nosniff"
        if settings.token or settings.token_file:
            response.headers["X-Frame-Options"] = "DENY"  # A hidden frame could steal a click.
        return response

    return guard


class Token:
    def __init__(self, settings: HttpSettings) -> None:
        token = read_secret(settings.token, settings.token_file, "http.token_file")
        if token is not None and not (len(token) >= MIN_TOKEN_CHARACTERS and all("!" <= each <= "~" for each in token)):
            raise UserError(
                f"The page's token must have at least {MIN_TOKEN_CHARACTERS} ASCII characters, and no spaces. Make one "
                'for http.token with: python -c "import secrets; print(secrets.token_urlsafe())"'
            )
        self._header = token and f"Bearer {token}".encode()
        self._wrong_s: OrderedDict[str | None, deque[float]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._header)

    def check(self, request: web.Request) -> None:
        """While an address must wait, even the right token is refused, or the answer would tell that it is right."""
        if not self._header:
            raise web.HTTPForbidden(text="The page is read-only. Set http.token in the config to act from it.")
        if "Authorization" not in request.headers:  # Any site can send that, so it must not lock the operator out.
            raise web.HTTPUnauthorized(text="Give the token.")
        now_s = time.monotonic()
        tries_s = self._wrong_s.get(request.remote, deque(maxlen=MAX_WRONG_TRIES))
        if len(tries_s) == MAX_WRONG_TRIES and now_s < tries_s[0] + WRONG_TRIES_S:
            wait_s = math.ceil(tries_s[0] + WRONG_TRIES_S - now_s)
            text = f"Too many wrong tokens were tried. Wait {wait_s} s."
            raise web.HTTPTooManyRequests(text=text, headers={"Retry-After": str(wait_s)})
        if not hmac.compare_digest(request.headers["Authorization"].encode(errors="replace"), self._header):
            tries_s.append(now_s)
            self._wrong_s[request.remote] = tries_s
            self._wrong_s.move_to_end(request.remote)
            if len(self._wrong_s) > MAX_ADDRESSES:
                self._wrong_s.popitem(last=False)
            raise web.HTTPUnauthorized(text="That is not the token.")


def _is_ours(host_and_port: str, known: set[str]) -> bool:
    if host_and_port.startswith("["):  # It is an IPv6 address.
        return True
    host = host_and_port.partition(":")[0].lower()
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return "." not in host or host.removesuffix(".") in known or host.removesuffix(".").endswith(_PRIVATE_ENDINGS)
    return True
