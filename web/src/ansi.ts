// Reads a program's output as lines of styled text. Colours and carriage returns
// take effect. Every other escape sequence is dropped, links among them.
import { lines } from "./format";

export interface Span {
  text: string;
  /** Class names, none of which comes from the output. */
  style: string;
}

/* eslint-disable no-control-regex */
// Each part of a sequence has a limit, so that hostile output cannot make matching slow.
const controlSequence = /\x1b\[([0-?]{0,64})[ -/]{0,4}([@-~])/;
const stringSequence = /\x1b[\]P^_][^\x07\x1b\n]{0,4096}(?:\x07|\x1b\\)/;
const shortSequence = /\x1b(?![[\]P^_])[ -/]{0,2}[0-~]/;
const controlCharacter = /[\n\r\x07\x08]/;
/** Matches the start of a sequence at the end of a text, whose rest may come with the next text. */
const unfinishedSequence = /\x1b(?:\[[ -?]{0,68}|[\]P^_][^\x07\x1b\n]{0,4096}\x1b?|[ -/]{0,2})$/;
/* eslint-enable no-control-regex */

/** Matches anything that is not text. Its two groups are a control sequence's parameters and final letter. */
const token = new RegExp(
  [controlSequence, stringSequence, shortSequence, controlCharacter].map((part) => part.source).join("|"),
  "g",
);

/** The parameters of the sequence that sets the style, which is known as SGR. */
const sgr = {
  reset: 0,
  bold: 1,
  faint: 2,
  normalWeight: 22,
  extendedColour: 38,
  defaultColour: 39,
  extendedBackground: 48,
  paletteIndex: 5,
};

/** Whether an SGR parameter sets one of the eight basic colours, or its bright form. Its last digit says which. */
const isBasicColour = (code: number) => (code >= 30 && code <= 37) || (code >= 90 && code <= 97);

/** Takes output in pieces, and gives lines. The style carries on from one piece to the next. */
export class Styler {
  private finishedLines: Span[][] = [];
  private line: Span[] = [];
  /** After a carriage return, the next text replaces the line. */
  private afterCarriageReturn = false;
  private colour = "";
  private weight = "";
  /** Each stream's unfinished sequence, which waits for the stream's next piece. */
  private readonly heldBack = new Map<string, string>();

  /** Adds a piece of output. The stream's name becomes a class name of all its text. */
  write(piece: string, stream: string): void {
    const text = (this.heldBack.get(stream) ?? "") + piece;
    const cut = unfinishedSequence.exec(text)?.index ?? text.length;
    this.heldBack.set(stream, text.slice(cut));
    let position = 0;
    for (const match of text.slice(0, cut).matchAll(token)) {
      const [sequence, parameters = "", finalLetter] = match;
      this.print(text.slice(position, match.index), stream);
      position = match.index + sequence.length;
      const last = this.line.at(-1);
      if (sequence === "\n") this.endLine();
      else if (sequence === "\r") this.afterCarriageReturn = true;
      else if (sequence === "\b" && last) last.text = last.text.slice(0, -1);
      else if (finalLetter === "m") this.restyle(parameters.split(";").map(Number));
    }
    this.print(text.slice(position, cut), stream);
  }

  /** Returns the lines so far, including an unfinished last line, and forgets them. */
  take(): Span[][] {
    if (this.line.length > 0) this.endLine();
    return this.finishedLines.splice(0);
  }

  private endLine(): void {
    this.finishedLines.push(this.line);
    this.line = [];
    this.afterCarriageReturn = false;
  }

  private print(text: string, stream: string): void {
    if (!text) return;
    if (this.afterCarriageReturn) this.line = [];
    this.afterCarriageReturn = false;
    const style = `${stream} ${this.colour} ${this.weight}`.trim();
    const last = this.line.at(-1);
    if (last?.style === style) last.text += lines(text);
    else this.line.push({ text: lines(text), style });
  }

  private restyle(codes: number[]): void {
    for (let code = codes.shift(); code !== undefined; code = codes.shift()) {
      if (code === sgr.reset || code === sgr.defaultColour) this.colour = "";
      if (code === sgr.reset || code === sgr.normalWeight) this.weight = "";
      if (code === sgr.bold) this.weight = "bold";
      if (code === sgr.faint) this.weight = "faint";
      if (isBasicColour(code)) this.colour = `ansi-${code % 10}`;
      if (code === sgr.extendedColour || code === sgr.extendedBackground) {
        // Other colours are not shown. Their parameters, a mode with an index or with red, green and blue, are skipped.
        codes.splice(0, codes[0] === sgr.paletteIndex ? 2 : 4);
      }
    }
  }
}
