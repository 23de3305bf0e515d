/** The training screen: start and stop a run, watch it, and choose the served model. */

import { isMissing, json } from "./api.ts";
import { chart } from "./chart.ts";
import { byId, choice, field, fill, h, Notice } from "./dom.ts";
import { badge } from "./worklist.ts";

type Curve = { done: number; loss: number | null; dice: number | null }[];
type Scores = Record<string, number | null>;

interface Version {
  model_version: string;
  trained: string;
  train_cases: string[];
  served: boolean;
  reason?: string;
  validation?: Scores;
  validation_with_marks?: Scores | null;
  curve?: Curve;
}

interface Job {
  status: string;
  details: string[];
  progress?: { done: number; stage: string; steps: number; curve: Curve };
  result?: Version;
}

const MODELS = {
  auto: "auto: the model behind your marks",
  multistream: "multistream: 2D U-Nets, from ellipses",
  sunet: "sunet: FLIM filters, from scribbles",
};

export class Training {
  /** Given the share of a run that is done, or null when there is none. */
  onprogress: (done: number | null) => void = () => {};
  #notice = new Notice();
  #model = choice(MODELS, () => this.#offerStarts());
  #minutes = h("input", { type: "number", min: "0.05", step: "any", value: "5" });
  #start = choice({ current: "The served model", starter: "The starter", scratch: "Scratch" });
  #promote = choice({ if_better: "If it is no worse", always: "Always" });
  #begin = h("button", { className: "primary", onclick: () => this.start(this.#model.value) }, "Start training");
  #stop = h("button", { disabled: true, onclick: () => this.#request("DELETE", "/train/") }, "Stop");
  #run = h("div", { id: "run" });
  #history = h("tbody");
  #timer = 0;

  constructor() {
    const columns = ["Version", "Trained", "Cases", "Dice, no marks", "Dice, marks", "Verdict", ""];
    fill(
      byId("training"),
      h("section", { className: "card" },
        h("h2", {}, "Train on the saved marks and labels"),
        h("p", { className: "quiet annotators" }, "An administrator starts training, and chooses the model that is served."),
        h("div", { className: "form administrators" }, field("Model", this.#model), field("Minutes", this.#minutes), field("Start from", this.#start), field("Serve it", this.#promote), this.#begin, this.#stop),
        this.#notice.element,
        this.#run,
      ),
      h("section", { className: "card" },
        h("h2", {}, "Models"),
        h("table", { id: "history" }, h("thead", {}, h("tr", {}, ...columns.map((name) => h("th", {}, name)))), this.#history),
        h("p", { className: "quiet" }, "Dice is of the whole tumour, on the validation cases that there were at the time."),
      ),
    );
    this.refresh();
  }

  start(model: string): void {
    this.#model.value = model;
    this.#offerStarts();
    const options = { minutes: this.#minutes.value, start: this.#start.value, promote: this.#promote.value };
    this.#request("POST", `/train/${model}`, options);
  }

  refresh(): void {
    clearTimeout(this.#timer);
    this.#notice.attempt(async () => {
      const job = await json<Job>("GET", "/train/").catch((error: unknown) => {
        if (isMissing(error)) return null;
        this.#timer = setTimeout(() => this.refresh(), 5000);
        throw error;
      });
      const running = job?.status === "RUNNING" || job?.status === "SUBMITTED";
      [this.#begin.disabled, this.#stop.disabled] = [running, !running];
      this.#showRun(job, running);
      this.onprogress(running ? (job.progress?.done ?? 0) : null);
      clearTimeout(this.#timer);
      if (running) this.#timer = setTimeout(() => this.refresh(), 1000);
      if (!running || !this.#history.rows.length) this.#showHistory(await json("GET", "/models/"));
    });
  }

  #offerStarts(): void {
    const starter = this.#start.options[1];
    starter.disabled = this.#model.value !== "auto";
    if (starter.disabled && starter.selected) this.#start.value = "current";
  }

  #request(method: string, path: string, body?: object): void {
    this.#notice.show("");
    this.#notice.attempt(async () => {
      await json(method, path, {}, body);
      this.refresh();
    });
  }

  #showRun(job: Job | null, running: boolean): void {
    if (!job) return void fill(this.#run, h("p", { className: "quiet" }, "Nothing has been trained since the server started. You can go on marking while it trains."));
    const curve = job.progress?.curve ?? job.result?.curve ?? [];
    const points = (key: "loss" | "dice") => curve.flatMap((point) => (point[key] === null ? [] : [[point.done, point[key]]]));
    const doing = job.progress?.steps ? `Step ${job.progress.steps}` : "Reading the cases";
    fill(
      this.#run,
      h("p", { className: "status" }, badge(job.status.toLowerCase()), running && h("progress", { value: job.progress?.done ?? 0 }), running && doing),
      ...job.details.slice(running ? 0 : 1).map((line) => h("p", { className: job.status === "ERROR" ? "notice error" : "" }, line)),
      (running || curve.length > 0) && h("div", { className: "charts" },
        chart("Loss", points("loss"), "#5ac8fa", "Waiting for the first step"),
        chart("Validation Dice", points("dice"), "#3ddc84", "None yet. Every fifth patient validates."),
      ),
    );
  }

  #showHistory(models: Record<string, Version[]>): void {
    const rows = Object.values(models).flatMap((versions) => versions.toReversed()).map((version) => {
      const { model_version } = version;
      const serve = h("button", { className: "administrators", ariaLabel: `Serve ${model_version}`, onclick: () => this.#request("PUT", "/models/served", { model_version }) }, "Serve");
      const cells = [
        h("b", {}, model_version),
        new Date(version.trained).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
        `${version.train_cases.length}`,
        version.validation?.WT?.toFixed(3) ?? "–",
        version.validation_with_marks?.WT?.toFixed(3) ?? "–",
        version.reason ?? "It ships with gliomark.",
        version.served ? badge("served") : serve,
      ];
      return h("tr", {}, ...cells.map((cell) => h("td", {}, cell)));
    });
    fill(this.#history, ...rows);
  }
}
