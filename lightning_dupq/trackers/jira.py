"""JIRA Cloud and JIRA Data Center, which share their records and differ in paging and sign-in."""

import os
import re
from base64 import b64encode
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cached_property
from typing import Any, ClassVar
from zoneinfo import ZoneInfo

import httpx

from lightning_dupq.errors import DupqError
from lightning_dupq.trackers.base import Location, Page, Position, Tracker, next_offset
from lightning_dupq.trackers.client import Credentials, RefusedError, origin

_KEY = r"(?P<key>[A-Za-z]\w*)"
_PATHS = [
    re.compile(rf"(?P<prefix>.*?){path}(?:/.*)?")
    for path in (
        rf"/browse/{_KEY}(?:-\d+)?",
        rf"/jira/(?:software|core|servicedesk|polaris)(?:/c)?/projects/{_KEY}",
        rf"/rest/api/\w+/project/{_KEY}",
        r"/projects/(?P<key>[A-Z][A-Z\d_]*)",
    )
]
_SEARCH_PATH = re.compile(r"(?P<prefix>.*?)(?:/rest/api/.*|/issues/?|/secure/.*|/?)")
_PROJECT_IN_JQL = re.compile(
    rf"""\bproject\s*=\s*["']?{_KEY}["']?(?:\s+(?:and|order)\b|\s*$)""", re.I
)
_FIELDS = (
    "summary,description,created,updated,reporter,status,resolution,resolutiondate,components,"
    "labels,issuelinks"
)
_FURTHEST_WEST = timezone(timedelta(hours=-12))


def _is_hosted(url: httpx.URL) -> bool:
    return url.host.endswith((".atlassian.net", ".jira.com")) or url.host == "api.atlassian.com"


def _parse(url: httpx.URL) -> tuple[str, str] | None:
    """The site's address, with any context path, and the project's key."""
    for pattern in _PATHS:
        if found := pattern.fullmatch(url.path):
            return origin(url) + found["prefix"], found["key"].upper()
    named = url.params.get("projectKey") or url.params.get("project")
    in_query = _PROJECT_IN_JQL.search(f"project={named}" if named else url.params.get("jql", ""))
    if in_query and (found := _SEARCH_PATH.fullmatch(url.path)):
        return origin(url) + found["prefix"], in_query["key"].upper()
    return None


class _Jira(Tracker):
    id_key, updated_key = "key", "fields.updated"
    overlap = timedelta(minutes=10)  # its search lags behind writes
    api: ClassVar[str]
    search_path: ClassVar[str]

    @classmethod
    def claims(cls, url: httpx.URL) -> bool:
        return _is_hosted(url) or _parse(url) is not None

    @classmethod
    def locations(cls, url: httpx.URL) -> list[Location]:
        return [Location(cls.kind, *found)] if (found := _parse(url)) else []

    @property
    def post_address(self) -> str:
        return f"{self.location.root}/browse/{{id}}"

    def probe(self) -> None:
        query = self._query(None) | {"maxResults": 1}
        self.listed(self.client.get(self.search_path, query), "issues")

    def _query(self, since: datetime | None) -> dict[str, Any]:
        jql = f'project = "{self.location.project}"'
        if since:
            # Near a change to or from summer time, the earlier reading of the clock is safe.
            days = (since + timedelta(days=shift) for shift in (-1, 1))
            offset = min(day.astimezone(self._zone).utcoffset() or timedelta() for day in days)
            jql += f' AND updated >= "{since.astimezone(UTC) + offset:%Y-%m-%d %H:%M}"'
        order = "ORDER BY updated DESC, key DESC"
        return {"jql": f"{jql} {order}", "fields": _FIELDS, "maxResults": 100}

    @cached_property
    def _zone(self) -> tzinfo:
        """JQL's times are in the user's zone. If it is unknown, the westmost misses nothing."""
        if self.client.credentials is None:
            return _FURTHEST_WEST
        try:
            return ZoneInfo(self.client.get(f"{self.api}/myself").data["timeZone"])
        except (RefusedError, KeyError, TypeError, ValueError):
            return _FURTHEST_WEST


class JiraCloud(_Jira):
    kind, api = "jira-cloud", "/rest/api/3"
    search_path = f"{api}/search/jql"

    @property
    def variables(self) -> tuple[str, ...]:
        return ("JIRA_API_TOKEN", "JIRA_TOKEN")

    def credentials(self) -> Credentials | None:
        bearer = Credentials.find(self.variables, "Authorization", "Bearer {}")
        names = ("JIRA_EMAIL", "JIRA_USER_EMAIL", "JIRA_USERNAME", "JIRA_USER")
        email = next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")
        if bearer and not email and self.location.root.endswith(".atlassian.net"):
            raise DupqError(f"JIRA Cloud needs JIRA_EMAIL beside {bearer.variable}. Set it.")
        if not bearer or not email:
            return bearer
        basic = b64encode(f"{email}:{bearer.secrets[0]}".encode(errors="replace")).decode()
        headers = {"Authorization": f"Basic {basic}"}
        return Credentials(bearer.variable, (basic, *bearer.secrets), headers)

    def page(self, since: datetime | None, position: Position | None) -> Page:
        # A token holds only for the query that it came from, so the position keeps both.
        query = position or self._query(since)
        reply = self.client.get(self.search_path, query)
        records, token = self.listed(reply, "issues"), reply.data.get("nextPageToken")
        more = token and not reply.data.get("isLast")
        return Page(records, query | {"nextPageToken": token} if more else None)


class JiraDataCenter(_Jira):
    kind, api = "jira-data-center", "/rest/api/2"
    search_path = f"{api}/search"

    @classmethod
    def locations(cls, url: httpx.URL) -> list[Location]:
        return [] if _is_hosted(url) else super().locations(url)

    @property
    def variables(self) -> tuple[str, ...]:
        return ("JIRA_PERSONAL_TOKEN", "JIRA_PAT", "JIRA_API_TOKEN", "JIRA_TOKEN")

    def credentials(self) -> Credentials | None:
        return Credentials.find(self.variables, "Authorization", "Bearer {}")

    def page(self, since: datetime | None, position: Position | None) -> Page:
        query = position or self._query(since) | {"startAt": 0}
        reply = self.client.get(self.search_path, query)
        records, start = self.listed(reply, "issues"), query["startAt"]
        total = reply.data.get("total")
        if not records or (isinstance(total, int) and start + len(records) >= total):
            return Page(records, None)
        return Page(records, query | {"startAt": next_offset(start, len(records))})
