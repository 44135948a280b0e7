// The queue. Cards are fetched ahead and verdicts are sent behind, so that a key shows the next card at once.

import {
  byId, chosenModel, complain, copyOf, events, failure, load, loading, notify, offer, onClick, onSubmit, pressed, send, valuesOf,
} from "./common.js";
import { startCompletion } from "./jobs.js";

const FETCH_BELOW = 10;
const QUIET_MILLISECONDS = 1000;
const DONE = { accept: "Accepted", reject: "Rejected", skip: "Skipped" };
const [view, filters, judging, panel] = ["view-review", "filters", "judging", "card"].map(byId);
const controls = judging.elements;

let queue = newQueue();
const history = []; // {card, action}, the latest last
const unsaved = new Set(); // those steps whose verdicts are on their way
let writes = Promise.resolve();
let pending = 0;
let quiet;

function newQueue() {
  return { cards: [], skipped: new Set(), waiting: null, fetching: false, ended: false, error: null };
}

const idOf = (card) => card.dataset.id;
const titleOf = (card) => card.querySelector("h2").textContent;

export function restart() {
  const own = (queue = newQueue());
  fetchCards();
  writes.then(() => own === queue && refreshFigures());
}

function refreshFigures() {
  const [own, values, steps] = [queue, valuesOf(filters), writes];
  load(byId("verdicts"), () => send("review/verdicts", values));
  send("review/counts", values).then((counts) => {
    if (own !== queue) return;
    for (const name of ["type", "run"]) {
      if (filters.elements[name] !== document.activeElement || own.waiting === null) offer(filters.elements[name], counts[name]);
    }
    if (steps === writes) own.waiting = counts.waiting;
    draw();
  }, () => {}); // the queue's own request shows the failure
}

async function fetchCards() {
  const own = queue;
  const held = () => new Set([...own.cards.map(idOf), ...own.skipped, ...[...unsaved].map((step) => idOf(step.card))]);
  if (!own.fetching && !own.ended && !own.error && own.cards.length < FETCH_BELOW) {
    own.fetching = true;
    draw();
    try {
      const { children } = await send("review/queue", { ...valuesOf(filters), exclude: [...held()] });
      const ids = held();
      own.ended = !children.length;
      own.cards.push(...[...children].filter((card) => !ids.has(idOf(card))));
    } catch (error) {
      own.error = error;
    }
    own.fetching = false;
    if (own === queue) fetchCards();
  }
  draw();
}

function draw() {
  const [card] = queue.cards;
  if (!card || panel.firstElementChild !== card) {
    panel.replaceChildren(card ?? withoutCard());
    panel.scrollTop = 0;
  }
  for (const name of ["accept", "reject", "skip", "comment"]) controls[name].disabled = !card;
  controls.back.disabled = !history.length;
  const waiting = queue.waiting === null ? "" : `${queue.waiting.toLocaleString()} waiting`;
  byId("waiting").value = [waiting, pending ? "saving…" : ""].filter(Boolean).join(", ");
}

function withoutCard() {
  if (queue.error) return failure(queue.error, restart);
  if (!queue.ended) return loading("Fetching predictions…");
  return copyOf(queue.skipped.size ? "all-skipped" : Object.keys(valuesOf(filters)).length ? "none-match" : "none-written");
}

/** Writes reach the database in the order of the keys. */
function write(work) {
  pending += 1;
  clearTimeout(quiet);
  writes = writes.then(work).finally(() => {
    if (!--pending) quiet = setTimeout(refreshFigures, QUIET_MILLISECONDS);
    fetchCards();
  });
  fetchCards();
}

function count(change) {
  if (queue.waiting !== null) queue.waiting = Math.max(queue.waiting + change, 0);
}

function takeComment() {
  const text = controls.comment.value.trim();
  controls.comment.value = "";
  controls.comment.blur();
  return text || undefined;
}

const unsavedText = (comment) => (comment ? ` Your comment was: ${comment}` : "");

function saveComment() {
  const [[card], comment] = [queue.cards, takeComment()];
  if (!comment) return;
  write(() =>
    send("review/comment", { id: idOf(card), comment }).then(
      (comments) => card.querySelector(".comments").replaceChildren(comments),
      (error) => notify(`Comment not saved: ${titleOf(card)}`, error.message + unsavedText(comment), "alert"),
    ),
  );
}

function judge(action) {
  if (action === "skip") saveComment();
  const [comment, card] = [takeComment(), queue.cards.shift()];
  const step = { card, action };
  history.push(step);
  controls.last.value = `${DONE[action]}: ${titleOf(card)}`;
  if (action === "skip") {
    queue.skipped.add(idOf(card));
    fetchCards();
    return;
  }
  unsaved.add(step);
  count(-1);
  write(async () => {
    try {
      await send("review/judge", { id: idOf(card), verdict: action, comment });
    } catch (error) {
      // If the prediction is still there, a later fetch brings it back. The card in view must not change under a key.
      step.failed = true;
      if (history.includes(step)) history.splice(history.indexOf(step), 1);
      queue.ended = false;
      controls.last.value = "";
      notify(`Verdict not saved: ${titleOf(card)}`, error.message + unsavedText(comment), "alert");
    }
    unsaved.delete(step);
  });
}

function takeBack() {
  saveComment();
  const step = history.pop();
  const { card, action } = step;
  queue.cards = [card, ...queue.cards.filter((other) => idOf(other) !== idOf(card))];
  queue.skipped.delete(idOf(card));
  controls.last.value = `Taken back: ${titleOf(card)}`;
  if (action === "skip") return draw();
  count(1);
  write(async () => {
    if (step.failed) return;
    try {
      card.querySelector(".comments").replaceChildren(await send("review/take_back", { id: idOf(card) }));
    } catch (error) {
      complain(`Taking back: ${titleOf(card)}`)(error);
    }
  });
}

function showRun(run) {
  filters.reset();
  offer(filters.elements.run, [], run);
}

for (const action in DONE) controls[action].onclick = () => judge(action);
controls.back.onclick = takeBack;
onSubmit(judging, saveComment);
onSubmit(filters, restart);
filters.onchange = ({ target }) => {
  // Otherwise the next key would choose an option, and not judge.
  if (target.matches("select")) target.blur();
  restart();
};
filters.onreset = () => setTimeout(restart);
onClick(view, "restart", restart);
onClick(view, "take-back", (id, button) =>
  pressed(button, "Taking back", async () => {
    history.splice(0, Infinity, ...history.filter((step) => idOf(step.card) !== id));
    await send("review/take_back", { id }).finally(restart);
  }),
);
onSubmit(byId("sample"), (values, button) => pressed(button, "No sample", () => writes.then(() => startCompletion(values))));
byId("refit").onclick = ({ target }) =>
  pressed(target, "Not refitted", async () => {
    await writes;
    notify("Refitted", await send("review/refit", { model: chosenModel() }));
  });

document.addEventListener("keydown", (event) => {
  if (view.hidden || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const control = [...controls].find((other) => other.dataset.key === event.key.toLowerCase());
  // A key that is held down judges one card, not all.
  if (!control || event.repeat) return;
  event.preventDefault();
  if (control.matches("input")) control.focus();
  else control.click();
});
window.addEventListener("beforeunload", (event) => pending && event.preventDefault());

events.addEventListener("sent", ({ detail }) => showRun(detail.run));
events.addEventListener("job", ({ detail: job }) => {
  if (job.task === "complete" && job.run) showRun(job.run);
  else if (job.task === "undo") filters.reset();
});
