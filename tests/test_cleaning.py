import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_dupq.text.cleaning import clean_body, clean_title, strip_joined_notice
from lightning_dupq.text.words import tokenize

OWN = "Why is my bread flat?"


@pytest.mark.parametrize(
    "body",
    [
        '<blockquote>\n <p><strong>Possible Duplicate:</strong><br>\n <a href="/q/1">Leak</a></p>\n'
        f"</blockquote>\n\n<p>{OWN}</p>",
        "<blockquote><p><b>This question already has an answer here</b>: <a>Leak</a></p>"
        f"</blockquote><p>{OWN}</p>",
        "> **Possible Duplicates:**  \n> [Leak](http://x/1)  \n> [Leak](http://x/2)\n\n"
        f"<!-- End of automatically inserted text -->\n\n{OWN}",
        f"\r\nPossible Duplicates:\r\nLeak one?\r\nLeak two\r\n\r\n{OWN}\r\n",
        f"{OWN}\n\nPossible duplicate of:\nLeak\n\n",
        f"> **This question already has an answer here**:\n\n> [Leak](http://x/1)\n\n{OWN}",
        f"Possible Duplicate: Does it leak? {OWN}",
    ],
)
def test_notices_go_and_the_question_stays(body):
    assert clean_body(body) == OWN


def test_accents_are_one_letter_however_they_were_typed():
    assert tokenize("Cafe\u0301s") == tokenize("caf\u00e9s") == ["cafés"]


def test_title_notice_goes_only_at_the_end():
    assert clean_title(" Flat  bread [Duplicate] ") == "Flat bread"
    assert clean_title("[duplicate] keys in a map") == "[duplicate] keys in a map"


@pytest.mark.parametrize(
    "body",
    [
        "<div> is not closed when a < b and c > d",
        "Use <p>x</p> here",
        "The possible duplicate does not help: it is about rye.",
    ],
)
def test_plain_text_is_kept(body):
    assert clean_body(body) == body


def test_html_loses_its_tags_and_keeps_quotes_and_code():
    body = "<blockquote><p>Knead it</p></blockquote><p>Is <code>a &lt; b</code>?</p><p>Café</p>"
    assert clean_body(body) == "Knead it\nIs a < b?\nCafé"


def test_deep_nesting_loses_no_text():
    assert clean_body("<div>" * 5000 + "deep" + "</div>" * 5000) == "deep"


@pytest.mark.parametrize("unit", ["<blockquote>Possible duplicate:", " ", "> ", "<", "\n"])
def test_huge_awkward_posts_load(unit):
    assert clean_body("x\n" + unit * (1_000_000 // len(unit)) + "\nend").endswith("end")


@given(st.lists(st.text("abcé<>&=/", min_size=1), min_size=1))
def test_a_plain_body_keeps_its_words(words):
    assert clean_body("so " + " ".join(words)).split() == ["so", *words]


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        (
            "<p>Logo</p>\n\n`<div>` and List<String> fail if i<b and j>0",
            "and List<String> fail if i<b",
        ),
        ("<p>Logo</p>\n\n```\n<b>x</b>\n```", "<b>x</b>"),
        ("<p>at Kettle.<init>(Kettle.java)</br></p>", "Kettle.<init>(Kettle.java)"),
        ("Possible duplicates: none\nIt crashes", "none\nIt crashes"),
        ("Possible duplicates:\n#12\nIt crashes\n\nThanks", "It crashes"),
        ("Possible duplicates:\n\nIt crashes", "It crashes"),
        ("Possible Duplicates:\nSteps: open it\n\nThanks", "Steps: open it"),
    ],
)
def test_the_authors_words_stay(body, kept):
    assert kept in clean_body(body)


@pytest.mark.parametrize(
    "titles", ["Does it leak?", "Leak one?   >  Leak two?", "[Leak](http://x)"]
)
def test_a_notice_on_the_line_of_the_body(titles):
    assert clean_body(f"> **Possible Duplicate:**   >  {titles} {OWN}") == OWN


def test_a_known_title_shows_where_a_joined_notice_ends():
    assert strip_joined_notice(f"> **Possible Duplicate:**   >  A leak {OWN}", {"A leak"}) == OWN


@pytest.mark.parametrize("unit", ["<init></br>", "<b></i>", '<a x="', "`", "<!"])
def test_huge_broken_html_loads(unit):
    assert clean_body("<p>x</p>" + unit * (500_000 // len(unit)) + "<p>end</p>").startswith("x")
