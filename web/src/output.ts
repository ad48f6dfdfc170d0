// What a commit's command printed.
import { type Span, Styler } from "./ansi";
import { appendLazily } from "./chunks";
import { showError } from "./dialog";
import { type Child, h } from "./dom";
import { bytesOf, get, pause, v1 } from "./http";
import type { Commit, Frame, OutputPage } from "./schemas";
import { notice } from "./widgets";

/** A part ends after this many spans, or characters. */
const partSpans = 600;
const partLength = 32_000;
/** The end of a long output is this many lines, from at most so many frames and characters of base64. */
const tail = { lines: 300, frames: 300, length: 128_000 };
/** Reading yields to the browser after this long, so that the page keeps answering. */
const sliceMs = 10;

const emptyPart = () => ({ element: h("pre"), spans: 0, length: 0 });

/** Turns lines into parts for the page. A part ends at a line's end, unless that would make it twice too large. */
function* parts(lines: Span[][]): Generator<HTMLElement, undefined> {
  let part = emptyPart();
  for (const line of lines) {
    for (const { text, style } of line) {
      for (let start = 0; start < text.length; start += partLength) {
        if (part.spans > 2 * partSpans || part.length > 2 * partLength) {
          yield part.element;
          part = emptyPart();
        }
        const piece = text.slice(start, start + partLength);
        part.element.append(style === "stdout" ? piece : h("span", { class: style }, piece));
        part.spans++;
        part.length += piece.length;
      }
    }
    part.element.append("\n");
    part.spans++;
    if (part.spans > partSpans || part.length > partLength) {
      yield part.element;
      part = emptyPart();
    }
  }
  yield part.element;
}

/** Returns the last frames, as few as hold more than `tail.length` characters, or else all of them. */
function lastFrames(frames: Frame[]): Frame[] {
  let length = 0;
  const first = frames.findLastIndex((frame) => {
    length += frame.data.length;
    return length > tail.length;
  });
  return frames.slice(Math.max(first, 0));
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

  /** Returns a button that removes itself once `run` has succeeded. */
  function onceButton(label: string, run: () => Promise<unknown>): HTMLElement {
    const failed = (error: unknown) => {
      button.disabled = false;
      if (!signal.aborted) showError(error);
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
    const read = reader(signal);
    const text = h("div");
    /** Shows a page, and returns whether the output is longer than what showEnd would show. */
    async function add(page: OutputPage): Promise<boolean> {
      const lines = await read(page.items);
      const pending = parts(lines);
      const more =
        page.next_seq < page.head_seq ? [onceButton("Show more", () => fetchPage(page.next_seq).then(add))] : [];
      const long = lines.length > tail.lines || more.length > 0;
      appendLazily(text, () => pending.next().value ?? more.pop());
      return long;
    }
    const long = await add(first);
    element.replaceChildren(
      long
        ? h(
            "div",
            { class: "skip" },
            onceButton("Skip to the end", () => showEnd(first)),
          )
        : "",
      text,
    );
    scroller()?.scrollTo(0, 0);
  }

  async function showEnd(first: OutputPage): Promise<void> {
    let frames: Frame[] = [];
    let after = Math.max(first.head_seq - tail.frames, 0);
    while (after < first.head_seq) {
      const page = await fetchPage(after);
      frames = lastFrames([...frames, ...page.items]);
      after = page.next_seq;
    }
    const lines = await reader(signal)(frames);
    element.replaceChildren(
      h(
        "div",
        { class: "skip" },
        onceButton("Back to the start", () => showStart(first)),
      ),
      ...parts(lines.slice(-tail.lines)),
    );
    scroller()?.scrollTo(0, element.parentElement?.scrollHeight ?? 0);
  }

  const first = await fetchPage(0);
  if (first.items.length === 0) {
    // Under a screenshot, the lack of output needs no remark.
    if (commit.desktop) return undefined;
    return notice(
      "No output",
      commit.command ? "The command printed nothing." : "Nothing was printed since the parent.",
    );
  }
  await showStart(first);
  return element;
}
