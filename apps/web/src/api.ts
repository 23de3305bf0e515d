/** Requests to the server, whose errors are already in words. */

export class Offline extends Error {
  constructor() {
    super("The server cannot be reached. Your marks are kept in this browser.");
  }
}

export const user = {
  get name(): string {
    const held = localStorage.getItem("user");
    return held || (this.name = `annotator-${crypto.randomUUID().slice(0, 4)}`);
  },
  set name(name: string) {
    localStorage.setItem("user", name);
  },
};

type Query = Record<string, string | number | boolean>;

export function address(path: string, query: Query = {}): string {
  const entries = Object.entries({ ...query, client_id: user.name });
  return `${path}?${new URLSearchParams(entries.map(([key, value]) => [key, `${value}`]))}`;
}

async function send(method: string, path: string, query?: Query, body?: object) {
  let reply: Response, content: ArrayBuffer;
  try {
    const encoded = body instanceof FormData ? body : body && JSON.stringify(body);
    reply = await fetch(address(path, query), { method, body: encoded });
    content = await reply.arrayBuffer();
  } catch {
    throw new Offline();
  }
  if (reply.ok) return { reply, content };
  // The same address then gives the sign-in screen. Unsaved marks are in the browser's storage.
  if (reply.status === 401) location.reload();
  if (reply.headers.get("content-type") === "application/json") {
    throw new Error(parse<{ detail: string }>(content).detail, { cause: reply.status });
  }
  throw new Error(`The server failed (${reply.status}). Its log has the details.`);
}

function parse<T>(content: ArrayBuffer): T {
  return JSON.parse(new TextDecoder().decode(content)) as T;
}

export async function json<T>(method: string, path: string, query?: Query, body?: object) {
  return parse<T>((await send(method, path, query, body)).content);
}

export async function voxels<T>(method: string, path: string, query: Query, body?: object) {
  const { reply, content } = await send(method, path, query, body);
  return { content, summary: JSON.parse(reply.headers.get("x-summary") ?? "{}") as T };
}

export function isMissing(error: unknown): boolean {
  return error instanceof Error && error.cause === 404;
}
