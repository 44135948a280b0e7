// Requests, the states of a panel, and notices. HTML comes only from the server's templates, which escape all text.

export const byId = (id) => document.getElementById(id);
export const copyOf = (id) => byId(id).content.cloneNode(true);
export const chosenModel = () => byId("model").value || undefined;
export const events = new EventTarget();
export const announce = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

export const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

export const parsed = (html) => element("template", { innerHTML: html }).content;

export const valuesOf = (form) => Object.fromEntries([...new FormData(form)].filter(([, value]) => value !== ""));

/** Resolves to a fragment of HTML or a JSON value. */
export async function send(action, values = {}) {
  let response, text;
  try {
    response = await fetch(action, { method: "POST", body: JSON.stringify(values) });
    text = await response.text();
  } catch {
    throw new Error("kgplugin does not answer. Start `kgplugin ui` again, and open the address that it prints.");
  }
  if (!response.ok) throw new Error(text);
  return response.headers.get("content-type").startsWith("text/html") ? parsed(text) : JSON.parse(text);
}

export const loading = (text) => element("p", { className: "loading", role: "status" }, text);

export const failure = (error, retry) =>
  element(
    "div",
    { className: "failure", role: "alert" },
    element("p", {}, error.message),
    element("button", { type: "button", onclick: retry }, "Try again"),
  );

const latest = new WeakMap();

/** Fills a panel with what `request` gives, unless a later request overtakes it. Without `text`, it fades meanwhile. */
export async function load(panel, request, text) {
  const turn = Symbol();
  latest.set(panel, turn);
  panel.ariaBusy = "true";
  if (text || !panel.childElementCount) panel.replaceChildren(loading(text ?? "Loading…"));
  const content = await request().catch((error) => failure(error, () => load(panel, request, text)));
  if (latest.get(panel) !== turn) return;
  const open = [...panel.querySelectorAll("details[open] summary")].map((summary) => summary.textContent);
  panel.replaceChildren(content);
  panel.ariaBusy = "false";
  for (const summary of panel.querySelectorAll("summary")) summary.parentNode.open = open.includes(summary.textContent);
  for (const time of panel.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
}

export function notify(title, text = "", role = "status") {
  const notice = copyOf("notice").firstElementChild;
  notice.role = role;
  notice.querySelector("b").textContent = title;
  notice.querySelector("span").append(text);
  notice.querySelector("button").onclick = () => notice.remove();
  byId("notices").append(notice);
  return notice;
}

export const complain = (title) => (error) => void notify(title, error.message, "alert");

/** Runs `work` with the button disabled, so that a second click does nothing. */
export async function pressed(button, title, work) {
  button.disabled = true;
  await work().catch(complain(title));
  button.disabled = false;
}

/** Calls `handle(value, element)` for a click within `root` on an element that has the attribute `data-<name>`. */
export function onClick(root, name, handle) {
  root.addEventListener("click", ({ target }) => {
    const found = target.closest(`[data-${name}]`);
    if (found) handle(found.getAttribute(`data-${name}`), found);
  });
}

export function onSubmit(form, handle) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handle(valuesOf(form), event.submitter);
  });
}

/** Replaces all but the first option, which stands for no choice. The chosen one stays, even if it is not offered. */
export function offer(select, options, chosen = select.value) {
  const all = chosen && options.every(([value]) => value !== chosen) ? [...options, [chosen, chosen]] : options;
  select.replaceChildren(select.options[0], ...all.map(([value, text]) => new Option(text, value)));
  select.value = chosen;
}
