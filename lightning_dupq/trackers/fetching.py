"""Page through a tracker into the spool, so that no change is skipped.

A listing is not a snapshot: posts are edited while it is read. Each tracker lists in an order in
which an edit can repeat another post but never hide it. The edited post itself may be missed, so
the cursor moves only to the latest change that was known when the listing began, and a listing of
several pages is followed by one of what changed meanwhile.
"""

import json
import logging
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from lightning_dupq.errors import DupqError
from lightning_dupq.progress import progress
from lightning_dupq.storage import fingerprint
from lightning_dupq.trackers.base import Page, Tracker, utc_text
from lightning_dupq.trackers.client import RefusedError
from lightning_dupq.trackers.spool import Spool, State

log = logging.getLogger(__name__)

_STALE_POSITION = (400, 404, 410, 422)  # JIRA Cloud's page tokens, for one, last seven days
_MAX_REPEATED_PAGES = 1000  # in a row, with no post that the listing has not shown already


class Fetch:
    """One run's requests.

    Args:
        tracker: What is read.
        spool: Takes each page as it comes.
        state: Where to begin. `run` returns the state at the end.
    """

    def __init__(self, tracker: Tracker, spool: Spool, state: State) -> None:
        self._tracker, self._spool, self._state = tracker, spool, state

    def run(self) -> State:
        for _ in progress(self._posts(), "Fetching posts"):
            pass
        return self._state

    def _posts(self) -> Iterator[object]:
        resumed, pages = self._state.position is not None, 0
        if resumed:
            log.info("Going on with the sync that was interrupted.")
        for page in self._listing():
            pages += bool(page.records)
            yield from page.records or page.extras
        if resumed or pages > 1:
            for page in self._listing():
                yield from page.records

    def _listing(self) -> Iterator[Page]:
        tracker, cursor = self._tracker, self._state.cursor
        since = datetime.fromisoformat(cursor) - tracker.overlap if cursor else None
        page = self._first_page(since)
        positions: set[str] = set()
        ids: set[str] = set()
        repeated = 0
        while True:
            listed = set(map(tracker.id_of, page.records))
            self._store(page)
            yield page
            if page.next is None:
                return
            repeated = repeated + 1 if listed <= ids and not page.extras else 0
            ids |= listed
            position = json.dumps(page.next)
            if position in positions or repeated > _MAX_REPEATED_PAGES:
                raise DupqError(f"The pages of {tracker.location} repeat. Run this again later.")
            positions.add(position)
            page = tracker.page(since, page.next)

    def _first_page(self, since: datetime | None) -> Page:
        try:
            return self._tracker.page(since, self._state.position)
        except RefusedError as error:
            if self._state.position is None or error.status not in _STALE_POSITION:
                raise
        log.warning("The tracker no longer knows where that sync stopped. Listing from the start.")
        self._state = replace(self._state, position=None)
        return self._tracker.page(since, None)

    def _store(self, page: Page) -> None:
        tracker, state = self._tracker, self._state
        # An imported post may be dated in the future. A cursor there would hide every change.
        now = datetime.now(UTC)
        shown = (*page.records, *page.newest)
        times = [utc_text(min(tracker.updated(record), now)) for record in shown]
        latest = max([*times, state.latest or state.cursor or ""]) or None
        next_cursor = latest if state.position is None else state.next_cursor
        cursor = next_cursor if page.next is None else state.cursor
        versions = {tracker.id_of(record): fingerprint([record]) for record in page.records}
        unseen = [
            record
            for record in page.records
            if not self._spool.holds(key := tracker.id_of(record), versions[key])
        ]
        completed = {tracker.id_of(record): record for record in tracker.complete(unseen)}
        self._state = replace(
            state, cursor=cursor, latest=latest, next_cursor=next_cursor, position=page.next
        )
        records = {key: (versions[key], record) for key, record in completed.items()}
        self._spool.store(self._state, records, page.extras)
