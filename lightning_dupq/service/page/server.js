// Requests to the API, and the banner that shows while the server does not answer.

import { byId } from "./elements.js";

const GONE = "The server does not answer.";

/** Resolves to the reply's JSON. Rejects with a message for the user, and the reply's `status`. */
export async function request(method, path, body, signal) {
  let reply, text;
  try {
    // From the origin, because fetch refuses an address that was opened with a password in it.
    reply = await fetch(new URL(path, location.origin + location.pathname), {
      method,
      signal,
      headers: body ? { "Content-Type": "application/json" } : {},
      body: body && JSON.stringify(body),
    });
    text = await reply.text();
  } catch (error) {
    if (error.name === "AbortError") throw error;
    showOffline(`${GONE} Is dupq serve still running? This page keeps trying.`);
    throw new Error(GONE);
  }
  const content = text && reply.headers.get("Content-Type")?.includes("json") && JSON.parse(text);
  if (reply.ok) return content;
  const message = content?.detail ?? `The server answered with error ${reply.status}.`;
  throw Object.assign(new Error(message), { status: reply.status });
}

export const getPost = (id) => request("GET", `api/posts/${encodeURIComponent(id)}`);

export const deleteVerdict = (id, other) =>
  request("DELETE", `api/verdicts?${new URLSearchParams({ id, other })}`);

export const isOffline = () => !byId("offline").hidden;

/** An empty message hides the banner. */
export function showOffline(message) {
  if (byId("offline").textContent === message) return;
  byId("offline").textContent = message;
  byId("offline").hidden = !message;
  dispatchEvent(new Event("connectionchange"));
}
