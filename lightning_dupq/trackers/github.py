"""GitHub and GitHub Enterprise: issues over REST, and their duplicate links over GraphQL."""

import logging
import os
import re
from collections.abc import Sequence
from datetime import datetime

import httpx

from lightning_dupq.formats.values import dig
from lightning_dupq.trackers.base import Location, Page, Position, Record, Tracker, utc_text
from lightning_dupq.trackers.client import Credentials, RefusedError, Reply, is_loopback, origin

log = logging.getLogger(__name__)

PUBLIC_API = "https://api.github.com"
REPOSITORY = r"(?P<project>[\w-][\w.-]*/(?!\.\.?(?:/|$))[\w.-]+?)(?:\.git)?"
_API_PATH = re.compile(rf"(?P<prefix>/api/v3)?/repos/{REPOSITORY}(?:/issues(?:/.*)?)?/?")
_PAGE_PATH = re.compile(rf"/{REPOSITORY}(?:/(?:issues|pulls?|tree|blob|labels)(?:/.*)?)?/?")
_SIGNS = re.compile(r"Not Found|Bad credentials|Requires authentication|Must authenticate|API rate")
# The other keys are dropped: they are most of a record's size, and no field of a post.
_KEPT = (
    *("id", "number", "title", "body", "user", "labels", "state", "state_reason"),
    *("created_at", "updated_at", "closed_at", "html_url", "repository_url"),
)
_ISSUE = "number repository { nameWithOwner }"
_ORIGINALS = """
query($owner: String!, $name: String!, $since: DateTime, $after: String) {
  repository(owner: $owner, name: $name) {
    issues(first: 100, after: $after, filterBy: {since: $since}) {
      pageInfo { hasNextPage endCursor }
      nodes {
        ISSUE
        duplicateOf { ISSUE }
        timelineItems(
          last: 10, itemTypes: [MARKED_AS_DUPLICATE_EVENT, UNMARKED_AS_DUPLICATE_EVENT]
        ) {
          nodes {
            __typename
            ... on MarkedAsDuplicateEvent { canonical { ... on Issue { ISSUE } } }
            ... on UnmarkedAsDuplicateEvent { canonical { ... on Issue { ISSUE } } }
          }
        }
      }
    }
  }
}
""".replace("ISSUE", _ISSUE)


def configured_api() -> str:
    """GitHub Actions sets this variable."""
    return os.environ.get("GITHUB_API_URL", "").strip().rstrip("/")


def _is_configured(url: httpx.URL) -> bool:
    """Whether GITHUB_API_URL is the API of this site."""
    if not configured_api():
        return False
    site = httpx.URL(os.environ.get("GITHUB_SERVER_URL") or "https://github.com")
    return url.netloc.removeprefix(b"www.") in (site.netloc, httpx.URL(configured_api()).netloc)


class GitHub(Tracker):
    kind, id_key, updated_key = "github", "number", "updated_at"
    _without_links = False

    @classmethod
    def claims(cls, url: httpx.URL) -> bool:
        hosted = url.host in ("github.com", "www.github.com") or url.host.endswith(".ghe.com")
        configured = _is_configured(url) and _PAGE_PATH.fullmatch(url.path)
        return bool(hosted or configured or _API_PATH.fullmatch(url.path))

    @classmethod
    def locations(cls, url: httpx.URL) -> list[Location]:
        if found := _API_PATH.fullmatch(url.path):
            roots = [origin(url) + (found["prefix"] or "")]
        elif not (found := _PAGE_PATH.fullmatch(url.path)):
            return []
        elif _is_configured(url):
            roots = [configured_api()]
        elif url.host in ("github.com", "www.github.com"):
            roots = [PUBLIC_API]
        elif url.host.endswith(".ghe.com"):
            roots = [f"https://api.{url.host}"]
        else:
            roots = [f"{origin(url)}/api/v3", origin(url)]
        return [Location(cls.kind, root, found["project"].lower()) for root in roots]

    @classmethod
    def recognises(cls, reply: Reply) -> bool:
        has_header = any(name.startswith("x-github-") for name in reply.headers)
        return has_header or bool(_SIGNS.match(reply.message))

    @property
    def variables(self) -> tuple[str, ...]:
        """As with `gh`, the token for github.com goes to no company's own server."""
        root, usual = httpx.URL(self.location.root), ("GITHUB_TOKEN", "GH_TOKEN")
        enterprise = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
        if self.location.root == PUBLIC_API or root.host.endswith(".ghe.com"):
            return usual
        if self.location.root == configured_api() or is_loopback(root):
            return usual + enterprise
        return enterprise

    def credentials(self) -> Credentials | None:
        return Credentials.find(self.variables, "Authorization", "Bearer {}")

    @property
    def issues_path(self) -> str:
        return f"/repos/{self.location.project}/issues"

    def probe(self) -> None:
        self.listed(self.client.get(self.issues_path, {"state": "all", "per_page": 1}))

    def page(self, since: datetime | None, position: Position | None) -> Page:
        if position is None:
            query = {"state": "all", "sort": "updated", "direction": "desc", "per_page": 100}
            if since:
                query["since"] = utc_text(since)
            reply = self.client.get(self.issues_path, query)
        elif "address" in position:
            reply = self.client.request("GET", position["address"])
        else:
            return self._originals(since, position["after"])
        records = self.listed(reply)
        if address := self.client.linked(reply, "next"):
            return Page(records, {"address": address})
        return Page(records, {"after": None} if records or position else None)

    def complete(self, records: Sequence[Record]) -> list[Record]:
        return [trimmed(record) for record in records if not is_pull_request(record)]

    def _originals(self, since: datetime | None, after: str | None) -> Page:
        """REST never names the issue that a duplicate was closed for."""
        if self._without_links:
            return Page([], None)
        if self.client.credentials is None:
            return self._no_links(f"GitHub gives them only for a token in {self.variables[0]}")
        owner, name = self.location.project.split("/")
        values = {"owner": owner, "name": name, "since": since and utc_text(since), "after": after}
        address = self.location.root.removesuffix("/v3") + "/graphql"
        try:
            reply = self.client.request("POST", address, {"query": _ORIGINALS, "variables": values})
        except RefusedError as error:
            if after or error.status in (200, 401, 429):  # it is there, so the links would be lost
                raise
            return self._no_links(self.client.describe(error.reply))
        if not (issues := dig(reply.data, "data.repository.issues")):
            if after:
                raise self.client.refusal(reply, "Run this again later.")
            return self._no_links(self.client.describe(reply))
        extras = {
            str(node["number"]): {"duplicateOf": _original(node)}
            for node in dig(issues, "nodes")
            if "number" in node
        }
        cursors = dig(issues, "pageInfo.endCursor")
        more = cursors and any(dig(issues, "pageInfo.hasNextPage"))
        return Page([], {"after": cursors[0]} if more else None, extras)

    def _no_links(self, cause: str) -> Page:
        log.warning(
            "Going on without duplicate links: %s. `sync --full` fetches them later.", cause
        )
        self._without_links = True
        return Page([], None)


def is_pull_request(record: Record) -> bool:
    return record.get("pull_request") is not None


def trimmed(record: Record) -> Record:
    kept = {key: record[key] for key in _KEPT if key in record}
    if logins := dig(record, "user.login"):
        kept["user"] = {"login": logins[0]}
    return kept


def _original(node: Record) -> Record | None:
    """The issue that it was closed for, or else that a "Duplicate of #1" comment marked."""
    if node.get("duplicateOf"):
        return node["duplicateOf"]
    itself = {key: node.get(key) for key in ("number", "repository")}
    marked: list[Record] = []
    for event in dig(node, "timelineItems.nodes"):
        if (canonical := event.get("canonical")) and canonical != itself:
            marked = [other for other in marked if other != canonical]
            if event.get("__typename") == "MarkedAsDuplicateEvent":
                marked.append(canonical)
    return marked[-1] if marked else None
