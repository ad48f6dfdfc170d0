// Values that outlive a reload. A browser may refuse to store them, and they then do not.

export function stored<T>(place: "localStorage" | "sessionStorage", name: string, initial: T) {
  const key = `ramet.${name}`;
  let value = initial;
  try {
    value = (JSON.parse(window[place].getItem(key) ?? "null") as T | null) ?? initial;
  } catch {
    // It starts afresh.
  }
  return {
    get: () => value,
    set(next: T) {
      value = next;
      try {
        window[place].setItem(key, JSON.stringify(next));
      } catch {
        // It lasts until the reload.
      }
    },
  };
}
