// Joins xterm.js to a shell. It is loaded on first use, because it is most of the page's bytes.
import { FitAddon } from "@xterm/addon-fit";
import { type ITheme, Terminal } from "@xterm/xterm";
import "@xterm/xterm/css/xterm.css";
import { showError } from "./dialog";
import { h } from "./dom";
import { codeOf } from "./http";
import type { Exec } from "./schemas";
import { Shell } from "./shell";
import { themeEvents } from "./theme";

const hyperlinkCode = 8;
const fontSize = 13;

/** Returns the page's colours as xterm.js takes them. A temporary element resolves the CSS variables. */
function pageTheme(): ITheme {
  const probe = document.body.appendChild(h("span"));
  const colour = (name: string) => {
    probe.style.color = `var(--${name})`;
    return getComputedStyle(probe).color;
  };
  const ansi = ["Black", "Red", "Green", "Yellow", "Blue", "Magenta", "Cyan", "White"].flatMap(
    (name, i): [string, string][] => [
      [name.toLowerCase(), colour(`ansi-${i}`)],
      [`bright${name}`, colour(`ansi-${i}`)],
    ],
  );
  const theme = {
    background: colour("surface"),
    foreground: colour("text"),
    cursor: colour("accent"),
    cursorAccent: colour("surface"),
    selectionBackground: colour("strong-line"),
  };
  probe.remove();
  return { ...Object.fromEntries(ansi), ...theme };
}

/** Handles the keys that are not for the shell, and returns true for all others. */
function isForShell(event: KeyboardEvent, terminal: Terminal, leave: () => void): boolean {
  if (!event.ctrlKey || event.altKey) return true;
  if (event.key === "c" && terminal.hasSelection()) {
    // The selection is cleared only after the browser has copied it.
    setTimeout(() => terminal.clearSelection());
    return false;
  }
  if (event.key !== "]") return true;
  event.preventDefault();
  leave();
  return false;
}

/** Runs a terminal in screen until its shell ends. What it shows stays until signal is aborted. */
export async function runTerminal(
  screen: HTMLElement,
  branch: string,
  leave: () => void,
  signal: AbortSignal,
): Promise<Exec | undefined> {
  const { fontFamily } = getComputedStyle(screen);
  // The font must be there before xterm.js measures its cells.
  await document.fonts.load(`${fontSize}px ${fontFamily}`).catch(() => undefined);
  signal.throwIfAborted();
  const terminal = new Terminal({
    fontFamily,
    fontSize,
    lineHeight: 1.15,
    scrollback: 5000,
    minimumContrastRatio: 4.5,
    theme: pageTheme(),
  });
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  // Hyperlink sequences are swallowed, so that a guest's output stays text.
  terminal.parser.registerOscHandler(hyperlinkCode, () => true);
  terminal.attachCustomKeyEventHandler((event) => isForShell(event, terminal, leave));
  terminal.open(screen);
  fit.fit();
  terminal.focus();
  const sizes = new ResizeObserver(() => fit.fit());
  sizes.observe(screen);
  const retheme = () => {
    terminal.options.theme = pageTheme();
  };
  themeEvents.addEventListener("change", retheme, { signal });
  signal.addEventListener("abort", () => {
    sizes.disconnect();
    terminal.dispose();
  });

  // Keys that are typed before the shell is open wait for it.
  const opening = Shell.open(branch, { rows: terminal.rows, cols: terminal.cols }, signal);
  let replaying = false;
  const type = (data: Uint8Array<ArrayBuffer>) => {
    const failed = (error: unknown) => {
      if (!signal.aborted && codeOf(error) !== "exec_ended") showError(error);
    };
    opening.then(
      (shell) => shell.write(data).catch(failed),
      () => undefined,
    );
  };
  terminal.onData((text) => {
    // The terminal must not answer again what a program asked it long ago.
    if (!replaying || !text.startsWith("\x1b")) type(new TextEncoder().encode(text));
  });
  terminal.onBinary((text) => type(Uint8Array.from(text, (c) => c.charCodeAt(0))));
  try {
    const shell = await opening;
    signal.throwIfAborted();
    shell.resize(terminal);
    terminal.onResize((size) => shell.resize(size));
    return await shell.follow(async (data, old) => {
      replaying = old;
      for (const bytes of data) terminal.write(bytes);
      await new Promise<void>((resolve) => terminal.write("", resolve));
      replaying = false;
    });
  } finally {
    if (!signal.aborted) terminal.options.disableStdin = true;
  }
}
