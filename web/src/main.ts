// Starts the page, and shows the view that the address names: fleet.ts or sandbox.ts.
// Views build their elements with dom.ts, and poll the daemon through http.ts. schemas.ts is generated.
import "./styles/index.css";
import { toasts } from "./dialog";
import { closeTerminal, dock } from "./dock";
import { h, type View } from "./dom";
import { fleetView } from "./fleet";
import { get, v1 } from "./http";
import { bindKeys, keysOf, showKeys } from "./keys";
import { liveness } from "./poll";
import { currentRoute, takeTicket } from "./route";
import { SandboxView } from "./sandbox";
import type { Org } from "./schemas";
import { session } from "./session";
import { redeem, signInForm, signOut } from "./signin";
import { applyTheme, switchTheme } from "./theme";
import { type Action, button } from "./widgets";

const tools: Action[] = [
  { label: "Keyboard", icon: "keys", key: "?", run: showKeys },
  { label: "Switch the theme", icon: "theme", key: "d", run: switchTheme },
  { label: "Sign out", icon: "leave", run: () => void signOut() },
];

/** It is aborted when the view that is shown goes away. */
let viewLifetime = new AbortController();
/** The view that is shown, while signed in. */
let view: View | undefined;

function topBar(): HTMLElement {
  const org = h("span", { class: "org", title: "The org" });
  // A failure is ignored here, because the view's own calls report it.
  get<Org>(v1`/org`).then(
    ({ id }) => org.append(id),
    () => undefined,
  );
  return h(
    "header",
    { class: "top" },
    h("a", { class: "brand", href: "#" }, h("img", { src: "icon.svg", alt: "", width: 22, height: 22 }), "Ramet"),
    org,
    h("nav", {}, h("a", { href: "#" }, "Fleet")),
    session.readOnly && h("span", { class: "badge warn" }, "read-only"),
    liveness,
    ...tools.map((tool) => button(tool, "bare")),
  );
}

function reset(): void {
  closeTerminal();
  view = undefined;
}

/** Shows the view that the address names or, without a session, the sign-in form with the error `why`. */
function show(why?: unknown): void {
  viewLifetime.abort();
  viewLifetime = new AbortController();
  const { signal } = viewLifetime;
  if (!session.token) {
    reset();
    document.title = "Sign in · Ramet";
    document.body.replaceChildren(signInForm(why, show));
    return;
  }
  const { ref, ...rest } = currentRoute();
  const next = ref ? new SandboxView({ ref, ...rest }, signal) : fleetView(signal);
  if (view) view.element.replaceWith(next.element);
  else document.body.replaceChildren(topBar(), next.element, dock, toasts);
  view = next;
  view.focus();
  bindKeys(() => keysOf(tools), signal);
}

/** Acts on a new address. If its ticket has been used already, a tab that is signed in stays signed in. */
function onAddress(): void {
  const ticket = takeTicket();
  if (ticket) redeem(ticket).then(reset).then(show, show);
  else show();
}

applyTheme();
session.onEnd = show;
addEventListener("hashchange", onAddress);
onAddress();
