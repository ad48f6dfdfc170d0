// Values that outlive a reload. If the browser refuses to store a value, it lasts only until the reload.

export function stored<T>(place: "localStorage" | "sessionStorage", name: string, initial: T) {
  const key = `ramet.${name}`;
  let value = initial;
  try {
    value = (JSON.parse(window[place].getItem(key) ?? "null") as T | null) ?? initial;
  } catch {
    // What cannot be read leaves the initial value.
  }
  return {
    get: () => value,
    set(next: T) {
      value = next;
      try {
        window[place].setItem(key, JSON.stringify(next));
      } catch {
        // The value is still kept in memory.
      }
    },
  };
}
