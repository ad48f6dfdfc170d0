// What a commit's command printed.
import { type Span, Styler } from "./ansi";
import { appendLazily } from "./chunks";
import { complain } from "./dialog";
import { type Child, h } from "./dom";
import { bytesOf, get, pause, v1 } from "./http";
import type { Commit, Frame, OutputPage } from "./schemas";
import { notice } from "./widgets";

/** A part ends after this many spans, or characters. */
const partSpans = 600;
const partLength = 32_000;
/** The end of a long output is this many lines, from at most so many frames and characters of base64. */
const tail = { lines: 300, frames: 300, length: 128_000 };
/** How long reading may keep the page from answering. */
const sliceMs = 10;

/** Turns lines into parts for the page, and breaks those that are too long for one. */
function* parts(lines: Span[][]): Generator<HTMLElement, undefined> {
  let [part, spans, length] = [h("pre"), 0, 0];
  for (const line of lines) {
    for (const { text, style } of line) {
      for (let at = 0; at < text.length; at += partLength) {
        if (spans > 2 * partSpans || length > 2 * partLength) {
          yield part;
          [part, spans, length] = [h("pre"), 0, 0];
        }
        const piece = text.slice(at, at + partLength);
        part.append(style === "stdout" ? piece : h("span", { class: style }, piece));
        spans++;
        length += piece.length;
      }
    }
    part.append("\n");
    if (++spans > partSpans || length > partLength) {
      yield part;
      [part, spans, length] = [h("pre"), 0, 0];
    }
  }
  yield part;
}

/** Returns a function that turns the next frames into lines. */
function reader(signal: AbortSignal): (frames: Frame[]) => Promise<Span[][]> {
  const styler = new Styler();
  const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  return async (frames) => {
    let since = performance.now();
    for (const { stream, data } of frames) {
      styler.write(decoders[stream].decode(bytesOf(data), { stream: true }), stream);
      if (performance.now() - since < sliceMs) continue;
      await pause(0, signal);
      since = performance.now();
    }
    return styler.take();
  };
}

export async function loadOutput(commit: Commit, signal: AbortSignal): Promise<Child> {
  const element = h("div", { class: "output" });
  const scroller = () => element.closest<HTMLElement>(".body");
  const fetchPage = (after: number) => get<OutputPage>(v1`/refs/${commit.id}/output?after_seq=${after}`, signal);

  /** A button that goes once it has worked. */
  function step(label: string, run: () => Promise<unknown>): HTMLElement {
    const failed = (error: unknown) => {
      button.disabled = false;
      if (!signal.aborted) complain(error);
    };
    const onclick = () => {
      scroller()?.focus();
      button.disabled = true;
      run().then(() => button.remove(), failed);
    };
    const button = h("button", { class: "button", onclick }, label);
    return button;
  }

  async function showStart(first: OutputPage): Promise<void> {
    const [read, text] = [reader(signal), h("div")];
    /** Reports whether there is more than the end would show. */
    async function add(page: OutputPage): Promise<boolean> {
      const lines = await read(page.items);
      const pending = parts(lines);
      const more = page.next_seq < page.head_seq ? [step("Show more", () => fetchPage(page.next_seq).then(add))] : [];
      const long = lines.length > tail.lines || more.length > 0;
      appendLazily(text, () => pending.next().value ?? more.pop());
      return long;
    }
    const long = await add(first);
    element.replaceChildren(long ? h("div", { class: "skip" }, step("Skip to the end", () => showEnd(first))) : "", text);
    scroller()?.scrollTo(0, 0);
  }

  async function showEnd(first: OutputPage): Promise<void> {
    let frames: Frame[] = [];
    for (let after = Math.max(first.head_seq - tail.frames, 0); after < first.head_seq; ) {
      const page = await fetchPage(after);
      let length = 0;
      frames = [...frames, ...page.items];
      frames = frames.slice(Math.max(frames.findLastIndex((frame) => (length += frame.data.length) > tail.length), 0));
      after = page.next_seq;
    }
    const lines = await reader(signal)(frames);
    element.replaceChildren(h("div", { class: "skip" }, step("Back to the start", () => showStart(first))), ...parts(lines.slice(-tail.lines)));
    scroller()?.scrollTo(0, element.parentElement?.scrollHeight ?? 0);
  }

  const first = await fetchPage(0);
  if (first.items.length === 0) return !commit.desktop && notice("No output", commit.command ? "The command printed nothing." : "Nothing was printed since the parent.");
  await showStart(first);
  return element;
}
