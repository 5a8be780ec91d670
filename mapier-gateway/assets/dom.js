// Helpers that change the page. Text goes in through `textContent` only, so none is ever read as HTML.

import { errorMessage } from "./api.js";

/**
 * @param {string} selector
 * @param {ParentNode} [parent]
 */
export function find(selector, parent = document) {
  const element = parent.querySelector(selector);
  if (!(element instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return element;
}

/**
 * @param {ParentNode} parent
 * @param {string} name
 */
export const field = (parent, name) => find(`[data-field="${name}"]`, parent);

/**
 * Writes only a text that has changed, which keeps a selection and a screen reader's position.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Makes a list show these items. An item keeps its row, so the keyboard's focus survives an update.
 * @param {HTMLElement} list
 * @param {string} template A selector.
 * @param {{id: string, fill: (row: HTMLElement) => void}[]} items
 */
export function showRows(list, template, items) {
  const emptyRow = find("li", /** @type {HTMLTemplateElement} */ (find(template)).content);
  const focused = document.activeElement;
  const old = new Map([...list.querySelectorAll("li")].map((row) => [row.dataset.id, row]));
  for (const [id, row] of old) if (!items.some((item) => item.id === id)) row.remove();
  items.forEach(({ id, fill }, index) => {
    const row = old.get(id) ?? /** @type {HTMLElement} */ (emptyRow.cloneNode(true));
    row.dataset.id = id;
    fill(row);
    if (list.children[index] !== row) list.insertBefore(row, list.children[index] ?? null);
  });
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    (focused.isConnected ? focused : find("h2", list.parentNode ?? document)).focus();
  }
}

/**
 * Opens a dialog about `name`. It stays open, with the error, if `submit` fails.
 * @param {HTMLElement} element
 * @param {string} name
 * @param {(answers: FormData) => Promise<string>} submit Gives the notice to show.
 */
export function openDialog(element, name, submit) {
  const dialog = /** @type {HTMLDialogElement} */ (element);
  const form = /** @type {HTMLFormElement} */ (find("form", dialog));
  form.reset();
  setText(field(form, "name"), name);
  setText(field(form, "error"), "");
  field(form, "close").onclick = () => dialog.close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    field(form, "submit").toggleAttribute("disabled", true);
    try {
      notify(await submit(new FormData(form)));
      dialog.close();
    } catch (error) {
      setText(field(form, "error"), errorMessage(error));
    }
    field(form, "submit").toggleAttribute("disabled", false);
  };
  dialog.showModal();
}

let noticeTimer = 0;

/** @param {string} text */
export function notify(text) {
  setText(find("#notice"), text);
  clearTimeout(noticeTimer);
  noticeTimer = window.setTimeout(() => setText(find("#notice"), ""), 6_000);
}
