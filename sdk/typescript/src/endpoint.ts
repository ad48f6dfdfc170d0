// Makes single attempts on node:http. fetch has timeouts of its own, folds "%2E%2E", and cannot upgrade.
import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import http, { type ClientRequest, type IncomingMessage } from "node:http";
import https from "node:https";
import type { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { createWebSocketStream, WebSocket } from "ws";
import { NotListening, PrivateDaemon } from "./daemon.js";
import { InvalidRequestError, UnavailableError } from "./errors.js";
import type { Request } from "./request.js";
import { abortable, describe, Lost, onAbort } from "./retry.js";
import type { ErrorData } from "./schemas.js";
import { decode, errorFrom } from "./wire.js";

/** Where the daemon is. What is not given is read from the environment. */
export interface Location {
  /** `RAMET_URL`. Without one, the client uses the private daemon. */
  url?: string;
  /** `RAMET_API_KEY`, for a URL. */
  apiKey?: string;
  /** `RAMET_CA_FILE`: the PEM certificates to trust, in place of Node's. */
  caFile?: string;
  /** `RAMET_HOME`: the private daemon's state folder. Giving it overrides `RAMET_URL`. */
  home?: string;
  /** `RAMET_BIN`, or `ramet` on the path: what starts the private daemon. */
  binary?: string;
  /** `RAMET_ORG`: the org to act in, without a key. */
  org?: string;
}

export interface MessageSocket {
  messages: AsyncIterator<string, undefined>;
  send(message: string): void;
  /** Says whether the socket keeps the process alive. */
  hold(held: boolean): void;
}

const setting = (given: string | undefined, variable: string) => (given || process.env[variable] || "").trim();

// The timeout ends only idle connections.
const pooling = { keepAlive: true, maxFreeSockets: 64, timeout: 60_000 };

function headerValue(value: string, what: string, hint: string): string {
  if (/[^ -~]/.test(value)) throw new InvalidRequestError(`${what} has a character that is not printable ASCII`, hint);
  return value;
}

function readCertificates(file: string): Buffer {
  try {
    const pem = readFileSync(file);
    new X509Certificate(pem.toString()); // TLS would ignore a bad file
    return pem;
  } catch {
    throw new InvalidRequestError(`cannot read a certificate from ${file}`, "Set RAMET_CA_FILE to a PEM file, or unset it.");
  }
}

/** Reads no further ahead than the connection takes. */
async function* slices(blob: Blob): AsyncGenerator<Uint8Array> {
  const size = 1 << 18;
  for (let at = 0; at < blob.size; at += size) yield new Uint8Array(await blob.slice(at, at + size).arrayBuffer());
}

/** Writes a request's body. A source that fails cuts the connection, so that no part passes for the whole. */
function writeBody(outgoing: ClientRequest, body: Request["body"], sourceFailed: (error: unknown) => void): void {
  if (body === undefined || body instanceof Uint8Array) {
    outgoing.end(body);
    return;
  }
  async function* read(source: AsyncIterable<unknown>) {
    try {
      for await (const chunk of source) yield typeof chunk === "string" ? Buffer.from(chunk) : chunk;
    } catch (error) {
      sourceFailed(error);
      throw error;
    }
  }
  // A stream stays unread until there is a daemon to send it to.
  outgoing.once("socket", () => {
    pipeline(read(body instanceof Blob ? slices(body) : body), outgoing).catch(() => outgoing.destroy());
  });
}

export class Endpoint {
  /** Undefined with a URL. */
  readonly daemon: PrivateDaemon | undefined;
  readonly #url: URL;
  readonly #prefix: string = "";
  readonly #headers: Record<string, string> = {};
  readonly #agent: http.Agent;
  #reached = false;

  constructor(location: Location) {
    const org = setting(location.org, "RAMET_ORG");
    if (org) this.#headers["Ramet-Org"] = headerValue(org, "the org", "Correct RAMET_ORG.");
    const url = location.home && !location.url ? "" : setting(location.url, "RAMET_URL");
    if (!url) {
      const daemon = (this.daemon = new PrivateDaemon(location.home, location.binary));
      this.#url = new URL("http://ramet");
      this.#agent = Object.assign(new http.Agent(pooling), {
        createConnection(_: unknown, done: (error: unknown, socket?: Duplex) => void) {
          daemon.dial().then((socket) => done(null, socket), done);
        },
      });
      return;
    }
    if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
      throw new InvalidRequestError("the daemon's URL is not an http or https one", "Correct RAMET_URL, or unset it to use the private daemon.");
    }
    this.#url = new URL(url);
    this.#prefix = this.#url.pathname.replace(/\/+$/, "");
    const key = setting(location.apiKey, "RAMET_API_KEY");
    if (key) this.#headers.Authorization = "Bearer " + headerValue(key, "the API key", "Set RAMET_API_KEY to the key alone.");
    const caFile = setting(location.caFile, "RAMET_CA_FILE");
    const ca = caFile ? readCertificates(caFile) : undefined;
    this.#agent = this.#url.protocol === "https:" ? new https.Agent({ ...pooling, ca }) : new http.Agent(pooling);
  }

  get name(): string {
    return this.daemon ? "the daemon" : this.#url.origin + this.#prefix;
  }

  /** Gives the reply if it is a success. The signal cuts it until its body has been read. */
  async send(request: Request, signal: AbortSignal): Promise<IncomingMessage> {
    // An idle connection may have been closed unnoticed, and this request has no second try.
    if (request.once) this.closeIdle();
    const reply = await this.#reach(signal, (resolve, reject, failed) => {
      const outgoing = (this.#url.protocol === "https:" ? https : http).request(this.#url, {
        method: request.method,
        path: this.#prefix + request.path,
        headers: { ...this.#headers, ...request.headers },
        agent: this.#agent,
      });
      outgoing.on("close", onAbort(signal, () => outgoing.destroy()));
      outgoing.on("error", failed).on("response", resolve);
      outgoing.on("upgrade", (upgraded, socket, head) => {
        socket.setTimeout(0).unshift(head);
        socket.allowHalfOpen = true;
        resolve(upgraded);
      });
      writeBody(outgoing, request.body, reject);
    });
    if ((reply.statusCode ?? 0) >= 300) throw await this.#failure(reply, signal);
    return reply;
  }

  /** Opens a WebSocket, which lasts until the signal aborts. */
  async openSocket(path: string, signal: AbortSignal): Promise<MessageSocket> {
    let opened: Omit<MessageSocket, "hold"> | undefined;
    const reply = await this.#reach(signal, (resolve, _, failed) => {
      const url = Object.assign(new URL(this.#url), { pathname: this.#prefix + path, search: "", hash: "" });
      const socket = new WebSocket(url, { agent: this.#agent, headers: this.#headers, perMessageDeflate: false });
      const stream = createWebSocketStream(socket, { readableObjectMode: true }).on("error", failed);
      socket.on("error", failed).on("unexpected-response", (_, refusal) => resolve(refusal));
      socket.on("upgrade", (upgraded) => {
        socket.on("open", () => {
          opened = { messages: stream[Symbol.asyncIterator]() as MessageSocket["messages"], send: (message) => socket.send(message) };
          resolve(upgraded);
        });
      });
      onAbort(signal, () => socket.terminate());
    });
    if (!opened) throw await this.#failure(reply, signal);
    return { ...opened, hold: (held) => reply.socket[held ? "ref" : "unref"]() };
  }

  /** Waits for a reply's head, and starts the private daemon if need be. `failed` is for the connection's own errors. */
  async #reach(
    signal: AbortSignal,
    begin: (resolve: (reply: IncomingMessage) => void, reject: (error: unknown) => void, failed: (error: Error) => void) => void,
  ): Promise<IncomingMessage> {
    const attempt = () => {
      signal.throwIfAborted();
      const reply = new Promise<IncomingMessage>((resolve, reject) => begin(resolve, reject, (error) => reject(this.#unreachable(error))));
      return abortable(reply, signal);
    };
    const reply = await attempt().catch(async (error: unknown) => {
      if (!(error instanceof Lost && error.cause instanceof NotListening)) throw error;
      await this.daemon?.start(signal);
      return attempt();
    });
    this.#reached = true;
    return reply;
  }

  /** A URL that was never reached is not waited for, since it is more likely wrong. */
  #unreachable(error: NodeJS.ErrnoException): Error {
    const { code = "", syscall = "" } = error;
    const distrusted = /CERT|^UNABLE_TO_|^INVALID_(CA|PURPOSE)$/.test(code);
    const wrong = error instanceof AggregateError || /^(connect|getaddrinfo)$/.test(syscall) || /^(EPROTO$|ERR_SSL_|HPE_)/.test(code);
    if (distrusted || (wrong && !this.#reached)) {
      return new UnavailableError(
        `cannot reach ${this.name}: ${describe(error)}`,
        "Check RAMET_URL and, for a certificate of your own, RAMET_CA_FILE.",
      );
    }
    return new Lost(error);
  }

  async #failure(reply: IncomingMessage, signal: AbortSignal): Promise<Error> {
    let refusal;
    try {
      refusal = decode(await text(reply)) as ErrorData | undefined;
    } catch (error) {
      signal.throwIfAborted();
      return new Lost(error);
    }
    if (typeof refusal?.code === "string" && refusal.code) return this.refused(refusal);
    const status = reply.statusCode ?? 0;
    return status >= 500 || status === 429 ? new Lost(`${this.name} answered ${status}`) : this.notRamet(reply);
  }

  /** Marks the daemon's errors that pass. A private daemon that stops is not waited for, as that would start it again. */
  refused(refusal: ErrorData): Error {
    const passes = refusal.code === "rate_limited" || (refusal.code === "unavailable" && !this.daemon);
    return passes ? new Lost(errorFrom(refusal), 1000) : errorFrom(refusal);
  }

  notRamet(reply: IncomingMessage): Error {
    return new UnavailableError(
      `${this.name} answered ${reply.statusCode ?? 0}, and not as Ramet does`,
      "Check RAMET_URL, its http or https, and the version that `ramet status` shows.",
    );
  }

  closeIdle(): void {
    for (const socket of Object.values(this.#agent.freeSockets).flat()) socket?.destroy();
  }
}
