// Light or dark. The page follows the system, until the user chooses the other theme.
import { stored } from "./stored";

const chosen = stored("localStorage", "theme", "");
const system = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (system.matches ? "dark" : "light");

/** It dispatches "change" whenever a theme has been applied. */
export const themeEvents = new EventTarget();

export function applyTheme(): void {
  document.documentElement.dataset.theme = chosen.get() || systemTheme();
  themeEvents.dispatchEvent(new Event("change"));
}

export function switchTheme(): void {
  const next = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  chosen.set(next === systemTheme() ? "" : next);
  applyTheme();
}

system.addEventListener("change", applyTheme);
