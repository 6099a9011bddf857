"""Bugzilla 5 and later, and the variants of Mozilla and Red Hat."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

import httpx

from lightning_dupq.formats.values import dig
from lightning_dupq.trackers.base import (
    Location,
    Page,
    Position,
    Record,
    Tracker,
    next_offset,
    utc_text,
)
from lightning_dupq.trackers.client import Credentials, RefusedError, origin

_PATH = re.compile(r"(?P<prefix>.*?)(?:/\w+\.cgi(?:/.*)?|/rest(?:/.*)?|/?)")
# Only Mozilla's variant has `description`. Bugzilla ignores the fields that it does not know.
_FIELDS = (
    "id,summary,description,creation_time,last_change_time,creator,status,resolution,is_open,"
    "cf_last_resolved,component,keywords,dupe_of"
)
_PAGE_SIZE, _COMMENTS_AT_ONCE = 200, 50
_WITHHELD = (101, 102)  # the error codes for a bug that is gone or private


class Bugzilla(Tracker):
    """Its project is a query string of products, and perhaps components."""

    kind, id_key, updated_key = "bugzilla", "id", "last_change_time"
    _signed_in = False

    @classmethod
    def claims(cls, url: httpx.URL) -> bool:
        return ".cgi" in url.path or "/rest/bug" in url.path or "product" in url.params

    @classmethod
    def locations(cls, url: httpx.URL) -> list[Location]:
        if not url.params.get("product") or not (found := _PATH.fullmatch(url.path)):
            return []
        names = ("product", "component")
        query = httpx.QueryParams({name: sorted(url.params.get_list(name)) for name in names})
        return [Location(cls.kind, origin(url) + found["prefix"], str(query))]

    @property
    def variables(self) -> tuple[str, ...]:
        return ("BUGZILLA_API_KEY", "BUGZILLA_TOKEN")

    def credentials(self) -> Credentials | None:
        return Credentials.find(self.variables, "X-BUGZILLA-API-KEY", "{}")

    @property
    def post_address(self) -> str:
        return f"{self.location.root}/show_bug.cgi?id={{id}}"

    def page(self, since: datetime | None, position: Position | None) -> Page:
        self._sign_in()
        offset = position["offset"] if position else 0
        query = httpx.QueryParams(self.location.project).merge(
            {"include_fields": _FIELDS, "order": "bug_id", "limit": _PAGE_SIZE, "offset": offset}
        )
        if since:
            query = query.set("last_change_time", utc_text(since))
        newest = []
        if since is None and position is None:
            # Without it, the listing of what changed meanwhile would go back to the oldest bugs.
            with suppress(RefusedError):
                newest = self._search(query.merge({"order": "changeddate DESC", "limit": 1}))
        records = self._search(query)
        # The site may cap a page below our limit, so only an empty one is the end.
        following = {"offset": next_offset(offset, len(records))} if records else None
        return Page(records, following, newest=newest)

    def _search(self, query: httpx.QueryParams) -> list[Record]:
        return self.listed(self.client.get("/rest/bug", query), "bugs")

    def _sign_in(self) -> None:
        """Stock 5.0 and 5.2 ignore the header, and would answer as they do to a visitor."""
        credentials, version = self.client.credentials, ""
        if credentials is None or self._signed_in:
            return
        with suppress(RefusedError, IndexError):
            version = str(dig(self.client.get("/rest/version").data, "version")[0])
        key = credentials.secrets[0]
        if ".rh" in version:
            credentials = replace(credentials, headers={"Authorization": f"Bearer {key}"})
        elif version.startswith(("5.0", "5.2")):
            credentials = replace(credentials, parameters={"Bugzilla_api_key": key})
        self.client.credentials, self._signed_in = credentials, True

    def complete(self, records: Sequence[Record]) -> list[Record]:
        lacking = [self.id_of(record) for record in records if "description" not in record]
        texts: dict[str, str] = {}
        for start in range(0, len(lacking), _COMMENTS_AT_ONCE):
            ids = lacking[start : start + _COMMENTS_AT_ONCE]
            if len(ids) > 1:
                with suppress(RefusedError):  # one bug that is withheld fails them all
                    texts |= self._descriptions(ids)
            for bug in ids:
                if bug not in texts:
                    texts |= self._description(bug)
        completed = []
        for record in records:
            if record.get("is_open") and record.get("cf_last_resolved"):  # it was reopened
                record["cf_last_resolved"] = None
            if "description" in record:
                completed.append(record)
            elif self.id_of(record) in texts:
                completed.append(record | {"description": texts[self.id_of(record)]})
        return completed

    def _description(self, bug: str) -> dict[str, str]:
        try:
            return {bug: ""} | self._descriptions([bug])
        except RefusedError as error:
            if any(code in _WITHHELD for code in dig(error.reply.data, "code")):
                return {}
            raise

    def _descriptions(self, ids: Sequence[str]) -> dict[str, str]:
        """A bug's description is its comment number 0, which may be private."""
        others = {"ids": list(ids[1:])} if len(ids) > 1 else None
        reply = self.client.get(f"/rest/bug/{ids[0]}/comment", others)
        bugs = reply.data.get("bugs") if isinstance(reply.data, dict) else None
        if not isinstance(bugs, dict):
            raise self.client.refusal(reply, "That is not a list of comments. Check the address.")
        return {
            bug: next((c.get("text", "") for c in dig(entry, "comments") if not c.get("count")), "")
            for bug, entry in bugs.items()
        }
