/** Elements from code. Text is always set as text, so no name can become markup. */

export type Child = Node | string | false | null | undefined;

export function h<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  properties: Partial<HTMLElementTagNameMap[K]> = {},
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  return fill(Object.assign(document.createElement(tag), properties), ...children);
}

export function fill<E extends Element>(element: E, ...children: Child[]): E {
  element.replaceChildren(...children.filter((child): child is Node | string => Boolean(child)));
  return element;
}

export function svg(tag: string, attributes: Record<string, string | number>, ...children: Child[]) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  return fill(element, ...children);
}

export function byId<E extends HTMLElement = HTMLElement>(id: string): E {
  return document.getElementById(id) as E;
}

export function swatch(colour: string): HTMLElement {
  const dot = h("span", { className: "swatch" });
  dot.style.background = colour;
  return dot;
}

export function field(caption: string, control: HTMLElement): HTMLElement {
  control.ariaLabel = caption;
  return h("label", { className: "field" }, caption, control);
}

export function choice(options: Record<string, string>, onchange?: () => void): HTMLSelectElement {
  const listed = Object.entries(options).map(([value, text]) => h("option", { value }, text));
  return h("select", { onchange }, ...listed);
}

export function wordsOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** A line that says what is going on, or what went wrong. */
export class Notice {
  #timer = 0;

  constructor(readonly element: HTMLElement = h("p", { role: "alert", hidden: true })) {}

  show(text: string, kind: "error" | "info" | "done" = "info"): void {
    clearTimeout(this.#timer);
    Object.assign(this.element, { textContent: text, hidden: !text, className: `notice ${kind}` });
    if (kind === "done") this.#timer = setTimeout(() => this.show(""), 3000);
  }

  clearError(): void {
    if (this.element.classList.contains("error")) this.show("");
  }

  /** Start some work, and show its error if it fails. */
  attempt(work: () => Promise<unknown>): void {
    work().catch((error: unknown) => this.show(wordsOf(error), "error"));
  }
}
