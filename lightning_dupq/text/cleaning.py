"""Turn a post as it was published into the words its author wrote.

A question closed as a duplicate quotes its original's title in a notice. Left in, the notice
gives the answer away, so it goes first, in whichever markup it was written.
"""

import re

from lxml import etree

_HEADING = r"(?:possible duplicates?(?: of)?|this question already has (?:an answer|answers) here)"
# Every repeat is bounded or cannot cross the start of another match, which keeps cleaning linear.
_HTML_NOTICE = re.compile(
    rf"<blockquote>\s*(?:<(?:p|strong|b)>\s*){{0,3}}{_HEADING}\s*(?::|</)"
    r"(?:(?!<blockquote>).){0,4000}?</blockquote>",
    re.IGNORECASE | re.DOTALL,
)
_MARKDOWN_NOTICE = re.compile(
    rf"^>[ *]{{0,6}}{_HEADING}\**:.*(?:\n>.*|\n\n> {{0,4}}\[.*)*"
    r"(?:\s*<!-- End of automatically inserted text -->)?",
    re.IGNORECASE | re.MULTILINE,
)
# Titles follow one a line up to an empty line. Without that end, only the first is surely a title.
_PLAIN_NOTICE = re.compile(
    rf"^[ \t]{{0,8}}{_HEADING}:"
    r"(?:[ \t]*\n(?:[ \t]*\S.*\n){1,10}?(?=[ \t]*\n)|\s*+[^\n?]{0,200}(?:\?|$))",
    re.IGNORECASE | re.MULTILINE,
)
_TITLE_NOTICE = re.compile(r"\[duplicate\]$", re.IGNORECASE)

_BLOCK_TAGS = {"p", "blockquote", "pre", "div", "ul", "ol", "li", "br", "hr", "table", "tr", "td"}
_BLOCK_TAGS |= {f"h{level}" for level in range(1, 7)}
_HTML_START = re.compile(rf"<(?:{'|'.join(sorted(_BLOCK_TAGS))})[\s>/]", re.IGNORECASE)
_HTML_END = re.compile(r"</\w+>$")
_JIRA_HTML_MACRO = "{html}"


def clean_title(title: str) -> str:
    """Put a title on one line, without a trailing "[duplicate]"."""
    return _TITLE_NOTICE.sub("", " ".join(title.split())).rstrip()


def clean_body(body: str) -> str:
    """Strip duplicate notices, and tags if the body is HTML. Plain text keeps its `<div>`."""
    body = _HTML_NOTICE.sub("", body.replace("\r\n", "\n")).strip()
    if body.startswith(_JIRA_HTML_MACRO):
        body = body.replace(_JIRA_HTML_MACRO, "").strip()
    if _HTML_START.match(body) and ("</p>" in body or _HTML_END.search(body[-20:])):
        parser = etree.HTMLParser(target=_TextCollector(), huge_tree=True, encoding="utf-8")
        body = etree.fromstring(body.encode(errors="replace"), parser)
    body = _PLAIN_NOTICE.sub("", _MARKDOWN_NOTICE.sub("", body))
    return "\n".join(line.rstrip() for line in body.split("\n") if line.strip()).strip()


class _TextCollector:
    """An lxml parser target. It builds no tree, so deep nesting loses no text."""

    def __init__(self) -> None:
        self._parts: list[str] = []

    def start(self, tag: str, attributes: object) -> None:
        self.end(tag)

    def end(self, tag: str) -> None:
        if tag in _BLOCK_TAGS:
            self._parts.append("\n")

    def data(self, text: str) -> None:
        self._parts.append(text)

    def close(self) -> str:
        return "".join(self._parts)
