// The review view: one pair at a time, its four actions, the filters and the progress.

import { byId, chip, day, element, figure, link, linkedIds, plural, say, shownId } from "./elements.js";
import { keyOf, Queue } from "./queue.js";
import { getPost, isOffline } from "./server.js";
import { bodyOf, marked, stemsOf } from "./text.js";

const KEYS = { d: "duplicate", n: "different", s: "skip", u: "undo" };
const [view, form, board, empty] = ["review-view", "filters", "pair", "review-empty"].map(byId);

export const queue = new Queue(render);
let about;
let filtered = false;
let shown = null; // the pair whose posts are on the screen; the actions apply to it alone
let posts = new Map(); // by a pair's key, the promise of its two posts
let shownPosts = "";

function render() {
  if (!about) return;
  const pairs = queue.pairs;
  renderProgress(pairs.length);
  renderSaving();
  if (keyOf(shown) !== keyOf(pairs[0])) shown = null;
  renderButtons();
  // The next pair is fetched ahead, so that it appears at once.
  posts = new Map(pairs.slice(0, 2).map((pair) => [keyOf(pair), posts.get(keyOf(pair)) ?? fetchPosts(pair)]));
  if (pairs.length) renderPair(pairs[0]);
  else renderEmpty(...emptyText());
}

function fetchPosts(pair) {
  return Promise.all([getPost(pair.newer.id), getPost(pair.older.id)]).catch((error) => error);
}

function renderButtons() {
  for (const id of ["duplicate", "different", "skip"]) byId(id).disabled = !shown || isOffline();
  byId("undo").disabled = !queue.history.length || isOffline();
}

function renderProgress(left) {
  const { listing, judgedCount, skippedCount } = queue;
  const parts = [];
  if (listing && listing.state !== "preparing") parts.push(`${left}${listing.more ? "+" : ""} to review`);
  if (judgedCount) parts.push(`${judgedCount} judged`);
  if (skippedCount) parts.push(`${skippedCount} skipped`);
  if (listing?.state === "updating" && !isOffline()) parts.push("looking for more…");
  say(byId("count"), parts.join(" · "), "strong");
  byId("progress").value = judgedCount / (judgedCount + skippedCount + left || 1);
}

function renderSaving() {
  const { failures, unsaved, saved } = queue;
  const others = failures.length > 1 ? ` ${plural(failures.length - 1, "other change")} failed too.` : "";
  if (failures.length) say(byId("saved"), failures[0] + others, "failed");
  else say(byId("saved"), unsaved ? `Saving ${plural(unsaved, "change")}…` : saved, "muted");
}

function emptyText() {
  if (isOffline()) return ["Waiting for the server", "The queue goes on when it is back."];
  if (queue.error) return ["The queue cannot be shown", queue.error];
  if (queue.listing?.state !== "ready" || queue.unsaved) {
    return ["Looking for likely duplicates…", "On a large index this takes up to a minute. You can search meanwhile."];
  }
  if (queue.skippedCount) return ["Only skipped pairs are left", `You skipped ${plural(queue.skippedCount, "pair")}.`];
  if (filtered) return ["No pair passes these filters", "Change or clear them to see more."];
  return ["Nothing to review", "Pairs that are linked, judged or both closed need no decision. New ones will appear here."];
}

function renderEmpty(heading, text) {
  board.hidden = true;
  empty.hidden = false;
  empty.querySelector("h2").textContent = heading;
  empty.querySelector("p").textContent = text;
  byId("unskip").hidden = !queue.skippedCount;
}

async function renderPair(pair) {
  const both = await posts.get(keyOf(pair));
  if (keyOf(pair) !== keyOf(queue.pairs[0])) return;
  if (both instanceof Error) {
    posts.delete(keyOf(pair));
    if (!shown) renderEmpty("This pair cannot be shown", both.message);
    return;
  }
  const content = JSON.stringify([pair, both]);
  if (content !== shownPosts) { // or each refresh would close the folds
    const [newer, older] = both;
    const kind = pair.probability === null ? "score" : "chance that they are duplicates";
    board.replaceChildren(
      element("p", { className: "odds" }, figure(pair, about.likely), kind),
      element("div", { className: "sides" }, card("Newer", newer, older), card("Older", older, newer)),
    );
    if (!shown && !view.hidden) scrollTo(0, 0);
  }
  [shown, shownPosts] = [pair, content];
  board.hidden = false;
  empty.hidden = true;
  renderButtons();
}

function card(role, post, other) {
  const stems = stemsOf(other);
  const top = [element("b", {}, role), link(post.url, shownId(post.id)), day(post.date), post.author && element("bdi", {}, post.author)];
  const status = [post.status, post.resolution].filter(Boolean).join(": ");
  const tags = [post.component, ...post.labels].map((text) => chip(text, "outline"));
  const heading = element(
    "header",
    {},
    element("p", { className: "facts" }, top),
    element("h2", {}, link(post.url, marked(post.title, stems))),
    element("p", { className: "facts" }, chip(status), tags, linkedIds(post.duplicates)),
  );
  return element("article", { className: "card" }, heading, bodyOf(post.body, stems));
}

function applyFilters() {
  const { field, value, ...others } = Object.fromEntries(new FormData(form));
  const query = new URLSearchParams(Object.entries(others).filter(([, chosen]) => chosen));
  if (value.trim()) query.set("where", `${field}=${value.trim()}`);
  const count = [...query].length;
  filtered = count > 0;
  byId("toggle-filters").textContent = filtered ? `Filters (${count})` : "Filters";
  document.activeElement.blur(); // so that the keys judge again
  queue.filter(query.toString());
}

byId("duplicate").addEventListener("click", () => queue.judge(shown, true));
byId("different").addEventListener("click", () => queue.judge(shown, false));
byId("skip").addEventListener("click", () => queue.skip(shown));
byId("undo").addEventListener("click", () => queue.undo());
byId("unskip").addEventListener("click", () => queue.unskip());
byId("toggle-filters").addEventListener("click", ({ target }) => {
  form.hidden = !form.hidden;
  target.ariaExpanded = String(!form.hidden);
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  applyFilters();
});
form.addEventListener("reset", () => setTimeout(applyFilters)); // the fields are cleared after this event

addEventListener("keydown", (event) => {
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  const action = KEYS[event.key?.toLowerCase()];
  if (!action || view.hidden || modified || event.repeat || event.target.matches("input, select")) return;
  event.preventDefault();
  byId(action).click();
});

addEventListener("connectionchange", render);

addEventListener("beforeunload", (event) => {
  if (queue.unsaved) event.preventDefault();
});

export const enter = render;

export async function update(latest, changed) {
  const first = !about;
  about = latest;
  if (changed) posts.clear();
  if (first) render();
  if (changed || queue.listing?.state !== "ready" || queue.error || !shown) await queue.refresh();
}
