import type { MessageSocket } from "./endpoint.js";
import type { RametError } from "./errors.js";
import { idOf, type Ref } from "./ref.js";
import { Attempt, Lost, onAbort, Patience } from "./retry.js";
import type { BranchEvent, Frame, NoticeData } from "./schemas.js";
import type { Transport } from "./transport.js";
import { decode, encode, errorFrom } from "./wire.js";

/** Where a subscription starts. The default is everything. */
export interface SubscribeOptions {
  afterSeq?: number;
  afterEvent?: number;
  /** Leave out the frames. */
  eventsOnly?: boolean;
}

/** A notice has one of `frame`, `event`, `end` and `error`. With `end` or `error` it is its subscription's last. */
export interface Notice {
  subscription: string;
  /** The branch's id, once that is known. */
  branch?: string;
  frame?: Frame;
  event?: BranchEvent;
  end?: boolean;
  error?: RametError;
}

/** Follows the output and events of many branches on one WebSocket, which it opens again wherever it is cut. */
export class Watcher implements AsyncIterable<Notice>, AsyncDisposable {
  readonly #transport: Transport;
  readonly #signal: AbortSignal | undefined;
  /** Each subscription starts after the last frame and event that it gave, so a new socket resumes there. */
  readonly #subscriptions = new Map<string, SubscribeOptions & { id: string; branch: string }>();
  readonly #closing = new AbortController();
  /** The attempt that owns the socket. Both are undefined while no socket is open or opening. */
  #attempt: Attempt | undefined;
  #socket: MessageSocket | undefined;
  #lastId = 0;
  /** Settles when the last call of `next` has ended, so that calls take turns. */
  #reading: Promise<unknown> = Promise.resolve();

  constructor(transport: Transport, signal?: AbortSignal) {
    this.#transport = transport;
    this.#signal = signal;
  }

  /** Adds a branch, and returns the `subscription` that its notices will have. */
  subscribe(branch: Ref, options?: SubscribeOptions): string {
    this.#lastId++;
    const position = { ...options, id: String(this.#lastId), branch: idOf(branch) };
    const message = encode({ subscribe: position });
    this.#subscriptions.set(position.id, position);
    this.#socket?.send(message);
    return position.id;
  }

  /** Ends a subscription, after which the watcher gives no further notice of it. */
  unsubscribe(subscription: string): void {
    const existed = this.#subscriptions.delete(subscription);
    if (existed) this.#socket?.send(encode({ unsubscribe: subscription }));
  }

  /** Gives the next notice, or undefined once no subscription is left or the watcher is closed. */
  next(): Promise<Notice | undefined> {
    const next = this.#reading.then(() => this.#next());
    this.#reading = next.catch(() => undefined);
    return next;
  }

  /** Leaving the loop early loses nothing: the next loop goes on from there. */
  async *[Symbol.asyncIterator](): AsyncGenerator<Notice, void> {
    for (;;) {
      const notice = await this.next();
      if (!notice) return;
      yield notice;
    }
  }

  /** Closes the socket, and ends a loop that is waiting. */
  close(): void {
    this.#closing.abort();
    this.#disconnect();
  }

  [Symbol.asyncDispose](): Promise<void> {
    this.close();
    return Promise.resolve();
  }

  async #next(): Promise<Notice | undefined> {
    // The wait ends when the caller's signal aborts, or when the watcher is closed.
    const wait = new Attempt(this.#signal);
    const unlink = onAbort(this.#closing.signal, () => wait.end());
    const patience = new Patience(this.#transport.patienceMs, wait.signal);
    try {
      while (this.#subscriptions.size > 0) {
        try {
          wait.signal.throwIfAborted();
          const notice = this.#advance(await this.#read());
          if (notice) return notice;
          patience.progress();
        } catch (error) {
          this.#disconnect();
          await patience.after(error);
        }
      }
      this.#disconnect();
    } catch (error) {
      if (!this.#closing.signal.aborted) throw error;
    } finally {
      unlink();
      wait.end();
      this.#socket?.hold(false);
    }
    return undefined;
  }

  /** Returns the next message, which may be a heartbeat. It opens a socket if none is open. */
  async #read(): Promise<NoticeData> {
    const { endpoint, silenceMs } = this.#transport;
    this.#attempt ??= new Attempt(this.#signal);
    const attempt = this.#attempt;
    if (!this.#socket) {
      this.#socket = await attempt.within(silenceMs, endpoint.openSocket("/v1/watch", attempt.signal));
      for (const position of this.#subscriptions.values()) this.#socket.send(encode({ subscribe: position }));
    }
    this.#socket.hold(true);
    const { value } = await attempt.read(this.#socket.messages.next(), silenceMs);
    attempt.signal.throwIfAborted();
    const message = decode(value?.toString() ?? "") as NoticeData | undefined;
    if (!message) throw new Lost("the WebSocket was cut");
    if (message.error && !message.subscription) throw endpoint.refused(message.error);
    return message;
  }

  /** Moves a subscription past its message. It returns undefined for a heartbeat, or if the subscription has ended. */
  #advance({ error, ...message }: NoticeData): Notice | undefined {
    const position = this.#subscriptions.get(message.subscription ?? "");
    if (!position) return undefined;
    // The id replaces a name, which could mean another branch when a new socket opens.
    position.branch = message.branch ?? position.branch;
    if (message.frame) position.afterSeq = message.frame.seq;
    if (message.event) position.afterEvent = message.event.seq;
    if (message.end || error) this.#subscriptions.delete(position.id);
    return { ...message, subscription: position.id, ...(error && { error: errorFrom(error) }) };
  }

  #disconnect(): void {
    this.#attempt?.end();
    this.#attempt = undefined;
    this.#socket = undefined;
  }
}
