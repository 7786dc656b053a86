// @ts-check
// Keeps the inbox current. No card ever moves: a new request goes to the end and
// one that is over stays in its place, so a click cannot land on another call.
"use strict";

const interval = 1500;

/**
 * @param {HTMLElement} inbox
 * @param {Document} fresh
 * @returns {number} how many requests are waiting
 */
function merge(inbox, fresh) {
  for (const card of inbox.querySelectorAll("article:not(.over)")) {
    const now = fresh.getElementById(card.id);
    if (now) {
      const times = now.querySelectorAll("[data-live]");
      card.querySelectorAll("[data-live]").forEach((time, i) => (time.textContent = times[i].textContent));
      continue;
    }
    card.classList.add("over");
    card.removeAttribute("id"); // its request waits again if a standing approval that settled it is revoked
    card.querySelectorAll("button, input, select").forEach((control) => control.setAttribute("disabled", ""));
    const badge = /** @type {Element} */ (card.querySelector(".badge"));
    badge.className = "badge plain";
    badge.textContent = "closed";
  }
  const cards = fresh.querySelectorAll("#inbox article");
  for (const card of cards) {
    if (!document.getElementById(card.id)) inbox.append(document.importNode(card, true));
  }
  /** @type {HTMLElement} */ (document.getElementById("none")).hidden = inbox.children.length > 0;
  return cards.length;
}

/** @param {HTMLElement} inbox */
async function follow(inbox) {
  const status = /** @type {HTMLElement} */ (document.getElementById("live"));
  const title = document.title;
  for (;;) {
    let said = "The gateway does not answer, so this may be out of date.";
    try {
      const response = await fetch(location.pathname, { signal: AbortSignal.timeout(10000) });
      if (response.status === 401) return location.reload();
      if (response.ok) {
        const waiting = merge(inbox, new DOMParser().parseFromString(await response.text(), "text/html"));
        said = waiting ? `${waiting} waiting.` : "";
        document.title = waiting ? `(${waiting}) ${title}` : title;
      }
    } catch {
      // The status says so, and the next round tries again.
    }
    if (status.textContent !== said) status.textContent = said;
    await new Promise((resolve) => setTimeout(resolve, interval));
  }
}

const inbox = document.getElementById("inbox");
if (inbox) follow(inbox);
