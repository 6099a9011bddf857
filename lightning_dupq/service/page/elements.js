// The small parts that all views are made of. Text is only ever added as text nodes.

export const byId = (id) => document.getElementById(id);

/** Children that are null, false or empty are left out. */
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const shownId = (id) => (/^\d+$/.test(id) ? `#${id}` : id);

/** Any address but http(s), such as javascript:, gives plain text. */
export function link(url, ...children) {
  if (!/^https?:\/\//i.test(url ?? "")) return element("span", { dir: "auto" }, ...children);
  return element("a", { href: url, target: "_blank", rel: "noreferrer", dir: "auto" }, ...children);
}

export const chip = (text, kind = "") => text && element("span", { className: `chip ${kind}` }, text);

/** The probability of a match or a pair, or its score where the index gives none. */
export function figure({ probability, score }, likely) {
  if (probability === null) {
    return element("span", { className: "figure low", title: "Score" }, score.toFixed(2));
  }
  let level = "low";
  if (probability >= likely) level = probability >= 0.5 ? "high" : "middle";
  let text = `${Math.round(100 * probability)}%`;
  if (text === "0%") text = "<1%";
  if (text === "100%") text = ">99%";
  return element("span", { className: `figure ${level}`, title: "Probability" }, text);
}

export function linkedIds(ids) {
  const listed = ids.slice(0, 5).map(shownId).join(", ");
  const more = ids.length > 5 ? ` and ${ids.length - 5} more` : "";
  return ids.length > 0 && element("span", {}, `linked to ${listed}${more}`);
}

/** The API's dates are in UTC, and are shown as such. */
export function day(date) {
  const style = { day: "numeric", month: "short", year: "numeric", timeZone: "UTC" };
  return date && element("span", {}, new Date(date.slice(0, 10)).toLocaleDateString("en-GB", style));
}

export function say(node, message, kind = "") {
  if (node.textContent !== message) node.textContent = message; // or a screen reader repeats it
  node.className = kind;
}
