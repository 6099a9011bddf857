// The state of a review: the server's pairs, less those that were judged or skipped here.
// A verdict takes effect on the page at once. It is sent behind the earlier ones, since saving
// one can take seconds, and its pair comes back if the server does not confirm it.

import { shownId } from "./elements.js";
import { deleteVerdict, request } from "./server.js";

export const keyOf = (pair) => pair && JSON.stringify([pair.newer.id, pair.older.id]);
const namesOf = (pair) => `${shownId(pair.newer.id)} and ${shownId(pair.older.id)}`;

export class Queue {
  listing = null; // the server's last reply
  error = ""; // why there is none
  skipped = new Set();
  history = []; // {pair, duplicate}, where `duplicate` is null for a skip
  unsaved = 0;
  saved = ""; // what the server confirmed last
  failures = [];

  #filters = "";
  #current = null; // the key of the pair on the screen, which a new scan must not push aside
  #returned = []; // pairs that an undo or a failure brought back, which the listing may lack
  #sending = Promise.resolve();
  #changes = 0; // counts what makes a listing that is on its way out of date
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
  }

  get #undecided() {
    const returned = new Set(this.#returned.map(keyOf));
    const listed = (this.listing?.pairs ?? []).filter((pair) => !returned.has(keyOf(pair)));
    return [...this.#returned, ...listed];
  }

  /** Those that wait for a decision. The first is the one to show. */
  get pairs() {
    const pairs = this.#undecided.filter((pair) => !this.skipped.has(keyOf(pair)));
    const position = pairs.findIndex((pair) => keyOf(pair) === this.#current);
    if (position > 0) pairs.unshift(...pairs.splice(position, 1));
    this.#current = keyOf(pairs[0]);
    return pairs;
  }

  get skippedCount() {
    return this.#undecided.filter((pair) => this.skipped.has(keyOf(pair))).length;
  }

  get judgedCount() {
    return this.history.filter((step) => step.duplicate !== null).length;
  }

  filter(query) {
    this.#filters = query;
    this.#changes++;
    this.#returned = [];
    this.#current = this.listing = null;
    this.error = "";
    this.#onChange();
    this.refresh();
  }

  async refresh() {
    if (this.unsaved) return;
    const changes = this.#changes;
    let listing = null;
    let failure = null;
    try {
      listing = await request("GET", `api/pairs?${this.#filters}`);
    } catch (error) {
      failure = error;
    }
    if (changes !== this.#changes) return;
    if (listing?.state === "ready") {
      const listed = new Set(listing.pairs.map(keyOf));
      this.#returned = this.#returned.filter((pair) => listed.has(keyOf(pair)));
    }
    this.listing = listing ?? this.listing;
    this.error = failure?.message ?? "";
    this.#onChange();
  }

  judge(pair, duplicate) {
    const step = { pair, duplicate };
    const verdict = { id: pair.newer.id, other: pair.older.id, duplicate };
    this.history.push(step);
    this.#drop(pair);
    this.#send(async () => {
      try {
        await request("POST", "api/verdicts", verdict);
        this.saved = `Saved: ${namesOf(pair)} are ${duplicate ? "duplicates" : "different"}.`;
      } catch (error) {
        step.failed = true;
        this.history = this.history.filter((other) => other !== step);
        const removed = error.status === 404;
        if (!removed) this.#bringBack(pair);
        this.failures.push(`Not saved: ${namesOf(pair)}. ${error.message}${removed ? "" : " The pair is back in the queue."}`);
      }
    });
  }

  skip(pair) {
    this.history.push({ pair, duplicate: null });
    this.skipped.add(keyOf(pair));
    this.#onChange();
  }

  unskip() {
    this.skipped.clear();
    this.history = this.history.filter((step) => step.duplicate !== null);
    this.#onChange();
  }

  undo() {
    const step = this.history.pop();
    if (!step) return;
    const { pair } = step;
    this.skipped.delete(keyOf(pair));
    this.#bringBack(pair);
    this.#current = keyOf(pair);
    if (step.duplicate === null) return this.#onChange();
    this.#send(async () => {
      try {
        if (!step.failed) await deleteVerdict(pair.newer.id, pair.older.id);
      } catch (error) {
        if (error.status !== 404) {
          this.history.push(step);
          this.#drop(pair);
          this.failures.push(`Not undone: ${namesOf(pair)}. ${error.message}`);
          return;
        }
      }
      this.saved = `Took back the verdict on ${namesOf(pair)}.`;
    });
  }

  /** For a verdict that was taken back elsewhere. */
  forget(id, other) {
    const isOn = ({ pair }) => pair.newer.id === id && pair.older.id === other;
    this.history = this.history.filter((step) => !isOn(step));
    this.saved = "";
  }

  #drop(pair) {
    const others = (pairs) => pairs.filter((other) => keyOf(other) !== keyOf(pair));
    this.#returned = others(this.#returned);
    if (this.listing) this.listing.pairs = others(this.listing.pairs);
  }

  #bringBack(pair) {
    this.#drop(pair);
    this.#returned.unshift(pair);
  }

  #send(save) {
    if (!this.unsaved) this.failures = [];
    this.unsaved++;
    this.#changes++;
    this.#onChange();
    this.#sending = this.#sending.then(save).then(() => {
      this.unsaved--;
      this.#onChange();
      this.refresh();
    });
  }
}
