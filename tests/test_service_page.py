"""The page, in a real Chromium."""

import errno
import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from lightning_dupq.search import Index
from tests.builders import REPOSITORY
from tests.index_helpers import copy_of
from tests.service_helpers import FILED, TOKEN, fresh_index, held, keys, ready_pairs, serving, until

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")

# Playwright itself turns off background networking, updates and sync.
FLAGS = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]
MARKUP = '<img src=x onerror="document.title=1"> <b>bold</b>'
LOG = "\n".join(f"    at org.example.Frame{n}.run(Frame.java:{n})" for n in range(40))


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def folder(tiny_bert, tmp_path):
    return fresh_index(tiny_bert, tmp_path)


@pytest.fixture
def client(folder):
    with serving(folder) as client:
        yield client


@contextmanager
def opened(browser, client, view="", **options):
    """Afterwards it checks that no script failed, broke the policy or asked another host."""
    errors, addresses = [], []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        page.on("request", lambda request: addresses.append(request.url))
        page.goto(f"{client.base_url}/{view}")
        yield page
    assert errors == []
    assert all(address.startswith(f"{client.base_url}/") for address in addresses)


def expect_pair(page, pair):
    expect(page.locator("article .facts a")).to_have_text([f"#{post_id}" for post_id in pair])
    expect(page.locator("#duplicate")).to_be_enabled()


def stored(folder):
    return [verdict[:3] for verdict in Index.load(folder).verdicts]


def test_matches_appear_as_a_report_is_typed(browser, client, folder):
    with opened(browser, client) as page:
        page.get_by_label("Title").press_sequentially(FILED[0].title)
        page.get_by_label("Description").fill(FILED[0].body)
        expect(page.locator("#search-summary")).to_contain_text("possible duplicate")
        with Index.edit(folder) as other:
            other.mark("51", "1")
        best = page.locator("#matches li").first
        expect(best).to_contain_text(re.compile(r"\d%.*#1Open.*linked to #51"))
        expect(best.get_by_role("link")).to_have_attribute("href", FILED[0].url)
        best.get_by_role("button", name="Read").click()
        expect(best).to_contain_text(FILED[0].body)
        page.get_by_label("Description").fill("")
        page.get_by_label("Title").fill("something else entirely")
        expect(page.locator("#search-summary")).to_contain_text("no likely duplicate")
        page.get_by_label("Title").fill("")
        expect(page.locator("#matches li")).to_have_count(0)


def test_a_review_by_keyboard_and_mouse(browser, client, folder):
    pairs = keys(ready_pairs(client))
    with opened(browser, client, "#review") as page:
        for pair, key in zip(pairs, "dsn", strict=False):
            expect_pair(page, pair)
            page.keyboard.press(key)
        expect(page.locator("#count")).to_have_text(
            f"{len(pairs) - 3} to review · 2 judged · 1 skipped"
        )
        until(lambda: stored(folder) == [(*pairs[0], True), (*pairs[2], False)])
        page.keyboard.press("u")
        expect_pair(page, pairs[2])
        page.get_by_role("button", name="Undo").click()
        expect_pair(page, pairs[1])
        page.keyboard.press("Control+d")
        page.get_by_role("button", name="Different").click()
        until(lambda: stored(folder) == [(*pairs[0], True), (*pairs[1], False)])

        page.get_by_role("link", name="Verdicts").click()
        expect(page.locator("#verdicts-summary")).to_have_text("1 duplicate, 1 different")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download CSV").click()
        assert f'"{pairs[0][0]}","{pairs[0][1]}","duplicate"' in download.value.path().read_text()
        page.get_by_role("button", name="Take back").first.click()
        until(lambda: stored(folder) == [(*pairs[0], True)])

        page.get_by_role("link", name="Review").click()
        page.get_by_role("button", name="Filters").click()
        page.get_by_label("Value").press_sequentially("sound")  # all four keys of the actions
        page.keyboard.press("Enter")
        expect(page.locator("#review-empty")).to_contain_text("No pair passes these filters")
        page.get_by_label("Value").fill("Tabs")
        page.keyboard.press("Enter")
        expect_pair(page, keys(ready_pairs(client, where="component=Tabs"))[0])
        assert stored(folder) == [(*pairs[0], True)]


def test_it_stays_usable_during_a_slow_scan_and_a_slow_verdict(
    browser, client, folder, monkeypatch
):
    with opened(browser, client) as page:
        with held(monkeypatch, "scan"):
            page.get_by_role("link", name="Review").click()
            expect(page.locator("#review-empty")).to_contain_text("Looking for likely duplicates")
            expect(page.locator("#duplicate")).to_be_disabled()
        pairs = keys(ready_pairs(client))
        with held(monkeypatch, "mark"):
            for pair, key in zip(pairs, "ddu", strict=False):
                expect_pair(page, pair)
                page.keyboard.press(key)
            expect_pair(page, pairs[1])
            expect(page.locator("#saved")).to_have_text("Saving 3 changes…")
        expect(page.locator("#saved")).to_contain_text("Took back")
        assert stored(folder) == [(*pairs[0], True)]


def test_posts_stay_text_and_fit_a_phone(browser, client, folder):
    title, body = f"{MARKUP} tooltips {'x' * 200}", f"{MARKUP} flickers\n{LOG}\nThanks"
    fields = {"title": title, "body": body, "url": "javascript:alert(1)", "labels": (MARKUP,)}
    with Index.edit(folder) as index:
        first = copy_of(FILED[0], "<i>a/b#1", **fields | {"body": f"Zebra {body}"})
        index.add([first, copy_of(FILED[0], "<i>c", **fields)], prune=True, yes=True)
    with opened(browser, client, "#review", viewport={"width": 360, "height": 700}) as page:
        expect(page.locator("article h2")).to_have_text([title, title])
        marks = " ".join(page.locator("article mark").all_inner_texts())
        assert ("flickers" in marks, "Zebra" in marks) == (True, False)
        post = page.locator("article").first
        expect(post).not_to_contain_text("Frame39")
        post.get_by_text(re.compile(r"3\d more lines")).click()
        expect(post).to_contain_text("Frame39")
        expect(page.locator("#undo")).to_be_in_viewport(ratio=1)
        expect_plain_and_narrow(page, "#pair")
        page.keyboard.press("n")
        page.get_by_role("link", name="Search").click()
        page.get_by_label("Title").fill(title)
        expect_plain_and_narrow(page, "#matches")
        page.get_by_role("link", name="Verdicts").click()
        expect_plain_and_narrow(page, "#verdict-list")


def expect_plain_and_narrow(page, selector):
    expect(page.locator(selector)).to_contain_text(MARKUP)
    assert page.locator(selector).locator("img, i, h2 b, a[href^=javascript]").count() == 0
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360


def test_it_says_when_a_verdict_failed_or_the_server_is_gone(browser, folder, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with serving(folder) as client, monkeypatch.context() as patch:
        patch.setattr(Index, "mark", fail)
        port, pairs = client.base_url.port, keys(ready_pairs(client))
        page = browser.new_page()
        page.goto(f"{client.base_url}/#review")
        expect_pair(page, pairs[0])
        page.keyboard.press("d")
        expect(page.locator("#saved")).to_contain_text(re.compile("Not saved.*No space left"))
        expect(page.locator("#count")).to_have_text(f"{len(pairs)} to review")
        expect_pair(page, pairs[1])
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.locator("#duplicate")).to_be_disabled()
    with serving(folder, port=port):
        expect(page.get_by_role("alert")).to_be_hidden()
        page.keyboard.press("s")
        expect_pair(page, pairs[0])
        page.keyboard.press("d")
        expect(page.locator("#saved")).to_contain_text("Saved")
        page.close()
    assert stored(folder) == [(*pairs[0], True)]


def test_a_person_with_the_token_reviews_an_index_without_probabilities(browser, tmp_path):
    folder = shutil.copytree(REPOSITORY / "tests/fixtures/v1/index", tmp_path / "old")
    credentials = {"username": "me", "password": TOKEN}
    with (
        serving(folder, TOKEN) as client,
        opened(browser, client, "#review", http_credentials=credentials) as page,
    ):
        expect(page.locator(".odds")).to_have_text(re.compile(r"^-?\d\.\d\dscore$"))
        page.get_by_role("button", name="Duplicate").click()
        expect(page.locator("#saved")).to_contain_text("Saved")
        assert len(stored(folder)) == 1
