// Trades a link's ticket, or an API key, for a token.
import { h, update } from "./dom";
import { call } from "./http";
import { type Pass, session } from "./session";
import { explain, field, prose } from "./widgets";

export async function redeem(ticket: string): Promise<void> {
  session.start(await call<Pass>("POST", "token", { secret: ticket }));
}

export async function signOut(): Promise<void> {
  // The page forgets the token even if the daemon cannot be told.
  await call("DELETE", "token").catch(() => undefined);
  session.end();
}

/** Returns the form that asks for an API key, with the error `why`, if any. The key is sent once, and not kept. */
export function signInForm(why: unknown, done: () => void): HTMLElement {
  const key = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "off" });
  const problem = h("p", { class: "problem", role: "alert" });
  const showError = (error: unknown) => update(problem, ...prose(explain(error).join(". ")));
  if (why) showError(why);
  const submit = (event: Event) => {
    event.preventDefault();
    call<{ ticket: string }>("POST", "tickets", { secret: key.value.trim() })
      .then(({ ticket }) => redeem(ticket))
      .then(done, showError);
  };
  queueMicrotask(() => key.focus());
  return h(
    "main",
    { class: "sign-in" },
    h(
      "form",
      { class: "card", onsubmit: submit },
      h("img", { src: "icon.svg", alt: "", width: 40, height: 40 }),
      h("h1", {}, "Sign in to Ramet"),
      h("p", {}, ...prose("Run `ramet ui` for a link that signs you in, or paste an API key.")),
      problem,
      field("API key", key),
      h("button", { class: "button primary" }, "Sign in"),
    ),
  );
}
