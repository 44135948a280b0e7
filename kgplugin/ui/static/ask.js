import { announce, byId, chosenModel, load, onClick, onSubmit, pressed, send } from "./common.js";

const [form, answers, dialog] = ["query", "answers", "why"].map(byId);
const { cypher, params } = form.elements;
let model; // that gave the answers in view

export async function suggest() {
  const example = cypher.value ? {} : await send("ask/example").catch(() => ({}));
  if (example.cypher && !cypher.value) [cypher.value, params.value] = [example.cypher, example.params];
}

onSubmit(form, async (values) => {
  model = chosenModel();
  const query = cypher.value;
  await load(answers, () => send("ask/run", { ...values, cypher: query, model }), "Running…");
  const offset = answers.querySelector("[data-offset]")?.dataset.offset;
  if (offset === undefined || cypher.value !== query) return;
  // The server counts characters, and a text area counts UTF-16 units.
  const place = [...query].slice(0, Number(offset)).join("").length;
  cypher.focus();
  cypher.setSelectionRange(place, place);
});

cypher.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.querySelector("button").click();
};

function explain(guess) {
  dialog.showModal();
  load(byId("reasons"), () => send("ask/why", { ...JSON.parse(guess), model }), "Finding the reasons…");
}

onClick(answers, "guess", explain);
answers.onkeydown = (event) => {
  if (!event.target.matches("g[data-guess]") || !["Enter", " "].includes(event.key)) return;
  event.preventDefault();
  explain(event.target.dataset.guess);
};

onClick(dialog, "send", (guess, button) =>
  pressed(button, "Not sent", async () => {
    announce("sent", await send("ask/send", { ...JSON.parse(guess), model }).finally(() => dialog.close()));
    location.hash = "review";
  }),
);
