// The verdicts view: the latest decisions, each with a way to take it back.

import { byId, chip, day, element, link, plural, say, shownId } from "./elements.js";
import { queue } from "./review.js";
import { deleteVerdict, request } from "./server.js";

const LISTED = 200;
const [summary, list] = ["verdicts-summary", "verdict-list"].map(byId);

async function load() {
  try {
    render(await request("GET", "api/verdicts"));
  } catch (error) {
    say(summary, `The verdicts cannot be shown. ${error.message}`, "failed");
  }
}

function render(verdicts) {
  const duplicates = verdicts.filter((verdict) => verdict.duplicate).length;
  const counts = `${plural(duplicates, "duplicate")}, ${verdicts.length - duplicates} different`;
  const cut = verdicts.length > LISTED ? `. These are the latest ${LISTED}.` : "";
  if (verdicts.length) say(summary, counts + cut, "strong");
  else say(summary, "There are no verdicts yet. Judge a pair under Review.", "muted");
  byId("downloads").hidden = !verdicts.length;
  list.replaceChildren(...verdicts.slice(-LISTED).reverse().map(row));
}

function row(verdict) {
  const side = (id, title, url) =>
    element("p", {}, element("span", { className: "muted" }, `${shownId(id)} `), link(url, title ?? "(removed)"));
  const undo = element("button", { type: "button", className: "quiet" }, "Take back");
  undo.addEventListener("click", async () => {
    undo.disabled = true;
    try {
      await deleteVerdict(verdict.id, verdict.other);
      queue.forget(verdict.id, verdict.other);
      await load();
    } catch (error) {
      undo.disabled = false;
      say(summary, `Not undone. ${error.message}`, "failed");
    }
  });
  const word = verdict.duplicate ? chip("duplicate", "high") : chip("different");
  const sides = [side(verdict.id, verdict.title, verdict.url), side(verdict.other, verdict.other_title, verdict.other_url)];
  const facts = element("p", { className: "facts" }, word, day(verdict.made));
  return element("li", {}, element("div", {}, facts, sides), undo);
}

export async function update(about, changed) {
  if (changed) await load();
}
