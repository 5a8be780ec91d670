// The section "Needs a person": unknown commands and parked items.

import { errorMessage, post } from "./api.js";
import { openDialog, field, find, notify, setText, showRows } from "./dom.js";
import { ago, cappedCount, capitalize } from "./format.js";

/** @import { Parked, Status, Unknown } from "./api.js" */

/** @param {Status} status */
export function showAttention({ at, counts, unknown, parked }) {
  const rows = [...unknown.map((it) => unknownRow(it, at)), ...parked.map((it) => parkedRow(it, at))];
  showRows(find("#attention"), "#attention-row", rows);
  const count = counts.unknown + counts.parked;
  setText(find("#attention-count"), cappedCount(count, counts.limit));
  find("#attention-count").hidden = count === 0;
  find("#attention-more").hidden = count <= rows.length;
}

/**
 * @param {Unknown} command
 * @param {string} now
 */
function unknownRow(command, now) {
  const details = [
    command.closedAt && ago(command.closedAt, now),
    command.conversation && `to ${command.conversation}`,
    command.batch && `batch ${command.batch}`,
  ];
  return row(command.key, () => resolve(command), {
    kind: "unknown",
    name: command.key,
    action: "Resolve",
    text: command.text ?? "",
    why: capitalize(command.reason ?? `Mapier's status is “${command.status}”: it may have been sent`),
    details: details.filter(Boolean).join(" · "),
  });
}

/**
 * @param {Parked} item
 * @param {string} now
 */
function parkedRow(item, now) {
  const retry = () =>
    post(["parked", item.id, "retry"]).then(() => "It is offered again.", errorMessage).then(notify);
  return row(item.id, retry, {
    kind: "parked",
    name: item.name,
    action: "Retry",
    text: item.data,
    why: `Not acknowledged in ${item.tries} ${item.tries === 1 ? "try" : "tries"}`,
    details: `${ago(item.parkedAt, now)} · ${item.id}`,
  });
}

/**
 * @param {string} id
 * @param {() => void} onclick
 * @param {Record<"kind" | "name" | "action" | "text" | "why" | "details", string>} texts
 */
function row(id, onclick, texts) {
  /** @param {HTMLElement} element */
  const fill = (element) => {
    for (const [name, text] of Object.entries(texts)) setText(field(element, name), text);
    field(element, "kind").classList.add(texts.kind);
    Object.assign(field(element, "action"), { onclick, ariaLabel: `${texts.action} ${id}` });
  };
  return { id: `${texts.kind} ${id}`, fill };
}

/** @param {Unknown} command */
function resolve({ key, canRetry }) {
  const dialog = find("#resolve-dialog");
  field(dialog, "retry").hidden = !canRetry;
  openDialog(dialog, key, async (answers) => {
    const finding = answers.get("finding");
    const as = finding === "done" ? "done" : "not_done";
    await post(["messages", key, "resolve"], { as, note: answers.get("note") });
    if (finding !== "retry") return `${key} is now ${as.replace("_", " ")}.`;
    await post(["messages", key, "retry"]).catch((error) => {
      throw new Error(`It is now not done, but was not retried: ${errorMessage(error)}`);
    });
    return `${key} is being sent again.`;
  });
}
