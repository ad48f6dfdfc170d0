// Dialogs, and the short messages that follow an action.
import { type Child, h, update } from "./dom";
import { explain, prose } from "./widgets";

function open(title: string, ...content: Child[]): HTMLDialogElement {
  const dialog = h(
    "dialog",
    { class: "card", "aria-label": title, onclose: () => dialog.remove() },
    h("h2", {}, title),
    ...content,
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Shows content in a dialog that has only a button to close it. */
export function show(title: string, content: Child): void {
  const dialog = open(
    title,
    content,
    h("footer", {}, h("button", { class: "button", onclick: () => dialog.close() }, "Close")),
  );
}

interface Question {
  title: string;
  text: string;
  fields?: Child[];
  /** The label of the button that confirms. */
  verb: string;
  /** For a dangerous action Cancel has the focus, so that a stray Enter does no harm. */
  danger?: boolean;
  run: () => Promise<void>;
}

/** Asks the user to confirm an action. The dialog stays open while `run` is under way, and after it has failed. */
export function ask({ title, text, fields = [], verb, danger, run }: Question): void {
  const problem = h("p", { class: "problem", role: "alert" });
  const submit = h("button", { class: `button ${danger ? "destroy" : "primary"}` }, verb);
  const cancel = h(
    "button",
    { type: "button", class: "button", autofocus: danger, onclick: () => dialog.close() },
    "Cancel",
  );
  const onsubmit = (event: Event) => {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = "true";
    run().then(
      () => dialog.close(),
      (error: unknown) => {
        submit.ariaDisabled = null;
        if (dialog.open) update(problem, ...prose(explain(error).join(". ")));
        else showError(error);
      },
    );
  };
  const dialog = open(
    title,
    h("form", { onsubmit }, h("p", {}, text), ...fields, problem, h("footer", {}, cancel, submit)),
  );
}

const successMs = 3500;
const errorMs = 10_000;

export const toasts = h("div", { class: "toasts", role: "status" });

function toast(kind: string, ms: number, ...content: Child[]): void {
  const element = h("div", { class: `toast card ${kind}` }, ...content);
  toasts.append(element);
  setTimeout(() => element.remove(), ms);
}

/** Reports a success in a short message. */
export const showSuccess = (text: string) => toast("", successMs, text);

/** Reports an error, with its next step, in a message that stays longer. */
export function showError(error: unknown): void {
  const [cause, hint] = explain(error);
  toast("bad", errorMs, h("strong", {}, cause), hint && h("p", {}, ...prose(hint)));
}
