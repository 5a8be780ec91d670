// The section "Batches": for each, a progress bar, the rate, the time left and a cancel button.

import { post } from "./api.js";
import { openDialog, field, find, setText, showRows } from "./dom.js";
import { ago, duration, number } from "./format.js";

/** @import { Batch, Status } from "./api.js" */

/** The rate is measured over this many milliseconds. */
const RATE_PERIOD = 30_000;
const PARTS = /** @type {const} */ ([["done", "done"], ["notDone", "not done"], ["unknown", "unknown"]]);

/** @type {Map<string, {at: number, closed: number}[]>} Each batch's recent counts, oldest first. */
let history = new Map();

/** @param {Batch} batch */
const closedCount = (batch) => batch.done + batch.notDone + batch.unknown;

/** @param {Status} status */
export function showBatches(status) {
  const at = Date.parse(status.at);
  history = new Map(status.batches.map((batch) => {
    const recent = (history.get(batch.name) ?? []).filter((it) => it.at > at - RATE_PERIOD);
    return [batch.name, [...recent, { at, closed: closedCount(batch) }]];
  }));
  const items = status.batches.map((batch) => ({
    id: batch.name,
    fill: (/** @type {HTMLElement} */ row) => fill(row, batch, status),
  }));
  showRows(find("#batches"), "#batch-row", items);
}

/**
 * @param {HTMLElement} row
 * @param {Batch} batch
 * @param {Status} status
 */
function fill(row, batch, status) {
  const closed = closedCount(batch);
  const open = batch.total - closed;
  setText(field(row, "name"), batch.name);
  setText(field(row, "pace"), progressText(batch, status));
  for (const [part, label] of PARTS) {
    field(row, `${part}-bar`).style.width = `${(100 * batch[part]) / batch.total}%`;
    setText(field(row, part), batch[part] ? `${number(batch[part])} ${label}` : "");
  }
  setText(field(row, "open"), open ? `${number(open)} to go` : "");
  setText(field(row, "total"), `${Math.floor((100 * closed) / batch.total)}% of ${number(batch.total)}`);
  Object.assign(field(row, "bar"), {
    ariaLabel: batch.name,
    ariaValueMax: String(batch.total),
    ariaValueNow: String(closed),
  });
  Object.assign(field(row, "cancel"), {
    hidden: open === 0,
    ariaLabel: `Cancel ${batch.name}`,
    onclick: () => cancel(batch.name),
  });
}

/**
 * @param {Batch} batch
 * @param {Status} status
 */
function progressText(batch, status) {
  const open = batch.total - closedCount(batch);
  if (open === 0) return `finished ${ago(batch.changedAt, status.at)}`;
  if (status.paused) return "paused";
  const first = history.get(batch.name)?.[0];
  const elapsed = first ? Date.parse(status.at) - first.at : 0;
  const progress = first ? closedCount(batch) - first.closed : 0;
  if (elapsed <= 0 || progress <= 0) return `last changed ${ago(batch.changedAt, status.at)}`;
  const perSecond = (1000 * progress) / elapsed;
  const rate = perSecond >= 2 ? `${number(Math.round(perSecond))}/s` : `${Math.round(60 * perSecond)}/min`;
  return `${rate} · ${duration((1000 * open) / perSecond)} left`;
}

/** @param {string} name */
function cancel(name) {
  openDialog(find("#cancel-dialog"), name, async () => {
    /** @type {{cancelled: number, stopped: number, hadLeft: number}} */
    const { cancelled, stopped, hadLeft } = await post(["batches", name, "cancel"]);
    const unknown = stopped ? `, ${number(stopped)} may have left` : "";
    return `${number(cancelled)} cancelled, ${number(hadLeft)} had left${unknown}.`;
  });
}
