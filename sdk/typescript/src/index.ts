/// <reference types="node" preserve="true" />
/// <reference lib="esnext.disposable" preserve="true" />

// The client of Ramet, which runs commands in microVMs and commits the whole machine after each one.
// To read the code, start with client.ts. Each method there describes a request (request.ts) and hands it to the
// transport (transport.ts), which has the endpoint (endpoint.ts) send it as often as retry.ts allows.
// schemas.ts and fields.ts are generated.
export type { Branch } from "./branch.js";
export { Ramet } from "./client.js";
export * from "./errors.js";
export type { Execution, PendingExecution, Result, TextPiece } from "./execution.js";
export type * from "./options.js";
export { at, type At, type CommitRef, type Ref } from "./ref.js";
export type { ChangeOptions, Content, ReadOptions } from "./request.js";
export type * from "./schemas.js";
export type { StreamOptions } from "./transport.js";
export type { Notice, SubscribeOptions, Watcher } from "./watcher.js";
