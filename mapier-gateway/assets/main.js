// Signs in, and reads the status once a second while the page is in view.

import { Unauthorized, errorMessage, clearToken, getStatus, hasToken, saveToken } from "./api.js";
import { showAttention } from "./attention.js";
import { showBatches } from "./batches.js";
import { find, setText } from "./dom.js";
import { showHeadline, showHealth } from "./health.js";

const POLL_INTERVAL = 1_000;

const tokenInput = /** @type {HTMLInputElement} */ (find("#token"));
let timer = 0;
/** Counts the requests, so that an answer is dropped if a later request has begun. */
let requests = 0;

async function refresh() {
  const request = ++requests;
  clearTimeout(timer);
  if (!hasToken()) return showSignedIn(false);
  if (document.hidden) return;
  try {
    const status = await getStatus();
    if (request !== requests) return;
    showHealth(status);
    showBatches(status);
    showAttention(status);
    find("#status").classList.remove("stale");
  } catch (error) {
    if (request !== requests) return;
    if (error instanceof Unauthorized) return signOut("The gateway does not accept that token.");
    showHeadline("bad", "No status", errorMessage(error));
    find("#status").classList.add("stale");
  }
  showSignedIn(true);
  timer = window.setTimeout(refresh, POLL_INTERVAL);
}

/** @param {boolean} isSignedIn */
function showSignedIn(isSignedIn) {
  find("#sign-in").hidden = isSignedIn;
  find("#status").hidden = find("#sign-out").hidden = !isSignedIn;
  if (isSignedIn) return;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  setText(find("#service"), "");
  document.title = "Mapier gateway";
  tokenInput.focus();
}

/** @param {string} reason */
function signOut(reason) {
  clearToken();
  setText(find("#sign-in-error"), reason);
  refresh();
}

find("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  saveToken(tokenInput.value.trim());
  tokenInput.value = "";
  refresh();
});
find("#sign-out").addEventListener("click", () => signOut(""));
document.addEventListener("visibilitychange", refresh);
for (const dialog of document.querySelectorAll("dialog")) dialog.addEventListener("close", refresh);
refresh();
