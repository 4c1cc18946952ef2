"use strict";
const main = document.querySelector("main");
const toast = document.getElementById("toast");
const offline = document.getElementById("offline");
const parse = (html) => new DOMParser().parseFromString(html, "text/html");

// Make `old` like `fresh` in place, so that what is open, typed, focused or scrolled stays so.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    value === null ? old.removeAttribute(name) : old.setAttribute(name, value);
  }
  if (!old.hasAttribute("data-keep")) morphChildren(old, fresh);
}

function morphChildren(old, fresh) {
  const wanted = new Set([...fresh.children].map((child) => child.id));
  const named = new Map();
  for (const child of [...old.children].filter((each) => each.id)) {
    wanted.has(child.id) ? named.set(child.id, child) : child.remove();
  }
  let at = old.firstChild;
  const drop = () => {
    const gone = at;
    at = at.nextSibling;
    gone.remove();
  };
  for (const node of [...fresh.childNodes]) {
    let match = node.id ? named.get(node.id) : at && !at.id && at;
    if (match && match.nodeName !== node.nodeName) match = null;
    named.delete(node.id);
    while (match && at !== match && !at.id) drop();
    if (match && match === at) at = at.nextSibling;
    else old.insertBefore(match || node, at);
    if (match) morph(match, node);
  }
  while (at) drop();
}

// Do `change`, and if that takes the focus away, put it on the same control or as near as can be.
function keepingFocus(change) {
  const focused = document.activeElement;
  const card = focused.closest("section[tabindex]");
  change();
  if (focused === document.body || focused === document.activeElement && focused.offsetParent) return;
  const successor = document.getElementById(focused.dataset.successor);
  const target = [focused, successor, card].find((each) => each?.isConnected && each.offsetParent);
  target?.focus({ preventScroll: true });
}

const isLog = (part) => /\.(log|err)$/.test(part.id);

// Whether the user has left the end of a log, or opened an earlier piece of it.
function isBeingRead(body) {
  const scrolledUp = body.scrollHeight - body.scrollTop > body.clientHeight + 2;
  return scrolledUp || body.querySelector("[open]");
}

// Fetch a part if it is new or has changed.
const loaded = new WeakMap();
async function load(part) {
  const source = part.dataset.src;
  const body = part.querySelector(":scope > .body");
  if (loaded.get(part) === source || (isLog(part) && isBeingRead(body))) return;
  loaded.set(part, source);
  try {
    const response = await fetch(source);
    const text = await response.text();
    if (!response.ok) throw new Error(text);
    if (loaded.get(part) !== source) return;
    if (isLog(part) && isBeingRead(body)) return void loaded.delete(part); // since it was asked for
    keepingFocus(() => morphChildren(body, parse(text).body));
    if (isLog(part)) body.scrollTop = body.scrollHeight;
    loadParts();
  } catch (error) {
    if (!body.firstElementChild) body.textContent = error.message;
  }
}

function loadParts() {
  document.querySelectorAll("details[open][data-src]").forEach(load);
}

// A running worker's edits leave no trace in the journal, so no event tells of them.
async function followEdits() {
  for (const part of document.querySelectorAll("details[open][data-restless]")) {
    if (document.hidden) break;
    loaded.delete(part);
    await load(part);
  }
  setTimeout(followEdits, 3000);
}

let latest = main.dataset.stamp;
let refreshing = false;
async function refresh() {
  if (refreshing) return;
  refreshing = true;
  try {
    for (let seen; seen !== latest; ) {
      seen = latest;
      const page = parse(await (await fetch(location.href)).text());
      keepingFocus(() => morph(main, page.querySelector("main")));
      document.title = page.title;
      loadParts();
    }
  } catch {
    offline.hidden = false;
  }
  refreshing = false;
}

// A browser allows few connections to one server, so a hidden tab gives its own up.
let events;
function listen() {
  events?.close();
  if (document.hidden || !main.dataset.events) return;
  events = new EventSource(main.dataset.events);
  events.onerror = () => (offline.hidden = false);
  events.onmessage = ({ data }) => {
    offline.hidden = true;
    latest = data;
    if (latest !== main.dataset.stamp) refresh();
  };
}

let fading;
function say(text, tone) {
  clearTimeout(fading);
  Object.assign(toast, { textContent: text, className: tone, hidden: false });
  if (tone === "good") fading = setTimeout(() => (toast.hidden = true), 4000 + 40 * text.length);
}

// A comment on a line of the diff goes into the box for a change, with its file and line.
const dialog = document.getElementById("comment");
function askForComment(line) {
  const removed = line.classList.contains("del") ? "removed " : "";
  dialog.querySelector("h2").textContent = `${line.parentNode.dataset.path}, ${removed}line ${line.dataset.n}`;
  dialog.querySelector("pre").textContent = line.textContent;
  dialog.querySelector("input").value = "";
  dialog.showModal();
  dialog.querySelector("input").focus();
}
dialog.addEventListener("submit", (event) => {
  event.preventDefault();
  dialog.close();
  if (event.submitter.value !== "add") return;
  const box = document.querySelector("#actions textarea");
  const comment = `${dialog.querySelector("h2").textContent}: ${dialog.querySelector("input").value}`;
  box.value = [box.value.trimEnd(), comment].filter(Boolean).join("\n");
  say("Added to the box above. Press Revise to send it all.", "good");
});

const WITH_TEXT = ["steer", "steer_now", "revise"];
let acting = false;
main.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (acting) return;
  acting = true;
  const box = event.target.elements.text;
  const wish = { action: event.submitter.value, text: box.value };
  if (wish.action === "accept") say("Accepting. If your branch has moved, it is proven again.", "busy");
  try {
    const response = await fetch(event.target.dataset.url, { method: "POST", body: JSON.stringify(wish) });
    say(await response.text(), response.ok ? "good" : "bad");
    if (response.ok && WITH_TEXT.includes(wish.action) && box.value === wish.text) box.value = "";
  } catch {
    say("The server does not answer. Start `tilldone ui` again.", "bad");
  }
  acting = false;
});

document.addEventListener("click", ({ target }) => {
  if (target === toast) toast.hidden = true;
  if (target.matches(".diff button")) askForComment(target.parentNode);
  if (!target.matches("[data-copy]")) return;
  navigator.clipboard.writeText(target.parentNode.querySelector("code").textContent).then(
    () => say("Copied.", "good"),
    () => say("The browser did not allow copying.", "bad"),
  );
});
document.addEventListener("toggle", ({ target }) => {
  if (!target.open) loaded.delete(target); // so opening it again tries again
  loadParts();
}, true);
document.addEventListener("scrollend", loadParts, true);
document.addEventListener("visibilitychange", listen);
loadParts();
listen();
setTimeout(followEdits, 3000);
