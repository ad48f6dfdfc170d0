import { InvalidRequestError } from "./errors.js";

/** An id or a name, or an object that has it in the field K. */
export type Ref<K extends string = "id"> = string | Readonly<Record<K, string>>;

/**
 * A commit, a branch, a tag or a command's result; or as a string the id of one, a sandbox's id, `REF~N`, `REF^`, or
 * `BRANCH@{COMMIT}` for a commit with a branch's settings.
 */
export type CommitRef = Ref | Ref<"commitId"> | Ref<"name">;

/** A commit whose files are to be read. `at` makes it. */
export class At {
  constructor(readonly ref: CommitRef) {}
}

/** Stands for a branch in the calls that read files, which then read the commit that `ref` names. */
export const at = (ref: CommitRef): At => new At(ref);

/** Returns a string as it is, or an object's `field`. It refuses an empty id. */
export function idOf<K extends string = "id">(ref: Ref<NoInfer<K>>, field = "id" as K): string {
  if (ref instanceof At)
    throw new InvalidRequestError(
      "at() is only for reading files",
      "Give the ref itself, or fork it to change its files.",
    );
  const id: unknown = typeof ref === "string" ? ref : (Object(ref) as Record<K, unknown>)[field];
  if (typeof id !== "string" || id === "") {
    throw new InvalidRequestError(
      "an id or a name is empty",
      "Pass one, or the object that a call gave once it was awaited.",
    );
  }
  return id;
}

/** Returns the ref by which the API knows a commit. A command's result stands for its commit. */
export function commitOf(ref: CommitRef): string {
  const field = ["commitId", "id", "name"].find((name) => name in Object(ref));
  return idOf<string>(ref, field);
}

/** Like commitOf, for a call that passes on settings. A commit keeps the branch by way of which it was found. */
export function startOf(ref: CommitRef): string {
  const { id, via } = Object(ref) as { id?: string; via?: string };
  return id && via ? `${via}@{${id}}` : commitOf(ref);
}

export const optionalCommit = (ref: CommitRef | undefined) => (ref === undefined ? undefined : commitOf(ref));
