// Reads and writes the URL's fragment, which says what the page shows. Without a ref, it shows the fleet.

export interface Route {
  ref?: string;
  commit?: string;
  /** "screen" for the live screen, in place of the commit's panel. */
  view?: string;
}

const fragment = () => new URLSearchParams(location.hash.slice(1));

const field = (name: string) => fragment().get(name) || undefined;

export const currentRoute = (): Route => ({ ref: field("ref"), commit: field("commit"), view: field("view") });

export const href = (route: Route) =>
  "#" + new URLSearchParams(Object.entries(route).filter(([, value]) => value)).toString();

/** Goes to another view, with a new entry in the browser's history. */
export function go(route: Route): void {
  location.hash = href(route);
}

/** Records a move within a view, without a new entry in the browser's history. */
export const replaceRoute = (route: Route) => history.replaceState(null, "", href(route));

/** Takes a link's ticket out of the address bar. */
export function takeTicket(): string | null {
  const ticket = fragment().get("ticket");
  if (ticket) replaceRoute(currentRoute());
  return ticket;
}
