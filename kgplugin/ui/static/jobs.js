// A notice for each running job. When one ends, the event "job" tells the views.

import { announce, chosenModel, complain, notify, pressed, send } from "./common.js";

const POLL_MILLISECONDS = 500;
const SHOWN_MILLISECONDS = 8000;
const watched = new Map(); // a job's id to its notice, once it has one
let polling = false;

export async function startJob(action, values) {
  watched.set((await send(action, values)).jobId, null);
  watchJobs();
}

/** A completion replaces the model's predictions that await a verdict, so the user is asked first. */
export async function startCompletion(values) {
  const model = chosenModel();
  const { waiting } = await send("review/counts", { model });
  const question = `This replaces the ${waiting.toLocaleString()} predictions of ${model} that await a verdict. Undoing the run brings them back.`;
  if (!waiting || confirm(question)) await startJob("models/complete", { ...values, model });
}

export async function watchJobs() {
  if (polling) return;
  polling = true;
  try {
    do {
      const ids = [...watched.keys()];
      const jobs = await send("models/jobs", { ids });
      jobs.forEach(show);
      ids.filter((id) => jobs.every((job) => job.jobId !== id)).forEach(forget);
      if (watched.size) await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    } while (watched.size);
  } catch (error) {
    if (watched.size) complain("Lost sight of the jobs. Reload the page to see them again.")(error);
    [...watched.keys()].forEach(forget);
  }
  polling = false;
}

function forget(id) {
  watched.get(id)?.remove();
  watched.delete(id);
}

function show(job) {
  if (job.status !== "running") {
    forget(job.jobId);
    const notice = notify(`${job.title}: ${job.status}`, job.message, job.status === "failed" ? "alert" : "status");
    if (job.routine) setTimeout(() => notice.remove(), SHOWN_MILLISECONDS);
    announce("job", job);
    return;
  }
  const notice = watched.get(job.jobId) ?? notify(job.title, "", "group");
  watched.set(job.jobId, notice);
  Object.assign(notice.querySelector("progress"), { hidden: false, value: job.progress });
  notice.querySelector("span").textContent = job.message;
  const button = notice.querySelector("button");
  button.textContent = "Cancel";
  button.onclick = () => pressed(button, "Not cancelled", () => send("models/cancel", { id: job.jobId }));
}
