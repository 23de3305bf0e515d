/** Put the three screens together, and open a case. */

import { showAccount } from "./account.ts";
import { Annotator } from "./annotator.ts";
import { bindKeys } from "./commands.ts";
import { byId, fill, h } from "./dom.ts";
import { Filters } from "./filters.ts";
import { buildPanel } from "./panel.ts";
import { buildToolbar } from "./toolbar.ts";
import { Training } from "./training.ts";
import { buildWorklist } from "./worklist.ts";

const app = new Annotator();
const training = new Training();
const filters = new Filters(() => {
  training.start("sunet");
  showScreen("training");
});
const screens: Record<string, () => void> = {
  annotate: () => app.viewer.redraw(),
  filters: () => filters.refresh(),
  training: () => training.refresh(),
};

function showScreen(shown: string): void {
  for (const name of Object.keys(screens)) {
    byId(name).hidden = name !== shown;
    byId(`${name}-tab`).ariaSelected = `${name === shown}`;
  }
  screens[shown]();
}

fill(
  byId("tabs"),
  ...Object.keys(screens).map((name) =>
    h("button", { id: `${name}-tab`, role: "tab", onclick: () => showScreen(name) }, name),
  ),
);
training.onprogress = (done) =>
  fill(byId("training-tab"), "training", done !== null && h("progress", { value: done }));

app.notice.attempt(() => showAccount(app.notice));

const [updateToolbar, updatePanel, listCases] = [buildToolbar(app), buildPanel(app), buildWorklist(app)];
app.onchange = () => {
  updateToolbar();
  updatePanel();
};
app.onsaved = () => {
  listCases();
  training.refresh();
};
app.viewer.ondraw = () => {
  app.tools.draw();
  updateToolbar();
};
bindKeys(app);
showScreen("annotate");
listCases();

const openNamed = () => app.open(decodeURIComponent(location.hash.slice(1)));
addEventListener("hashchange", openNamed);
if (location.hash) openNamed();
else app.next();
