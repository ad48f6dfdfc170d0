// Makes single attempts at requests, and says what their failures mean.
// It uses node:http, because fetch has timeouts of its own, folds "%2E%2E" in a path, and cannot upgrade a connection.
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
import { refusePlaintext } from "./plaintext.js";
import { type Request, UPLOAD_CHUNK_BYTES } from "./request.js";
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
  /** `RAMET_ALLOW_PLAINTEXT`: allows an http URL beyond the loopback, for a link that something else protects. */
  allowPlaintext?: boolean;
  /** `RAMET_HOME`: the private daemon's state folder. Giving it overrides `RAMET_URL`. */
  home?: string;
  /** `RAMET_BIN`, or `ramet` on the path: what starts the private daemon. */
  binary?: string;
  /** `RAMET_ORG`: the org to act in, without a key. */
  org?: string;
}

/** An open WebSocket. A text message is a string, and a binary message is a Buffer. */
export interface MessageSocket {
  messages: AsyncIterator<string | Buffer, undefined>;
  /** `sent` is called once the connection has taken the message, or has failed. */
  send(message: string | Buffer, sent?: (error?: Error | null) => void): void;
  /** Sets whether the socket keeps the process alive. */
  hold(held: boolean): void;
}

const setting = (given: string | undefined, variable: string) => (given || process.env[variable] || "").trim();

/** The least wait before a call that the daemon refused for the moment is repeated. */
const REFUSAL_WAIT_MS = 1000;

// The timeout ends only idle connections.
const pooling = { keepAlive: true, maxFreeSockets: 64, timeout: 60_000 };

function headerValue(value: string, what: string, hint: string): string {
  if (/[^ -~]/.test(value)) throw new InvalidRequestError(`${what} has a character that is not printable ASCII`, hint);
  return value;
}

function readCertificates(file: string): string {
  try {
    // The decoder drops a byte-order mark.
    const pem = new TextDecoder().decode(readFileSync(file));
    // Parsing throws for a bad file, which TLS would ignore.
    new X509Certificate(pem);
    return pem;
  } catch {
    throw new InvalidRequestError(
      `cannot read a certificate from ${file}`,
      "Set RAMET_CA_FILE to a PEM file in UTF-8, or unset it.",
    );
  }
}

/** Gives a Blob in pieces, so that it is read no further ahead than the connection takes it. */
async function* slices(blob: Blob): AsyncGenerator<Uint8Array> {
  for (let start = 0; start < blob.size; start += UPLOAD_CHUNK_BYTES) {
    const piece = blob.slice(start, start + UPLOAD_CHUNK_BYTES);
    yield new Uint8Array(await piece.arrayBuffer());
  }
}

/** Writes a request's body. A source that fails cuts the connection, so that no part passes for the whole. */
function writeBody(outgoing: ClientRequest, request: Request, sourceFailed: (error: unknown) => void): void {
  const { body, onProgress } = request;
  if (body === undefined || body instanceof Uint8Array) {
    outgoing.end(body);
    return;
  }
  async function* read(source: AsyncIterable<Uint8Array | string>) {
    let sent = 0;
    try {
      for await (const chunk of source) {
        const bytes = typeof chunk === "string" ? Buffer.from(chunk) : chunk;
        yield bytes;
        sent += bytes.length;
        await onProgress?.(sent);
      }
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

/** Returns an agent whose connections go to a private daemon's socket. */
function privateAgent(daemon: PrivateDaemon): http.Agent {
  return Object.assign(new http.Agent(pooling), {
    createConnection(_: unknown, done: (error: unknown, socket?: Duplex) => void) {
      daemon.dial().then((socket) => done(null, socket), done);
    },
  });
}

/** The ways in which the start of an exchange can end. */
interface Outcomes {
  replied: (reply: IncomingMessage) => void;
  /** The connection itself has failed. */
  connectionFailed: (error: Error) => void;
  /** The source of an upload has failed, and the caller gets that error as it is. */
  sourceFailed: (error: unknown) => void;
}

/** Where one daemon is, and the pool of connections to it. */
export class Endpoint {
  /** It is undefined for a daemon at a URL. */
  readonly daemon: PrivateDaemon | undefined;
  readonly #url: URL;
  /** The URL's own path, which comes before the path of every request. */
  readonly #prefix: string = "";
  readonly #headers: Record<string, string> = {};
  readonly #agent: http.Agent;
  /** Whether the daemon has answered anything yet. */
  #reached = false;

  constructor(location: Location) {
    const org = setting(location.org, "RAMET_ORG");
    if (org) this.#headers["Ramet-Org"] = headerValue(org, "the org", "Correct RAMET_ORG.");
    const url = location.home && !location.url ? "" : setting(location.url, "RAMET_URL");
    if (!url) {
      this.daemon = new PrivateDaemon(location.home, location.binary);
      this.#url = new URL("http://ramet");
      this.#agent = privateAgent(this.daemon);
      return;
    }
    if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
      throw new InvalidRequestError(
        "the daemon's URL is not an http or https one",
        "Correct RAMET_URL, or unset it to use the private daemon.",
      );
    }
    this.#url = new URL(url);
    refusePlaintext(this.#url, location.allowPlaintext);
    this.#prefix = this.#url.pathname.replace(/\/+$/, "");
    const key = setting(location.apiKey, "RAMET_API_KEY");
    if (key)
      this.#headers.Authorization = "Bearer " + headerValue(key, "the API key", "Set RAMET_API_KEY to the key alone.");
    const caFile = setting(location.caFile, "RAMET_CA_FILE");
    const ca = caFile ? readCertificates(caFile) : undefined;
    this.#agent = this.#url.protocol === "https:" ? new https.Agent({ ...pooling, ca }) : new http.Agent(pooling);
  }

  /** What messages call the daemon. */
  get name(): string {
    return this.daemon ? "the daemon" : this.#url.origin + this.#prefix;
  }

  /** Makes one attempt, and returns the reply if it is a success. The signal can cut the reply until it is read. */
  async send(request: Request, signal: AbortSignal): Promise<IncomingMessage> {
    // An idle connection may have been closed unnoticed, and this request has no second attempt.
    if (request.once) this.closeIdle();
    const reply = await this.#reach(signal, ({ replied, connectionFailed, sourceFailed }) => {
      const protocol = this.#url.protocol === "https:" ? https : http;
      const outgoing = protocol.request(this.#url, {
        method: request.method,
        path: this.#prefix + request.path,
        headers: { ...this.#headers, ...request.headers },
        agent: this.#agent,
      });
      const forgetSignal = onAbort(signal, () => outgoing.destroy());
      outgoing.on("close", forgetSignal);
      outgoing.on("error", connectionFailed);
      outgoing.on("response", replied);
      outgoing.on("upgrade", (upgraded, socket, head) => {
        socket.setTimeout(0);
        socket.unshift(head);
        socket.allowHalfOpen = true;
        replied(upgraded);
      });
      writeBody(outgoing, request, sourceFailed);
    });
    if ((reply.statusCode ?? 0) >= 300) throw await this.#failure(reply, signal);
    return reply;
  }

  /** Opens a WebSocket, which lasts until the signal aborts. */
  async openSocket(path: string, signal: AbortSignal): Promise<MessageSocket> {
    let opened: Omit<MessageSocket, "hold"> | undefined;
    const reply = await this.#reach(signal, ({ replied, connectionFailed }) => {
      const url = Object.assign(new URL(this.#url), { pathname: this.#prefix + path, search: "", hash: "" });
      const socket = new WebSocket(url, { agent: this.#agent, headers: this.#headers, perMessageDeflate: false });
      const stream = createWebSocketStream(socket, { readableObjectMode: true });
      stream.on("error", connectionFailed);
      socket.on("error", connectionFailed);
      socket.on("unexpected-response", (_, refusal) => replied(refusal));
      socket.on("upgrade", (upgraded) => {
        socket.on("open", () => {
          const messages = stream[Symbol.asyncIterator]() as MessageSocket["messages"];
          opened = { messages, send: (message, sent) => socket.send(message, sent) };
          replied(upgraded);
        });
      });
      onAbort(signal, () => socket.terminate());
    });
    if (!opened) throw await this.#failure(reply, signal);
    return { ...opened, hold: (held) => (held ? reply.socket.ref() : reply.socket.unref()) };
  }

  /** Has `begin` start an exchange, and waits for the reply's head. It starts the private daemon if need be. */
  async #reach(signal: AbortSignal, begin: (outcomes: Outcomes) => void): Promise<IncomingMessage> {
    const attempt = () => {
      signal.throwIfAborted();
      const reply = new Promise<IncomingMessage>((resolve, reject) => {
        begin({
          replied: resolve,
          connectionFailed: (error) => reject(this.#unreachable(error)),
          sourceFailed: reject,
        });
      });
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

  /**
   * Returns the error for a failed connection, which is Lost if a repeat may succeed.
   * A URL that was never reached is not waited for, since the address is more likely wrong.
   */
  #unreachable(error: NodeJS.ErrnoException): Error {
    const { code = "", syscall = "" } = error;
    const distrusted = /CERT|^UNABLE_TO_|^INVALID_(CA|PURPOSE)$/.test(code);
    const notConnected = error instanceof AggregateError || /^(connect|getaddrinfo)$/.test(syscall);
    const wrongProtocol = /^(EPROTO$|ERR_SSL_|HPE_)/.test(code);
    if (distrusted || ((notConnected || wrongProtocol) && !this.#reached)) {
      return new UnavailableError(
        `cannot reach ${this.name}: ${describe(error)}`,
        "Check RAMET_URL. For a daemon with --tls, set RAMET_CA_FILE to a copy of its ca.pem, " +
          "and use a name that is its host's or a --tls-name.",
      );
    }
    return new Lost(error);
  }

  /** Returns the error for a reply that is not a success. */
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
    // Without Ramet's body, these statuses come from a proxy in between.
    return status >= 500 || status === 429 ? new Lost(`${this.name} answered ${status}`) : this.notRamet(reply);
  }

  /**
   * Returns the daemon's own error, as Lost if the error is temporary.
   * A private daemon that is stopping is not waited for, because the repeat would start it again.
   */
  refused(refusal: ErrorData): Error {
    const temporary = refusal.code === "rate_limited" || (refusal.code === "unavailable" && !this.daemon);
    return temporary ? new Lost(errorFrom(refusal), REFUSAL_WAIT_MS) : errorFrom(refusal);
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
