/** The screen that stands in for any page until its user has signed in.
 *
 * It imports nothing, because the server gives no other script to someone who has not.
 */

const form = document.getElementById("sign-in") as HTMLFormElement;
const problem = document.getElementById("problem") as HTMLElement;

async function signIn(): Promise<void> {
  const reply = await fetch(form.action, { method: "POST", body: new FormData(form) });
  if (reply.ok) location.reload();
  else show(((await reply.json()) as { detail: string }).detail);
}

function show(text: string): void {
  Object.assign(problem, { textContent: text, hidden: false });
  form.querySelector<HTMLInputElement>("[type=password]")?.select();
}

form.onsubmit = (event) => {
  event.preventDefault();
  problem.hidden = true;
  signIn().catch(() => show("The server cannot be reached."));
};
