"""What every request passes before a route sees it, and the headers that every reply carries."""

import base64
import hmac
import ipaddress
import re

import anyio
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lightning_dupq.service.problems import problem

TOKEN_VARIABLE = "DUPQ_SERVE_TOKEN"
MAX_BODY_BYTES = 8 * 2**20
_DRAIN_SECONDS = 2
_HOST = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:]+))(?::\d*)?")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_REPLY_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


def is_loopback(host: str) -> bool:
    """Whether it means this machine. Names are not looked up, as their owners choose the answer.

    Args:
        host: A name or an address, without a port.
    """
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guards:
    """Middleware that refuses other sites' pages, a wrong token, and large or non-JSON bodies.

    Args:
        app: What answers the requests that pass.
        token: What every request but `/healthz` must carry, or "" to ask for none.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode(errors="surrogateescape")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_REPLY_HEADERS]
            await send(message)

        body = _Body(receive)
        refusal = self._refusal(scope)
        if refusal is None and not await body.read():
            refusal = _too_large()
        if refusal is None:
            return await self._app(scope, body.replay, send_with_headers)
        start = {"status": refusal.status_code, "headers": refusal.raw_headers}
        await send_with_headers({"type": "http.response.start", **start})
        await send({"type": "http.response.body", "body": refusal.body, "more_body": True})
        await body.drain()
        await send({"type": "http.response.body"})

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        # A site can point its own name at this machine (DNS rebinding). Its page then has no
        # token, so any name will do where a token is needed.
        if not self._token and not _names_this_machine(headers.get("host", "")):
            return problem(
                403, f"Host: use localhost or 127.0.0.1. Other names need {TOKEN_VARIABLE} set."
            )
        if _is_cross_site(headers) and not _follows_link(scope, headers):
            return problem(403, "Origin: another site's page may not use this server.")
        if self._token and scope["path"] != "/healthz" and not self._has_token(headers):
            return _ask_for_token()
        # A page can send a form or plain text anywhere, but JSON only where CORS allows it.
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if scope["method"] == "POST" and media_type != "application/json":
            return problem(415, "Content-Type: send application/json.")
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return _too_large()
        return None

    def _has_token(self, headers: Headers) -> bool:
        scheme, _, value = headers.get("authorization", "").partition(" ")
        given = value.strip().encode("latin-1")
        if scheme.lower() == "basic":
            try:
                given = base64.b64decode(given).partition(b":")[2]
            except ValueError:
                return False
        elif scheme.lower() != "bearer":
            return False
        return hmac.compare_digest(given, self._token)


class _Body:
    """A request's body, read ahead because a chunked one does not declare its size."""

    def __init__(self, receive: Receive) -> None:
        self._receive, self._more = receive, True
        self._message: Message | None = None

    async def _next(self) -> Message:
        message = await self._receive()
        self._more = message.get("more_body", False)
        return message

    async def read(self) -> bool:
        """False once it is past the limit."""
        content = bytearray()
        while self._more:
            message = await self._next()
            content += message.get("body", b"")
            if len(content) > MAX_BODY_BYTES:
                return False
            if not self._more:
                self._message = {**message, "body": bytes(content)}
        return True

    async def replay(self) -> Message:
        message, self._message = self._message, None
        return message or await self._receive()

    async def drain(self) -> None:
        """Drop the rest. A client that is cut off while it sends never reads why it was refused."""
        with anyio.move_on_after(_DRAIN_SECONDS):
            while self._more:
                await self._next()


def _names_this_machine(host: str) -> bool:
    parts = _HOST.fullmatch(host)
    return parts is not None and is_loopback(parts["ipv6"] or parts["name"])


def _is_cross_site(headers: Headers) -> bool:
    """Scripts send neither header. Browsers send the first only to HTTPS and to loopback."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")


def _follows_link(scope: Scope, headers: Headers) -> bool:
    """A person may open the page from a link elsewhere. The linking site sees nothing of it."""
    opens_page = scope["method"] == "GET" and scope["path"] == "/"
    return opens_page and headers.get("sec-fetch-dest") == "document"


def _ask_for_token() -> Response:
    reply = problem(
        401,
        "Authorization: send the header 'Authorization: Bearer TOKEN'. In a browser, reload and "
        "give any user name, with the token as the password.",
    )
    # Basic makes a browser ask, and remember the answer for this host and port alone. A cookie
    # would also go to every other server on the host.
    reply.headers.append("WWW-Authenticate", 'Basic realm="dupq", charset="UTF-8"')
    reply.headers.append("WWW-Authenticate", 'Bearer realm="dupq"')
    return reply


def _too_large() -> Response:
    return problem(413, f"The body is over {MAX_BODY_BYTES // 2**20} MiB. Send it in parts.")
