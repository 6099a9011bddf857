"""What `sync` needs from a tracker."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar, Self

import httpx

from lightning_dupq.errors import DupqError
from lightning_dupq.formats.values import dig
from lightning_dupq.trackers.client import Client, Credentials, Patience, Reply

Record = dict[str, Any]  # a post as the API gives it, which the export readers understand
Position = dict[str, Any]  # where a listing goes on, as JSON in the tracker's own terms


@dataclass(frozen=True)
class Location:
    """A project at a tracker. It never holds a token.

    Attributes:
        kind: The `Tracker.kind`.
        root: The address that the API's paths are added to.
        project: As that API names it.
    """

    kind: str
    root: str
    project: str

    def __str__(self) -> str:
        return f"{self.project} at {self.root}"


@dataclass(frozen=True)
class Page:
    """One reply of a listing.

    Attributes:
        records: Its posts.
        next: Where the listing goes on, or None at its end.
        extras: By post id, fields that the tracker lists apart from the posts.
        newest: On a first page that does not begin with the latest change: the post that has it.
    """

    records: Sequence[Record]
    next: Position | None
    extras: Mapping[str, Record] = field(default_factory=dict)
    newest: Sequence[Record] = ()


class Tracker(ABC):
    """One project's API, for a `with` block.

    Args:
        location: The project.
        anonymous: Send no token, even if there is one.
        patience: How long a request may keep failing.
    """

    kind: ClassVar[str]
    id_key: ClassVar[str]  # in a record
    updated_key: ClassVar[str]
    # A change may show in listings after a later one does, so each listing starts this early.
    overlap: ClassVar[timedelta] = timedelta(minutes=1)

    def __init__(
        self, location: Location, anonymous: bool = False, patience: Patience | None = None
    ) -> None:
        self.location = location
        credentials = None if anonymous else self.credentials()
        self.client = Client(location.root, credentials, self.variables[0], patience or Patience())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.client.close()

    @classmethod
    @abstractmethod
    def claims(cls, url: httpx.URL) -> bool:
        """Whether the address alone shows that it is of this kind of tracker."""

    @classmethod
    @abstractmethod
    def locations(cls, url: httpx.URL) -> list[Location]:
        """What the address could mean at this kind of tracker, likeliest first."""

    @classmethod
    def recognises(cls, reply: Reply) -> bool:
        """Whether a refusal comes from this kind of tracker."""
        return False

    @property
    @abstractmethod
    def variables(self) -> tuple[str, ...]:
        """The environment variables that may hold its token, best first."""

    @abstractmethod
    def credentials(self) -> Credentials | None: ...

    def probe(self) -> None:
        """Raise unless the project's posts can be listed here."""
        self.page(None, None)

    @abstractmethod
    def page(self, since: datetime | None, position: Position | None) -> Page:
        """A page of the posts, in an order in which an edit never moves a post further back.

        Args:
            since: Only those that changed then or later. None for all.
            position: The previous page's `next`, or None for the first page.
        """

    def complete(self, records: Sequence[Record]) -> list[Record]:
        """The records to keep of those that were listed, with anything that a listing lacks."""
        return list(records)

    @property
    def post_address(self) -> str | None:
        """With `{id}` in it, if the records hold no address."""
        return None

    def id_of(self, record: Record) -> str:
        return str(record[self.id_key])

    def updated(self, record: Record) -> datetime:
        try:
            moment = datetime.fromisoformat(dig(record, self.updated_key)[0])
        except (IndexError, TypeError, ValueError):
            raise DupqError(
                f"Post {self.id_of(record)[:60]} of {self.location} has no time in "
                f"{self.updated_key}. Check that the address is of a {self.kind} project."
            ) from None
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    def listed(self, reply: Reply, key: str | None = None) -> list[Record]:
        """The records that are the reply's data, or are under its `key`."""
        found = reply.data
        if key is not None:
            found = found.get(key) if isinstance(found, dict) else None
        if isinstance(found, list) and all(isinstance(r, dict) and self.id_key in r for r in found):
            return found
        raise self.client.refusal(
            reply,
            f"That is not a {self.kind} list of posts; it may be a sign-in page. Check the "
            f"address, and the token in {self.variables[0]}.",
        )


def utc_text(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def next_offset(offset: int, received: int) -> int:
    """Pages overlap by a tenth, since each deleted post moves the later ones forward by one."""
    return offset + max(1, received - max(1, received // 10))
