// The health section: the headline, the figures and the timeline of gaps.

import { find, setText } from "./dom.js";
import { ago, cappedCount, duration, number, capitalize } from "./format.js";

/** @import { Status } from "./api.js" */

/** The timeline is the shortest of these that covers the recorded time, or else the longest. */
const TIMELINE_MINUTES = [1, 5, 15, 60];

/** @param {Status} status */
export function showHealth(status) {
  if (!status.isHeard) {
    showHeadline("bad", "Not connected", status.paused ?? "No lane is up, so Mapier's events are lost.");
  } else if (status.paused) {
    showHeadline("warning", "Sending is paused", status.paused);
  } else if (status.outboxProblem) {
    showHeadline("warning", "The outbox is not served", status.outboxProblem);
  } else {
    showHeadline("good", "Working", "Listening to Mapier, and sending.");
  }
  setText(find("#service"), `sends through ${status.baseUrl}`);
  setText(find("#lanes"), status.isHeard && !status.lanesUp ? "shared" : number(status.lanesUp));
  setText(find("#workers"), number(status.workers));
  setText(find("#open"), cappedCount(status.counts.open, status.counts.limit));
  setText(find("#window"), number(status.window));
  showTimeline(status);
}

/**
 * @param {"good" | "warning" | "bad"} level
 * @param {string} headline
 * @param {string} cause
 */
export function showHeadline(level, headline, cause) {
  find("#health").dataset.level = level;
  setText(find("#headline"), headline);
  setText(find("#cause"), capitalize(cause));
  document.title = `${headline} · Mapier gateway`;
}

/** @param {Status} status */
function showTimeline({ at, gaps, gapsKnownSince }) {
  const now = Date.parse(at);
  const knownSince = Date.parse(gapsKnownSince ?? at);
  const minutes = TIMELINE_MINUTES.find((it) => it * 60_000 >= now - knownSince) ?? 60;
  const start = now - minutes * 60_000;

  /** @type {(from: number, to: number, className: string, title: string) => HTMLElement} */
  const segment = (from, to, className, title) => {
    const element = Object.assign(document.createElement("span"), { className, title });
    element.style.right = `${(100 * (now - to)) / (now - start)}%`;
    element.style.width = `${(100 * (to - Math.max(from, start))) / (now - start)}%`;
    return element;
  };
  const recent = gaps
    .map((gap) => ({ from: Date.parse(gap.from), to: Date.parse(gap.to) }))
    .filter((gap) => gap.to > start);
  const segments = recent.map(({ from, to }) => {
    const title = `No lane for ${duration(to - from)}, from ${new Date(from).toLocaleTimeString()}`;
    return segment(from, to, "gap", title);
  });
  if (gapsKnownSince) segments.unshift(segment(knownSince, now, "", "A lane was up"));
  find("#timeline").replaceChildren(...segments);

  const last = gaps.at(-1);
  let summary = gapsKnownSince ? "No gaps" : "No lane has been up yet";
  if (last && recent.length > 0) {
    const total = duration(recent.reduce((sum, gap) => sum + gap.to - gap.from, 0));
    const count = recent.length === 1 ? `1 gap of ${total}` : `${recent.length} gaps, ${total} in all`;
    summary = `${count} · ${last.to === at ? "still open" : `until ${ago(last.to, at)}`}`;
  }
  setText(find("#gap-summary"), summary);
  setText(find("#timeline-start"), `${minutes} min ago`);
}
