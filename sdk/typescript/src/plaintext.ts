// The rule for plain HTTP: it is for the loopback, unless the user says that something else protects the link.
import { isIPv4 } from "node:net";
import { InvalidRequestError } from "./errors.js";

const VARIABLE = "RAMET_ALLOW_PLAINTEXT";

/** Whether a URL's host is localhost, in 127.0.0.0/8, or ::1. A URL has only one spelling for each of them. */
function isLoopback({ hostname }: URL): boolean {
  return hostname === "localhost" || hostname === "[::1]" || (isIPv4(hostname) && hostname.startsWith("127."));
}

function allowedByEnvironment(): boolean {
  const value = (process.env[VARIABLE] ?? "").trim();
  if (/^(1|true)$/i.test(value)) return true;
  if (/^(|0|false)$/i.test(value)) return false;
  throw new InvalidRequestError(`${VARIABLE} is ${JSON.stringify(value)}`, "Set it to 1, or unset it.");
}

/** Throws for a URL that would expose the key. If `allow` is undefined, the environment decides. */
export function refusePlaintext(url: URL, allow: unknown = allowedByEnvironment()): void {
  // A text such as "false" is not consent.
  if (url.protocol === "https:" || isLoopback(url) || allow === true) return;
  throw new InvalidRequestError(
    `plain HTTP to ${url.host} would send the API key in the clear`,
    "Use an https:// URL, which `ramet serve --tls` provides. If something else protects the link, " +
      `such as a VPN, give allowPlaintext: true or set ${VARIABLE}=1.`,
  );
}
