// Reads a program's output as lines of styled text. Colours and carriage returns
// take effect. Every other escape sequence is dropped, links among them.
import { lines } from "./format";

export interface Span {
  text: string;
  /** Class names, none of which comes from the output. */
  style: string;
}

/* eslint-disable no-control-regex */
const token = /\x1b\[([0-?]{0,64})[ -/]{0,4}([@-~])|\x1b[\]P^_][^\x07\x1b\n]{0,4096}(?:\x07|\x1b\\)|\x1b(?![[\]P^_])[ -/]{0,2}[0-~]|[\n\r\x07\x08]/g;
const unfinished = /\x1b(?:\[[ -?]{0,68}|[\]P^_][^\x07\x1b\n]{0,4096}\x1b?|[ -/]{0,2})$/;
/* eslint-enable no-control-regex */

export class Styler {
  private done: Span[][] = [];
  private line: Span[] = [];
  private returned = false;
  private colour = "";
  private weight = "";
  /** The start of a sequence, for each stream. */
  private readonly rest = new Map<string, string>();

  /** stream is a class name for all of text. */
  write(text: string, stream: string): void {
    text = (this.rest.get(stream) ?? "") + text;
    const cut = unfinished.exec(text)?.index ?? text.length;
    this.rest.set(stream, text.slice(cut));
    let at = 0;
    for (const match of text.slice(0, cut).matchAll(token)) {
      this.print(text.slice(at, match.index), stream);
      at = match.index + match[0].length;
      const last = this.line.at(-1);
      if (match[0] === "\n") this.endLine();
      else if (match[0] === "\r") this.returned = true;
      else if (match[0] === "\b" && last) last.text = last.text.slice(0, -1);
      else if (match[2] === "m") this.restyle((match[1] ?? "").split(";").map(Number));
    }
    this.print(text.slice(at, cut), stream);
  }

  /** Returns the lines so far, the unfinished one too, and forgets them. */
  take(): Span[][] {
    if (this.line.length > 0) this.endLine();
    return this.done.splice(0);
  }

  private endLine(): void {
    this.done.push(this.line);
    this.line = [];
    this.returned = false;
  }

  private print(text: string, stream: string): void {
    if (!text) return;
    if (this.returned) this.line = [];
    this.returned = false;
    const style = `${stream} ${this.colour} ${this.weight}`.trim();
    const last = this.line.at(-1);
    if (last?.style === style) last.text += lines(text);
    else this.line.push({ text: lines(text), style });
  }

  private restyle(codes: number[]): void {
    for (let code = codes.shift(); code !== undefined; code = codes.shift()) {
      if (code === 0 || code === 39) this.colour = "";
      if (code === 0 || code === 22) this.weight = "";
      if (code === 1 || code === 2) this.weight = code === 1 ? "bold" : "faint";
      if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) this.colour = `ansi-${code % 10}`;
      if (code === 38 || code === 48) codes.splice(0, codes[0] === 5 ? 2 : 4); // a colour beyond the eight
    }
  }
}
