// The token of this tab. It is in no cookie, since a cookie goes to every port
// of a host, and so to those that guests have published.
import { stored } from "./stored";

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
  onEnd: undefined as ((why?: Error) => void) | undefined,
};
