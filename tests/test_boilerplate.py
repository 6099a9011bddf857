from dataclasses import replace

import pytest

from lightning_dupq.corpus import Question
from lightning_dupq.text.boilerplate import Boilerplate, is_blank
from lightning_dupq.text.logs import prose_first
from tests.builders import make_forum

POSTS = make_forum(size=2000, duplicates=0).questions
TRACE = "\n".join(
    f"at org.kettle.{name}.run({name}.java:{len(name)})" for name in ("Timer", "Clock", "Main")
)


def in_form(post):
    ticked = "x" if int(post.id) % 2 else " "
    return replace(
        post,
        body=f"<!-- Please fill in\nevery field -->\n### Before that\n- [{ticked}] I have read "
        f"the guide\nVersion {post.id}.1 on Windows\n**What happened?** {post.body}\n_No response_",
    )


@pytest.mark.parametrize(("plain", "formed"), [(0, 6), (0, 600), (1960, 40)])
def test_a_form_is_learned_even_if_only_the_latest_posts_have_it(plain, formed):
    posts = POSTS[: plain + formed]
    wrapped = [*posts[:plain], *map(in_form, posts[plain:])]
    assert tuple(map(Boilerplate.learn(wrapped).strip, wrapped)) == posts


def test_what_duplicates_share_is_no_boilerplate():
    crashes = [replace(post, body=f"{post.body}\n{TRACE}") for post in POSTS[:50]]
    copies = [
        replace(POSTS[0], body="The timer of my kettle stops when the day changes. " * 2)
    ] * 50
    assert Boilerplate.learn([*crashes, *copies]) == Boilerplate()


def test_prose_comes_before_a_short_excerpt_of_the_logs_around_it():
    log = [f"2024-02-13 09:05:{n % 60:02} INFO {post.title}" for n, post in enumerate(POSTS)]
    lines = ["It hangs.", *log, "Then:", "it fails.", *log, "09:06:00 FATAL locked", "Thanks."]
    kept = prose_first(lines)
    assert kept[:5] == ["It hangs.", "Then:", "it fails.", "Thanks.", "09:06:00 FATAL locked"]
    assert len("".join(kept)) < 500
    prose = [post.body for post in POSTS[:100]]
    assert prose_first(prose) == prose


@pytest.mark.parametrize(
    ("title", "blank"),
    [
        ("", True),
        ("🔥💥 !", True),
        ("(no title)", True),
        ("Test 2", True),
        ("404", False),
        ("ภาษา", False),
    ],
)
def test_blank_posts(title, blank):
    assert is_blank(Question("1", title)) == blank
