// Makes a call during which the client lends the daemon a folder. docs/reference/lending.md is the protocol.
import type { MessageSocket } from "./endpoint.js";
import { type FolderRequest, Lender } from "./lender.js";
import type { ProgressOptions } from "./options.js";
import { query } from "./request.js";
import { abortable, Attempt, Lost, Patience } from "./retry.js";
import type { ErrorData } from "./schemas.js";
import type { Transport } from "./transport.js";
import { decode, encode } from "./wire.js";

/** Describes a call that lends a folder. */
export interface Loan<Progress> extends ProgressOptions<Progress> {
  route: string[];
  request: object;
  folder: Buffer;
  /** Lets the daemon change the folder. */
  writable: boolean;
  /** Such a call has no result, so an error after a while does not show that it cannot work. */
  endless?: boolean;
}

/** A text message from the daemon. Without any of these fields, it is a heartbeat. */
interface Message<Progress, Result> {
  op?: string;
  progress?: Progress;
  result?: Result;
  error?: ErrorData;
}

/** Returns the call's result. If the connection is lost, the call starts again from its beginning. */
export async function lend<Progress, Result>(transport: Transport, loan: Loan<Progress>): Promise<Result> {
  const patience = new Patience(transport.patienceMs, loan.signal);
  for (;;) {
    const attempt = new LendingAttempt<Progress, Result>(transport, loan);
    try {
      return await attempt.run();
    } catch (error) {
      if (attempt.lasted) patience.progress();
      await patience.after(error);
    }
  }
}

/** One attempt at a call, with its own socket and lender. */
class LendingAttempt<Progress, Result> extends Attempt {
  readonly #transport: Transport;
  readonly #loan: Loan<Progress>;
  readonly #lender: Lender;
  /** Only an attempt that lasts until a heartbeat is progress, or a call that always fails early would never end. */
  lasted = false;

  constructor(transport: Transport, loan: Loan<Progress>) {
    super(loan.signal);
    this.#transport = transport;
    this.#loan = loan;
    this.#lender = new Lender(loan.folder, loan.writable, this.signal);
  }

  async run(): Promise<Result> {
    const { endpoint, silenceMs } = this.#transport;
    try {
      const request = encode(this.#loan.request);
      const { path } = query("GET", this.#loan.route);
      const socket = await this.within(silenceMs, endpoint.openSocket(path, this.signal));
      await this.#send(socket, request);
      return await this.#serve(socket);
    } finally {
      this.end();
      await this.#lender.close();
    }
  }

  async #serve(socket: MessageSocket): Promise<Result> {
    const { endpoint, silenceMs } = this.#transport;
    for (;;) {
      const { value = "" } = await this.read(socket.messages.next(), silenceMs);
      this.signal.throwIfAborted();
      if (typeof value !== "string") {
        await this.#lender.addPiece(value);
        continue;
      }
      const message = decode(value) as Message<Progress, Result> | undefined;
      if (!message) throw new Lost("the WebSocket was cut");
      if (message.op) {
        // A request has no field that decode changes.
        for await (const reply of this.#lender.serve(message as FolderRequest)) {
          await this.#send(socket, Buffer.isBuffer(reply) ? reply : JSON.stringify(reply));
        }
      } else if (message.error) {
        if (!this.#loan.endless) this.lasted = false;
        throw endpoint.refused(message.error);
      } else if (message.result) {
        return message.result;
      } else if (message.progress) {
        await abortable(Promise.resolve(this.#loan.onProgress?.(message.progress)), this.signal);
      } else {
        this.lasted = true;
      }
    }
  }

  /** Waits until the connection has taken the message, so that a file is read no faster than it is sent. */
  #send(socket: MessageSocket, message: string | Buffer): Promise<void> {
    const sent = new Promise<void>((resolve, reject) => {
      socket.send(message, (error) => (error ? reject(error) : resolve()));
    });
    return this.read(sent, this.#transport.silenceMs);
  }
}
