"""Requests to one host: with retries, waits for rate limits, and no token in any message."""

import json
import logging
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cache
from ipaddress import ip_address
from time import sleep, time
from typing import Any
from urllib.parse import quote

import httpx

from lightning_dupq import __version__
from lightning_dupq.console import printable
from lightning_dupq.errors import DupqError

log = logging.getLogger(__name__)

MAX_REPLY_BYTES = 2**28
_MAX_REDIRECTS, _MAX_RATE_LIMITS = 5, 10  # for one request
_TIMEOUT = httpx.Timeout(120, connect=15)
_RATE_LIMITED = re.compile(r"rate.?limit|abuse detection", re.IGNORECASE)
_tls_context = cache(httpx.create_ssl_context)  # reading the certificates takes a while


@dataclass(frozen=True)
class Credentials:
    """What signs a request in.

    Attributes:
        variable: The environment variable that holds the token, for messages.
        secrets: The token in each form that is sent. Messages are cleared of them.
        headers: For each request.
        parameters: For each request's query string.
    """

    variable: str
    secrets: tuple[str, ...] = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    parameters: Mapping[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def find(cls, variables: tuple[str, ...], header: str, form: str) -> "Credentials | None":
        """From the first variable that is set.

        Args:
            variables: Their names.
            header: The header that carries the token.
            form: Its value, with `{}` for the token.
        """
        for name in variables:
            if token := os.environ.get(name, "").strip():
                if not re.fullmatch(r"[!-~]+", token):
                    raise DupqError(f"{name} holds characters that no token has. Set it again.")
                return cls(name, (token, quote(token, safe="")), {header: form.format(token)})
        return None


@dataclass(frozen=True)
class Patience:
    """How long one request may keep failing.

    Attributes:
        retries: After a server error or a lost connection. The pause doubles from a second.
        longest_wait: For a rate limit, in seconds.
    """

    retries: int = 5
    longest_wait: float = 2 * 3600


@dataclass(frozen=True)
class Reply:
    """A response, with its decoded JSON as `data`, or None if it holds none."""

    response: httpx.Response
    data: Any

    @property
    def status(self) -> int:
        return self.response.status_code

    @property
    def headers(self) -> httpx.Headers:
        return self.response.headers

    @property
    def message(self) -> str:
        """What the tracker says went wrong."""
        if not isinstance(self.data, dict):
            return ""
        keys = ("message", "error_description", "errorMessages", "errors", "error")
        found = next((self.data[key] for key in keys if self.data.get(key)), "")
        parts = found if isinstance(found, list) else [found]
        return " ".join(str(p.get("message", p) if isinstance(p, dict) else p) for p in parts)


class TransientError(DupqError):
    """A server error or a lost connection that outlasted the retries."""


class RefusedError(DupqError):
    """A reply that asking again would not change."""

    def __init__(self, message: str, reply: Reply) -> None:
        super().__init__(message)
        self.reply, self.status = reply, reply.status


def origin(url: httpx.URL) -> str:
    """The scheme, host and port."""
    return f"{url.scheme}://{url.netloc.decode()}"


def is_loopback(url: httpx.URL) -> bool:
    with suppress(ValueError):
        return ip_address(url.host).is_loopback
    return url.host == "localhost"


class Client:
    """It never sends a request to any other scheme, host or port than those of `root`.

    Args:
        root: The address that paths are added to.
        credentials: None for anonymous requests.
        variables: The variables that could hold a token, for messages.
        patience: How long a request may keep failing.
    """

    def __init__(
        self, root: str, credentials: Credentials | None, variables: str, patience: Patience
    ) -> None:
        url = httpx.URL(root)
        if credentials and url.scheme != "https" and not is_loopback(url):
            raise DupqError(
                f"{credentials.variable} would cross the network unencrypted. Use an https:// "
                "address, or unset it."
            )
        self.root, self.credentials, self._origin = root, credentials, origin(url)
        self._variables, self._patience, self.reached = variables, patience, False
        self._http = httpx.Client(
            headers={"Accept": "application/json", "User-Agent": f"lightning-dupq/{__version__}"},
            timeout=_TIMEOUT,
            verify=_tls_context(),
            trust_env=not is_loopback(url),  # a proxy would read the token of a plain request
        )
        logging.getLogger("httpx").addFilter(self._clear_log)

    def close(self) -> None:
        logging.getLogger("httpx").removeFilter(self._clear_log)
        self._http.close()

    def get(self, path: str, parameters: Mapping[str, Any] | None = None) -> Reply:
        return self.request("GET", str(httpx.URL(self.root + path, params=parameters)))

    def request(self, method: str, address: str, body: Any = None, *, retry: bool = True) -> Reply:
        """A successful reply.

        Args:
            method: The HTTP method.
            address: On this client's host.
            body: Sent as JSON.
            retry: False where a request that seemed to fail must not take effect twice.
        """
        failures = limits = 0
        while True:
            reply = None
            try:
                reply = self._follow(method, httpx.URL(address), body)
            except httpx.RequestError as error:
                cause = f"Cannot reach {self._origin} ({self._clear(str(error) or 'timed out')})"
            if reply is not None:
                if (wait := _rate_limit_wait(reply, limits)) is not None:
                    limits += 1
                    self._wait_for_limit(reply, wait, limits)
                    continue
                if not _is_transient(reply):
                    return self._accepted(reply)
                cause = self.describe(reply)
            # A host that has never answered is more likely mistyped than busy.
            if not retry or failures >= (self._patience.retries if self.reached else 1):
                raise TransientError(f"{cause}. Check the address, or run this again later.")
            asked = _retry_after(reply) if reply else None
            pause = min(max(2**failures, asked or 0), self._patience.longest_wait)
            log.warning("%s. Trying again in %d s.", cause, pause)
            sleep(pause)
            failures += 1

    def linked(self, reply: Reply, relation: str) -> str | None:
        """An address from the `Link` header.

        Behind a proxy, a tracker may give its inner host there. Then only the query is taken.
        """
        if (link := reply.response.links.get(relation)) is None:
            return None
        asked = reply.response.url
        target = self._resolved(reply, link["url"])
        same_host = origin(target) == self._origin
        return str(target if same_host else asked.copy_with(query=target.query or None))

    def describe(self, reply: Reply) -> str:
        said = f": {self._clear(reply.message)[:300].rstrip('.')}" if reply.message else ""
        return f"{self._shown(reply.response.url)} answered {reply.status}{said}"

    def refusal(self, reply: Reply, fix: str) -> RefusedError:
        return RefusedError(f"{self.describe(reply)}. {fix}", reply)

    def _follow(self, method: str, url: httpx.URL, body: Any) -> Reply:
        if origin(url) != self._origin:
            raise DupqError(f"{self._shown(url)} is not on the tracker's host, {self._origin}.")
        for _ in range(_MAX_REDIRECTS):
            reply = self._send(method, url, body)
            if not reply.response.has_redirect_location:
                return reply
            url = self._resolved(reply, reply.headers["location"])
            if origin(url) != self._origin:
                fix = "If the tracker has moved there, give that address."
                raise self.refusal(reply, f"It leads to another host, {self._shown(url)}. {fix}")
        raise self.refusal(reply, "It redirects in a circle. Check the address.")

    def _resolved(self, reply: Reply, address: str) -> httpx.URL:
        try:
            return reply.response.url.join(address).copy_with(userinfo=b"")
        except (httpx.InvalidURL, ValueError):
            raise self.refusal(reply, "It points to an address that is not valid.") from None

    def _send(self, method: str, url: httpx.URL, body: Any) -> Reply:
        headers = self.credentials.headers if self.credentials else None
        if self.credentials and self.credentials.parameters:
            url = url.copy_merge_params(self.credentials.parameters)
        content = bytearray()
        with self._http.stream(method, url, json=body, headers=headers) as response:
            self.reached = True
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > MAX_REPLY_BYTES:
                    limit = f"{MAX_REPLY_BYTES // 2**20} MiB"
                    raise DupqError(f"{self._shown(url)} sent a reply over the limit of {limit}.")
        try:
            return Reply(response, json.loads(content.decode(errors="replace")))
        except (ValueError, RecursionError):
            return Reply(response, None)

    def _wait_for_limit(self, reply: Reply, seconds: float, count: int) -> None:
        advice = "" if self.credentials else f" A token in {self._variables} raises the limit."
        if count > _MAX_RATE_LIMITS or seconds > self._patience.longest_wait:
            raise self.refusal(reply, f"Its rate limit is used up. Run this again later.{advice}")
        log.warning("Waiting %d s for the rate limit of %s.%s", seconds, self._origin, advice)
        sleep(seconds)

    def _accepted(self, reply: Reply) -> Reply:
        # JIRA answers a bad token with 200, and with what an anonymous visitor may see.
        login = reply.headers.get("x-seraph-loginreason", "")
        if self.credentials and (reply.status == 401 or re.search("FAILED|DENIED", login)):
            variable = self.credentials.variable
            raise self.refusal(reply, f"The token in {variable} is wrong or has expired. Renew it.")
        if reply.response.is_success:
            return reply
        fix = f"Check the address. A private project needs a token in {self._variables}."
        if self.credentials:
            fix = f"Check the address, and what the token in {self.credentials.variable} may do."
        raise self.refusal(reply, fix)

    def _shown(self, url: httpx.URL) -> str:
        return self._clear(origin(url) + url.path)

    def _clear(self, text: str) -> str:
        if self.credentials:
            for secret in self.credentials.secrets:
                text = text.replace(secret, "***")
        return printable(text)

    def _clear_log(self, record: logging.LogRecord) -> bool:
        """httpx logs each address, and an older Bugzilla takes its key there."""
        record.msg, record.args = self._clear(record.getMessage()), ()
        return True


def _is_transient(reply: Reply) -> bool:
    cut_short = reply.data is None and "json" in reply.headers.get("content-type", "")
    server_error = reply.status >= 500 and reply.status != 501  # 501: it has no such method
    return server_error or reply.status == 408 or (reply.status == 200 and cut_short)


def _rate_limit_wait(reply: Reply, earlier_waits: int) -> float | None:
    """Seconds to wait, or None if this is no rate limit."""
    headers, asked = reply.headers, _retry_after(reply)
    used_up = "0" in (headers.get("x-ratelimit-remaining"), headers.get("ratelimit-remaining"))
    said = bool(_RATE_LIMITED.search(reply.message))
    forbidden = reply.status == 403 and (used_up or said or asked is not None)
    in_graphql = reply.status == 200 and bool(reply.message) and (used_up or said)
    if not (reply.status == 429 or forbidden or in_graphql):
        return None
    reset = headers.get("x-ratelimit-reset") or headers.get("ratelimit-reset") or ""
    if asked is None and used_up and reset.isdecimal():
        asked = float(reset) - _server_time(reply) + 1
    return 60 * 2 ** min(earlier_waits, 4) if asked is None else max(asked, 1)


def _retry_after(reply: Reply) -> float | None:
    """The header holds seconds or a date."""
    value = reply.headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    with suppress(ValueError):
        return parsedate_to_datetime(value).timestamp() - _server_time(reply)
    return None


def _server_time(reply: Reply) -> float:
    """This machine's clock may differ from the one that a reset time is on."""
    with suppress(ValueError):
        return parsedate_to_datetime(reply.headers.get("date", "")).timestamp()
    return time()
