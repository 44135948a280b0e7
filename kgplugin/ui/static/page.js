// Shows the view that the address names.

import { suggest } from "./ask.js";
import { byId } from "./common.js";
import { watchJobs } from "./jobs.js";
import { listModels, refresh } from "./models.js";
import { restart } from "./review.js";

const VIEWS = { review: restart, ask: suggest, models: () => refresh() };

function show() {
  const name = Object.keys(VIEWS).find((view) => location.hash === `#${view}`) ?? "review";
  for (const view in VIEWS) {
    byId(`view-${view}`).hidden = view !== name;
    document.querySelector(`nav [href="#${view}"]`).ariaCurrent = view === name ? "page" : null;
  }
  VIEWS[name]();
  watchJobs();
  return name;
}

window.addEventListener("hashchange", show);
if (show() !== "models") listModels();
