// The search view: matches appear while a report is typed.

import { byId, chip, element, figure, link, linkedIds, say, shownId } from "./elements.js";
import { getPost, request } from "./server.js";
import { bodyOf, marked, stemsOf } from "./text.js";

const TYPING_PAUSE_MS = 150;
const [title, body, openOnly] = ["title", "body", "search-open"].map(byId);
const [summary, list] = ["search-summary", "matches"].map(byId);

let about, timer, running;
let shownKey = null; // the query and the reply that the list shows

async function search() {
  running?.abort(); // so that a late reply never replaces a newer one
  running = new AbortController();
  const query = { title: title.value, body: body.value, open: openOnly.checked };
  if (!(query.title + query.body).trim()) return clear("Matches appear as you type.", "muted");
  try {
    render(query, await request("POST", "api/search", query, running.signal));
  } catch (error) {
    if (error.name !== "AbortError") clear(`The search failed. ${error.message}`, "failed");
  }
}

function clear(message, kind) {
  shownKey = null;
  list.replaceChildren();
  say(summary, message, kind);
}

function render(query, matches) {
  const key = JSON.stringify([query, matches]);
  if (key === shownKey) return;
  shownKey = key;
  const stems = stemsOf(query);
  say(summary, summaryOf(matches), "strong");
  list.replaceChildren(...matches.map((match) => row(match, stems)));
  if (about.faq) list.querySelector("button")?.click();
}

function summaryOf(matches) {
  if (about.faq) return matches.length ? "The best answers" : "There is no answer.";
  if (!matches.length) return "There is no likely duplicate.";
  if (matches[0].probability === null) return "The nearest posts. This index gives scores, not probabilities.";
  const likely = matches.filter((match) => match.probability >= about.likely).length;
  if (!likely) return "There is no likely duplicate. The nearest posts are:";
  return likely === 1 ? "1 possible duplicate" : `${likely} possible duplicates`;
}

function row(match, stems) {
  const text = element("div", { className: "preview", hidden: true });
  const toggle = element("button", { type: "button", className: "quiet", ariaExpanded: "false" }, "Read");
  toggle.addEventListener("click", async () => {
    text.hidden = !text.hidden;
    toggle.ariaExpanded = String(!text.hidden);
    toggle.textContent = text.hidden ? "Read" : "Hide";
    if (text.hidden) return;
    try {
      text.replaceChildren(bodyOf((await getPost(match.id)).body, stems));
    } catch (error) {
      text.replaceChildren(element("p", { className: "failed" }, error.message));
    }
  });
  const facts = [element("span", {}, shownId(match.id)), chip(match.status), linkedIds(match.duplicates)];
  const heading = element("h2", {}, link(match.url, marked(match.title, stems)));
  const post = element("div", {}, heading, element("p", { className: "facts" }, facts));
  return element("li", {}, figure(match, about.likely), post, toggle, text);
}

for (const field of [title, body, openOnly]) {
  field.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(search, TYPING_PAUSE_MS);
  });
}

// A whole report that is pasted into the empty title keeps its lines.
title.addEventListener("paste", (event) => {
  const [first, ...rest] = event.clipboardData.getData("text").trim().split(/\r?\n/);
  if (!rest.length || title.value || body.value) return;
  event.preventDefault();
  title.value = first;
  body.value = rest.join("\n").trim();
  search();
});

export const enter = () => title.focus();

export function update(latest, changed) {
  about = latest;
  if (changed) search();
}
