// Redraws the page from the server every few seconds, and says so when it cannot.
const EVERY_MS = 3000;

async function refresh() {
  // Replacing the page would drop text that someone is about to copy.
  if (!document.hidden && getSelection().isCollapsed) {
    let fresh = null;
    try {
      const answer = await fetch(location.href, { signal: AbortSignal.timeout(20000) });
      fresh = new DOMParser().parseFromString(await answer.text(), "text/html").querySelector("main");
    } catch {
      // The notice below covers every kind of failure.
    }
    document.getElementById("stale").hidden = fresh !== null;
    if (fresh) document.querySelector("main").replaceChildren(...fresh.childNodes);
  }
  setTimeout(refresh, EVERY_MS);
}

setTimeout(refresh, EVERY_MS);
