// Renews the page every few seconds. What the reader has opened stays open, and a selection holds it still.
const keyOf = (details) => {
  const finding = details.closest(".finding") ?? document.body;
  return `${finding.id} ${[...finding.querySelectorAll("details")].indexOf(details)}`;
};
const chosen = new Map();
document.addEventListener("click", (event) => {
  const details = event.target.closest("summary")?.parentElement;
  if (details) chosen.set(keyOf(details), !details.open);
});

async function renew() {
  if (document.hidden || !getSelection().isCollapsed) return;
  // Without the name and password, which fetch refuses in a URL and the browser sends by itself.
  const reply = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(40000) });
  if (!reply.ok) throw new Error(reply.status);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  document.title = page.title;
  document.body.replaceChildren(...page.body.childNodes);
  for (const details of document.querySelectorAll("details")) {
    details.open = chosen.get(keyOf(details)) ?? details.open;
  }
}

function later() {
  setTimeout(() => renew().catch(() => (document.getElementById("stale").hidden = false)).finally(later), 3000);
}
later();
