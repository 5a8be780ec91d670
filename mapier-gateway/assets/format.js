// Numbers and times, for people.

/** @param {number} value */
export const number = (value) => value.toLocaleString("en");

/**
 * A count at which the gateway may have stopped counting.
 * @param {number} value
 * @param {number} limit
 */
export const capped = (value, limit) => number(value) + (value >= limit ? "+" : "");

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.max(1, Math.round(milliseconds / 1000));
  if (seconds < 90) return `${seconds} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86_400)} days`;
}

/**
 * Both times are the ledger's, so the browser's clock may be wrong.
 * @param {string} time
 * @param {string} now
 */
export const ago = (time, now) => `${duration(Date.parse(now) - Date.parse(time))} ago`;

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
