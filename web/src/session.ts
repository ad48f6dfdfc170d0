// The token of this tab. It is in no cookie, since a cookie goes to every port
// of a host, and so also to the ports that guests have published.
import { stored } from "./stored";

/** What the daemon gives for a ticket. */
export interface Pass {
  token: string;
  read_only: boolean;
}

const pass = stored<Pass | null>("sessionStorage", "pass", null);

export const session = {
  get token() {
    return pass.get()?.token ?? "";
  },
  get readOnly() {
    return pass.get()?.read_only ?? true;
  },
  start(given: Pass) {
    pass.set(given);
  },
  end(why?: Error) {
    if (!pass.get()) return;
    pass.set(null);
    session.onEnd?.(why);
  },
  /** It is called after a session has ended, with the error that ended it, if any. */
  onEnd: undefined as ((why?: Error) => void) | undefined,
};
