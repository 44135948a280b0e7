import { byId, chosenModel, events, load, offer, onClick, onSubmit, parsed, pressed, send } from "./common.js";
import { startCompletion, startJob } from "./jobs.js";

const [view, chooser, training] = ["view-models", "model", "train"].map(byId);
let names = [];
let described; // the model whose report and rules are in view

/** Every view needs the chooser, so this runs at the start too. */
export function listModels(wanted) {
  load(byId("model-table"), async () => {
    const { models, graphs, table } = await send("models/choices").catch((error) => {
      if (!names.length) chooser.replaceChildren(new Option("see Models", ""));
      throw error;
    });
    const chosen = [wanted, chooser.value, ...models].find((name) => models.includes(name));
    names = models;
    chooser.replaceChildren(...(chosen ? models.map((name) => new Option(name, name)) : [new Option("none yet", "")]));
    chooser.value = chosen ?? "";
    offer(training.elements.graph, graphs.map((name) => [name, name]));
    describe();
    return parsed(table);
  });
}

function describe() {
  const model = chosenModel();
  for (const button of document.querySelectorAll("[data-needs-model]")) button.disabled = !model;
  for (const part of document.querySelectorAll("[data-with-model]")) part.hidden = !model;
  for (const part of document.querySelectorAll("[data-without-model]")) part.hidden = Boolean(model);
  if (view.hidden || !model || model === described) return;
  described = model;
  load(byId("report"), () => send("models/report", { model }), "Reading the report…");
  showRules();
}

function showRules(type) {
  byId("all-rules").hidden = !type;
  load(byId("rules"), () => send("models/rules", { model: chosenModel(), type }), "Counting the rules in the graph…");
}

export function refresh(wanted) {
  listModels(wanted);
  if (!view.hidden) load(byId("runs"), () => send("models/runs"));
}

chooser.onchange = describe;
byId("all-rules").onclick = () => showRules();
onClick(view, "rules-of", (type) => {
  showRules(type);
  byId("rules").scrollIntoView({ block: "center" });
});
onSubmit(training, (values, button) => {
  if (names.includes(values.name) && !confirm(`Train ${values.name} again? The new model replaces it, unless it is clearly worse.`)) return;
  pressed(button, "Not training", () => startJob("models/train", values));
});
onSubmit(byId("complete"), (values, button) => pressed(button, "Nothing written", () => startCompletion(values)));
onClick(view, "undo", (run, button) => {
  if (!confirm(`Remove what run ${run} wrote, and restore what it replaced? Verdicts stay.`)) return;
  pressed(button, "Not undone", () => startJob("models/undo", { run }));
});
events.addEventListener("job", ({ detail: job }) => {
  if (job.task === "train") described = undefined;
  refresh(job.task === "train" && job.status === "done" ? job.subject : undefined);
});
