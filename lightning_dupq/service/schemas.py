"""What requests and replies hold. The OpenAPI description is made from these classes."""

from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    RootModel,
    StrictBool,
    StrictInt,
    model_validator,
)

from lightning_dupq.corpus import Question
from lightning_dupq.search.results import State, status_of
from lightning_dupq.service.review import PAIRS_PER_SCAN, Filters, Progress
from lightning_dupq.text.cleaning import clean_body, clean_title

MAX_K = 1000
MAX_POSTS = 1000
MAX_FIELDS = 50
MAX_VALUES = 20  # of a filter; each reads a column of the whole index
_MAX_LIST = 1000
_MAX_NAME_CHARS = 2000


def _encodable(value: Any) -> Any:
    """JSON can hold half of a surrogate pair, as where a script has cut an emoji in two."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _as_id(value: Any) -> Any:
    return str(value) if type(value) is int else _encodable(value)


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _few_fields(value: Any) -> Any:
    """Checked first, or each of a million wrong fields would get an error of its own."""
    if isinstance(value, dict) and len(value) > MAX_FIELDS:
        raise ValueError(f"It has over {MAX_FIELDS} fields")
    return value


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("It is empty")
    return text.strip()


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except OverflowError as error:
        raise ValueError("It is out of range") from error


Text = Annotated[str, BeforeValidator(_encodable)]
Name = Annotated[str, Field(max_length=_MAX_NAME_CHARS), BeforeValidator(_encodable)]
Id = Annotated[
    str,
    Field(max_length=_MAX_NAME_CHARS),
    BeforeValidator(_as_id, json_schema_input_type=str | int),
    AfterValidator(_not_blank),
]
Moment = Annotated[
    Annotated[datetime, AfterValidator(_in_utc)] | None,
    BeforeValidator(lambda value: None if value == "" else value),
    Field(description="ISO 8601. Without a zone it is UTC."),
]
Names = Annotated[list[Name], Field(max_length=_MAX_LIST), BeforeValidator(_as_list)]
Ids = Annotated[list[Id], Field(max_length=_MAX_LIST), BeforeValidator(_as_list)]
Values = Annotated[
    list[Name],
    Field(max_length=MAX_VALUES),
    BeforeValidator(_as_list, json_schema_input_type=str | list[str]),
]
Probability = Annotated[float, Field(ge=0, le=1, description="Drop what is less likely.")]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt filter must not be ignored

    @model_validator(mode="before")
    @classmethod
    def _limit_fields(cls, content: Any) -> Any:
        return _few_fields(content)


class _PostFields(_Request):
    title: Text
    body: Text | None = None
    date: Moment = None
    author: Name | None = None
    status: Name | None = None
    resolution: Name | None = None
    closed: Moment = None
    component: Name | None = None
    labels: Names | None = None
    url: Name | None = None
    duplicate_of: Ids | None = None


class Search(_PostFields):
    """A new post. Its text, date, author and component count; the other fields are allowed."""

    id: Id | None = Field(None, description="A post of the index does not match itself.")
    k: StrictInt = Field(10, ge=1, le=MAX_K, description="How many matches.")
    open: StrictBool = Field(
        False,
        validation_alias=AliasChoices("open", "open_only"),
        description="Only posts that are not closed.",
    )
    where: Annotated[dict[Name, Values], BeforeValidator(_few_fields)] = Field(
        {}, description='Such as {"component": "Dialog"}.'
    )
    min_probability: Probability = 0

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        return {name: value for name, value in content.items() if value is not None}

    @model_validator(mode="after")
    def _has_text(self) -> Self:
        if not (self.title.strip() or (self.body or "").strip()):
            raise ValueError("Give a title with some text")
        return self

    def question(self) -> Question:
        """Cleaned as the readers clean an export's posts."""
        return Question(
            self.id or "",
            clean_title(self.title),
            clean_body(self.body or ""),
            self.date,
            author=(self.author or "").strip(),
            component=(self.component or "").strip(),
        )


class NewPost(_PostFields):
    """A post to add or update. An absent field keeps its stored value, and null erases it."""

    id: Id
    title: Annotated[Text, AfterValidator(_not_blank)]


class NewPosts(RootModel[list[NewPost]]):
    """One post, or a list of them."""

    root: Annotated[
        list[NewPost],
        Field(max_length=MAX_POSTS),
        BeforeValidator(_as_list, json_schema_input_type=NewPost | list[NewPost]),
    ]


class PairOfIds(_Request):
    """Two posts."""

    id: Id
    other: Id

    @model_validator(mode="after")
    def _differ(self) -> Self:
        if self.id == self.other:
            raise ValueError("id and other are the same post")
        return self


class NewVerdict(PairOfIds):
    """It replaces any earlier verdict on the two posts."""

    duplicate: StrictBool = Field(description="True if `id` duplicates `other`.")


def _condition(text: str) -> str:
    if "=" not in text:
        raise ValueError("Write FIELD=VALUE, such as component=Dialog")
    return text


class PairQuery(_Request):
    """Which pairs to list."""

    since: date | None = Field(None, description="Only newer posts from this day on.")
    open: bool = Field(False, description="Only pairs of posts that are not closed.")
    where: list[Annotated[str, AfterValidator(_condition)]] = Field(
        [], max_length=MAX_VALUES, description="FIELD=VALUE, which both posts must have."
    )
    min_probability: Probability = 0
    limit: int = Field(PAIRS_PER_SCAN, ge=1, description="How many pairs at most.")

    def filters(self) -> Filters:
        """Those that choose the scan."""
        conditions = (condition.partition("=") for condition in sorted(set(self.where)))
        where = tuple((field.strip().lower(), value) for field, _, value in conditions)
        return Filters(self.since, self.open, where)


class Problem(BaseModel):
    """Why a request failed."""

    detail: str


class Health(BaseModel):
    """The server can answer."""

    status: Literal["ok"] = "ok"


class About(BaseModel):
    """The index that is served."""

    name: str
    posts: int
    version: str = Field(description="It differs after any change.")
    faq: bool = Field(description="Its posts are questions with their answers as bodies.")
    likely: float = Field(description="Below this probability, a match is no likely duplicate.")


class Match(BaseModel):
    """An entry of `dupq search --json`."""

    id: str
    title: str
    score: float
    probability: float | None
    url: str | None
    status: str | None
    duplicates: list[str] = Field(description="The ids that are linked to this post.")


class Post(BaseModel):
    """A post as the index holds it. Dates are in UTC."""

    id: str
    title: str
    body: str
    date: datetime | None
    author: str | None
    status: str | None
    resolution: str | None
    closed: datetime | None
    component: str | None
    labels: list[str]
    url: str | None
    duplicate_of: list[str] = Field(description="The originals that the post itself names.")
    duplicates: list[str] = Field(description="All ids that links and verdicts connect it to.")

    @classmethod
    def of(cls, post: Question, duplicates: list[str]) -> Self:
        """The reply for a post.

        Args:
            post: As from `Index.get`.
            duplicates: As from `Index.linked`.
        """
        return cls(
            id=post.id,
            title=post.title,
            body=post.body,
            date=post.date,
            author=post.author or None,
            status=status_of(post) or None,
            resolution=post.resolution or None,
            closed=post.closed,
            component=post.component or None,
            labels=list(post.labels),
            url=post.url or None,
            duplicate_of=list(post.duplicate_of),
            duplicates=duplicates,
        )


class Added(BaseModel):
    """The posts are on the disk."""

    encoded: int = Field(description="How many were new or had new text.")
    posts: int = Field(description="How many the index holds now.")


class Side(BaseModel):
    """One post of a pair."""

    id: str
    title: str
    date: str | None
    status: str | None
    url: str | None


class Pair(BaseModel):
    """An entry of `dupq scan --out FILE.json`."""

    newer: Side
    older: Side
    score: float
    probability: float | None
    state: State


class Pairs(BaseModel):
    """The pairs that need a decision, best first."""

    state: Progress = Field(
        description="`preparing`: the first scan is running, so ask again. `updating`: the pairs "
        "still need a decision, but a new scan is due. `ready`: none is due."
    )
    remaining: int = Field(description="How many there are before `limit` applies.")
    more: bool = Field(description="The scan was full, so more may follow once these are judged.")
    pairs: list[Pair]


class Verdict(BaseModel):
    """What someone decided. Titles and addresses are null once a post is removed."""

    id: str
    other: str
    duplicate: bool
    made: str = Field(description="ISO 8601, in UTC.")
    title: str | None
    other_title: str | None
    url: str | None
    other_url: str | None
