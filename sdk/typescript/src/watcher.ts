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

/** It has one of `frame`, `event`, `end` and `error`. Either of the last two is its subscription's last. */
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
  /** By id, each as far as `next` has come. */
  readonly #places = new Map<string, SubscribeOptions & { id: string; branch: string }>();
  readonly #closing = new AbortController();
  #attempt: Attempt | undefined;
  #socket: MessageSocket | undefined;
  #lastId = 0;
  #reading: Promise<unknown> = Promise.resolve();

  constructor(transport: Transport, signal?: AbortSignal) {
    this.#transport = transport;
    this.#signal = signal;
  }

  /** Adds a branch, and returns the `subscription` that its notices will have. */
  subscribe(branch: Ref, options?: SubscribeOptions): string {
    const place = { ...options, id: String(++this.#lastId), branch: idOf(branch) };
    const message = encode({ subscribe: place });
    this.#places.set(place.id, place);
    this.#socket?.send(message);
    return place.id;
  }

  /** Ends a subscription, of which nothing more is given. */
  unsubscribe(subscription: string): void {
    if (this.#places.delete(subscription)) this.#socket?.send(encode({ unsubscribe: subscription }));
  }

  /** Gives the next notice, or undefined once no subscription is left or the watcher is closed. */
  next(): Promise<Notice | undefined> {
    const next = this.#reading.then(() => this.#next());
    this.#reading = next.catch(() => undefined);
    return next;
  }

  /** Leaving the loop early loses nothing: another goes on from there. */
  async *[Symbol.asyncIterator](): AsyncGenerator<Notice, void> {
    for (let notice; (notice = await this.next()); ) yield notice;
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
    const life = new Attempt(this.#signal);
    const unlink = onAbort(this.#closing.signal, () => life.end());
    const patience = new Patience(this.#transport.patienceMs, life.signal);
    try {
      while (this.#places.size > 0) {
        try {
          life.signal.throwIfAborted();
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
      life.end();
      this.#socket?.hold(false);
    }
    return undefined;
  }

  async #read(): Promise<NoticeData> {
    const { endpoint, silenceMs } = this.#transport;
    const attempt = (this.#attempt ??= new Attempt(this.#signal));
    if (!this.#socket) {
      this.#socket = await attempt.within(silenceMs, endpoint.openSocket("/v1/watch", attempt.signal));
      for (const place of this.#places.values()) this.#socket.send(encode({ subscribe: place }));
    }
    this.#socket.hold(true);
    const { value } = await attempt.read(this.#socket.messages.next(), silenceMs);
    attempt.signal.throwIfAborted();
    const message = decode(value ?? "") as NoticeData | undefined;
    if (!message) throw new Lost("the WebSocket was cut");
    if (message.error && !message.subscription) throw endpoint.refused(message.error);
    return message;
  }

  #advance({ error, ...message }: NoticeData): Notice | undefined {
    const place = this.#places.get(message.subscription ?? "");
    if (!place) return undefined;
    place.branch = message.branch ?? place.branch; // a name could pass to another branch
    if (message.frame) place.afterSeq = message.frame.seq;
    if (message.event) place.afterEvent = message.event.seq;
    if (message.end || error) this.#places.delete(place.id);
    return { ...message, subscription: place.id, ...(error && { error: errorFrom(error) }) };
  }

  #disconnect(): void {
    this.#attempt?.end();
    this.#attempt = this.#socket = undefined;
  }
}
