// Shows the view that the address names, and tells it when the index has changed.

import { byId, plural } from "./elements.js";
import * as review from "./review.js";
import * as search from "./search.js";
import { isOffline, request, showOffline } from "./server.js";
import * as verdicts from "./verdicts.js";

const POLL_MS = 750;
const views = { search, review, verdicts };
let current;
let seen = null; // the version of the index that the current view shows

function route() {
  const name = location.hash.slice(1);
  current = Object.hasOwn(views, name) ? name : "search";
  for (const tab of document.querySelectorAll("nav a")) {
    const isCurrent = tab.hash === `#${current}`;
    tab.ariaCurrent = isCurrent ? "page" : null;
    byId(`${tab.hash.slice(1)}-view`).hidden = !isCurrent;
  }
  seen = null;
  views[current].enter?.();
}

async function check() {
  let about;
  try {
    about = await request("GET", "api/index");
  } catch (error) {
    if (error.status) showOffline(error.message);
    return;
  }
  const changed = isOffline() || about.version !== seen;
  seen = about.version;
  showOffline("");
  document.title = `${about.name} · dupq`;
  byId("name").textContent = about.name;
  byId("size").textContent = plural(about.posts, "post");
  await views[current].update(about, changed);
}

async function poll() {
  try {
    if (!document.hidden) await check();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

addEventListener("hashchange", () => {
  route();
  check();
});
route();
poll();
