// Formats numbers and times for display.

/** @param {number} value */
export const number = (value) => value.toLocaleString("en");

/**
 * Adds "+" to a count that has reached the limit at which the gateway stops counting.
 * @param {number} value
 * @param {number} limit
 */
export const cappedCount = (value, limit) => number(value) + (value >= limit ? "+" : "");

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.max(1, Math.round(milliseconds / 1000));
  if (seconds < 90) return `${seconds} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86_400)} days`;
}

/**
 * Both times come from the ledger's clock, so a wrong clock in the browser does not matter.
 * @param {string} time
 * @param {string} now
 */
export const ago = (time, now) => `${duration(Date.parse(now) - Date.parse(time))} ago`;

/** @param {string} text */
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);
