/** Who is at the page: the signed-in user, or on a server with no accounts, a name of one's choice. */

import { json, user } from "./api.ts";
import { byId, h, type Notice } from "./dom.ts";

interface Identity {
  username: string | null;
  roles: string[];
}

export async function showAccount(notice: Notice): Promise<void> {
  const name = byId<HTMLInputElement>("user");
  name.value = user.name;
  name.onchange = () => {
    user.name = name.value.trim();
    name.value = user.name;
    name.blur();
  };

  const { username, roles } = await json<Identity>("GET", "/auth/token/valid");
  document.body.dataset.role = roles[0];
  if (username === null) return void (byId("who").hidden = false);
  const signOut = () => notice.attempt(() => json("DELETE", "/auth/token").then(() => location.reload()));
  byId("who").replaceWith(
    h("p", { id: "account" }, h("b", {}, username), h("span", { className: "badge" }, roles[0]), h("button", { onclick: signOut }, "Sign out")),
  );
}
