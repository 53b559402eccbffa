// Refreshes the page by changing only what differs, so that selections, focus, scrolling and open sections all stay.
const REFRESH_MS = 3000;
const HIDDEN_REFRESH_MS = 30000; // for the title of a tab in the background
const LATE_MS = 8000; // without an answer, after which the page is stale
const TIMEOUT_MS = 40000;

const byId = (id) => document.getElementById(id);
let title = document.title;
let isPaused = false;
let problem = "";
let lastAttempt = Date.now();

function showState() {
  const time = byId("status").dataset.time;
  const isStale = Boolean(problem) && !isPaused;
  let state = "Live";
  if (isPaused) state = `Paused at ${time}`;
  if (isStale) state = `Stale since ${time}: ${problem}`;
  if (byId("state").textContent !== state) byId("state").textContent = state;
  byId("pause").textContent = isPaused ? "Resume" : "Pause";
  document.body.classList.toggle("paused", isPaused);
  document.body.classList.toggle("stale", isStale);
  document.title = isStale ? `mirror: stale since ${time}` : `${isPaused ? "(paused) " : ""}${title}`;
}

// Returns the children by a key that is the same after a refresh: their own, or their position among their like.
function childrenByKey(parent) {
  const counts = new Map();
  const children = new Map();
  for (const node of parent.childNodes) {
    const name = `${node.nodeName} ${node.id || node.dataset?.key || ""}`;
    counts.set(name, (counts.get(name) ?? 0) + 1);
    children.set(`${name} ${counts.get(name)}`, node);
  }
  return children;
}

function updateAttributes(element, fresh) {
  const names = new Set([...element.getAttributeNames(), ...fresh.getAttributeNames()]);
  names.delete("open"); // It is the reader's.
  for (const name of names) {
    const value = fresh.getAttribute(name);
    if (value === null) element.removeAttribute(name);
    else if (value !== element.getAttribute(name)) element.setAttribute(name, value);
  }
}

function update(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  if (node.dataset.keep !== undefined && node.dataset.keep === fresh.dataset.keep) return;
  updateAttributes(node, fresh);
  const existing = childrenByKey(node);
  const wanted = childrenByKey(fresh);
  for (const [key, child] of existing) {
    if (!wanted.has(key)) child.remove();
  }
  let next = node.firstChild;
  for (const [key, freshChild] of wanted) {
    const child = existing.get(key) ?? freshChild;
    if (child !== freshChild) update(child, freshChild);
    // Moving a node would take its focus and selection, so the others are moved around it.
    if (child === next || isInUse(child)) next = child.nextSibling;
    else node.insertBefore(child, next);
  }
}

function isInUse(node) {
  const selection = getSelection();
  const inUse = selection.isCollapsed ? document.activeElement : selection.anchorNode;
  return node.nodeType === Node.ELEMENT_NODE && node.contains(inUse);
}

// Returns the parts that are on the screen, each with its distance from the top. The one in use comes first.
function visibleParts() {
  const top = byId("status").getBoundingClientRect().bottom;
  const parts = [...document.querySelectorAll("main :is(h2, .finding, .place, tr[id], tr[data-key], #counts)")]
    .filter((part) => part.checkVisibility?.() ?? true)
    .map((part) => ({ part, box: part.getBoundingClientRect() }))
    .filter(({ box }) => box.bottom > top && box.top < innerHeight);
  return [...parts.filter(({ part }) => isInUse(part)), ...parts];
}

function show(page) {
  const parts = scrollY > 0 ? visibleParts() : [];
  const scrolled = [...document.querySelectorAll("pre, .wide")]
    .map((element) => [element, element.scrollLeft, element.scrollTop])
    .filter(([, left, top]) => left || top);
  update(document.querySelector("main"), page.querySelector("main"));
  update(byId("verdict"), page.getElementById("verdict"));
  byId("status").dataset.time = page.getElementById("status").dataset.time;
  title = page.title;
  for (const [element, left, top] of scrolled) element.scrollTo(left, top);
  const anchor = parts.find(({ part }) => part.isConnected);
  const shift = anchor ? anchor.part.getBoundingClientRect().top - anchor.box.top : 0;
  if (shift) scrollBy(0, shift);
}

// Returns what went wrong, or an empty string.
async function refresh() {
  let reply, text;
  try {
    // This leaves out the name and password: fetch refuses them in a URL, and the browser sends them by itself.
    reply = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    text = await reply.text();
  } catch {
    return "the sidecar does not answer";
  }
  if (!reply.ok) return `the sidecar answers ${reply.status} (${text.trim().slice(0, 120)})`;
  const page = new DOMParser().parseFromString(text, "text/html");
  if (!page.getElementById("verdict")) return "another server answers in the sidecar's place";
  if (!isPaused) show(page);
  return "";
}

async function keepRefreshing() {
  try {
    if (isPaused || (document.hidden && Date.now() - lastAttempt < HIDDEN_REFRESH_MS)) return;
    lastAttempt = Date.now();
    const late = setTimeout(() => {
      problem ||= "the sidecar is slow to answer";
      showState();
    }, LATE_MS);
    problem = await refresh().catch(() => "the page could not be updated; reload it");
    clearTimeout(late);
    showState();
  } finally {
    setTimeout(keepRefreshing, REFRESH_MS);
  }
}

async function copy(button) {
  const command = button.previousElementSibling;
  getSelection().selectAllChildren(command);
  // Without HTTPS or localhost, a browser has no clipboard API.
  const isCopied = await (navigator.clipboard?.writeText(command.textContent).then(() => true, () => false) ?? false);
  button.textContent = isCopied || document.execCommand("copy") ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("button.copy")) copy(target);
  if (target.id === "pause") {
    isPaused = !isPaused;
    showState();
  }
});
setTimeout(keepRefreshing, REFRESH_MS);
