/// <reference types="node" preserve="true" />
/// <reference lib="esnext.disposable" preserve="true" />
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
