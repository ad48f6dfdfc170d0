import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { type Branch, disposable } from "./branch.js";
import { Endpoint } from "./endpoint.js";
import { InvalidRequestError } from "./errors.js";
import { execution, pending, type PendingExecution, type Result } from "./execution.js";
import { FolderCalls } from "./folders.js";
import type {
  BranchFilter,
  Command,
  DeliveryFilter,
  ExecOptions,
  FileChangeOptions,
  ForkOptions,
  PageOptions,
  Path,
  RametOptions,
  ReplayOptions,
  RestoreOptions,
  RunOptions,
  SpawnOptions,
  UsageFilter,
  WriteFileOptions,
} from "./options.js";
import { commandField } from "./questions.js";
import { At, commitOf, type CommitRef, idOf, optionalCommit, type Ref, startOf } from "./ref.js";
import { type ChangeOptions, type Content, json, query, type ReadOptions, type Request, upload } from "./request.js";
import type * as api from "./schemas.js";
import { Transport } from "./transport.js";
import { Watcher } from "./watcher.js";

const DEFAULT_WAIT_MS = 30_000;
const settings = ["url", "apiKey", "caFile", "allowPlaintext", "home", "binary", "org", "silenceMs", "patienceMs", "onWarning"];

const branchRoute = (branch: Ref, ...rest: (string | number)[]) => ["branches", idOf(branch), ...rest];

/** Returns the route for reading the files of a branch or, for `at(ref)`, of a commit. */
const filesRoute = (branch: Ref | At, ...rest: string[]) =>
  branch instanceof At ? ["refs", commitOf(branch.ref), "files", ...rest] : branchRoute(branch, "files", ...rest);

const isCommand = (value: unknown): value is Command => typeof value === "string" || Array.isArray(value);

/**
 * A client of one daemon. It connects, and starts a private daemon, on first use.
 * It inherits the calls of folders.ts, desktop.ts, questions.ts, volumes.ts and storage.ts.
 */
export class Ramet extends FolderCalls {
  readonly #http: Transport;

  constructor(options: RametOptions = {}) {
    // A setting that was ignored would leave the environment's daemon or key in use.
    if (typeof options !== "object" || Object.keys(options).some((name) => !settings.includes(name))) {
      throw new InvalidRequestError("a setting is unknown", `Give an object with some of: ${settings.join(", ")}.`);
    }
    if (options.apiKey?.trim() === "")
      throw new InvalidRequestError("the API key is empty", "Give one, or leave it out to use RAMET_API_KEY.");
    const warn = options.onWarning ?? ((message) => process.emitWarning(message, "RametWarning"));
    const silenceMs = options.silenceMs || DEFAULT_WAIT_MS;
    const patienceMs = options.patienceMs ?? DEFAULT_WAIT_MS;
    const http = new Transport(new Endpoint(options), silenceMs, patienceMs, warn);
    super(http, (request) => this.#branch(request));
    this.#http = http;
  }

  /** Drops idle connections, which keep no process alive in any case. The daemon and its branches stay. */
  close(): void {
    this.#http.endpoint.closeIdle();
  }

  #toBranch(data: api.BranchData): Branch {
    return disposable(
      data,
      (id) => this.hibernate(id),
      (id) => this.release(id),
    );
  }

  async #branch(request: Request): Promise<Branch> {
    return this.#toBranch(await this.#http.call(request));
  }

  async #branches(request: Request): Promise<Branch[]> {
    return (await this.#http.list<api.BranchData>(request)).map((data) => this.#toBranch(data));
  }

  // Branches

  /** Makes a running branch in a new sandbox. The first spawn of an image builds and boots it. */
  async spawn(options?: SpawnOptions): Promise<Branch> {
    return this.#branch(json("POST", ["branches"], options));
  }

  /** Makes a running branch at a commit's state, in a new sandbox. */
  async fork(ref: CommitRef, options?: ForkOptions): Promise<Branch> {
    if (options && "count" in options) throw new InvalidRequestError("fork makes one branch", "Use forkMany.");
    return (await this.forkMany(ref, 1, options))[0] as Branch;
  }

  /** Makes `count` forks. If any of them fails, it makes none. */
  async forkMany(ref: CommitRef, count: number, options?: Omit<ForkOptions, "name">): Promise<Branch[]> {
    if (!Number.isInteger(count) || count < 1)
      throw new InvalidRequestError(`cannot make ${count} forks`, "Ask for 1 or more.");
    return this.#branches(json("POST", ["forks"], { ...options, ref: startOf(ref), count }));
  }

  /** Makes a running branch at a commit's state, in the same sandbox. */
  async restore(ref: CommitRef, options?: RestoreOptions): Promise<Branch> {
    const hibernate = options?.hibernate === undefined ? undefined : idOf(options.hibernate);
    // A commit takes the settings of the branch that it replaces, if there is one.
    const start = hibernate ? commitOf(ref) : startOf(ref);
    return this.#branch(json("POST", ["restores"], { ...options, ref: start, hibernate }));
  }

  async getBranch(branch: Ref, options?: ReadOptions): Promise<Branch> {
    return this.#branch(query("GET", branchRoute(branch), options));
  }

  async listBranches(options?: BranchFilter): Promise<Branch[]> {
    return this.#branches(query("GET", ["branches"], options));
  }

  /** Replaces the policies that it is given, and does not wake the branch. */
  async update(branch: Ref, options: api.Policies & ChangeOptions): Promise<Branch> {
    return this.#branch(json("PATCH", branchRoute(branch), options));
  }

  /** Grows a machine while its programs run, and commits it. */
  async resize(branch: Ref, options: api.ResizeRequest & ChangeOptions): Promise<Branch> {
    return this.#branch(json("POST", branchRoute(branch, "resize"), options));
  }

  /** Pauses the vCPUs, and keeps the VM resident. */
  async suspend(branch: Ref, options?: ChangeOptions): Promise<Branch> {
    return this.#branch(query("POST", branchRoute(branch, "suspend"), options));
  }

  async resume(branch: Ref, options?: ChangeOptions): Promise<Branch> {
    return this.#branch(query("POST", branchRoute(branch, "resume"), options));
  }

  /** Commits a branch, and frees its VM. */
  async hibernate(branch: Ref, options?: ChangeOptions): Promise<Branch> {
    return this.#branch(query("POST", branchRoute(branch, "hibernate"), options));
  }

  /** Destroys a branch. Forks and tags keep the commits that they reach. */
  async release(branch: Ref, options?: ChangeOptions): Promise<Branch> {
    return this.#branch(query("DELETE", branchRoute(branch), options));
  }

  /** Lists a branch's recent connections and lookups that the egress rules refused. */
  async listRefusals(branch: Ref, options?: ReadOptions): Promise<api.Refusal[]> {
    return this.#http.list(query("GET", branchRoute(branch, "refusals"), options));
  }

  // Commands

  /** Starts a command, and wakes the branch if need be. The command does not depend on the client from then on. */
  exec(branch: Ref, command: Command, options?: ExecOptions): PendingExecution;
  /** Starts the shell itself, which reads its commands from standard input. */
  exec(branch: Ref, options: ExecOptions): PendingExecution;
  exec(branch: Ref, second: Command | ExecOptions | undefined, third?: ExecOptions): PendingExecution {
    const options = isCommand(second) ? third : (second ?? third);
    // A command that is undefined by mistake must not start the shell, so only an object asks for it.
    const whatToRun = isCommand(second) ? commandField(second) : { shell: second && true };
    const start = async () => {
      const request = json("POST", branchRoute(branch, "execs"), { ...options, ...whatToRun });
      return execution(this.#http, await this.#http.call(request), 0);
    };
    return pending(start(), options?.signal);
  }

  /** Starts a command, and waits for its result. */
  async run(branch: Ref, command: Command, options?: RunOptions): Promise<Result> {
    // Given an object in place of the command, exec would start the shell itself.
    return this.exec(branch, isCommand(command) ? command : "", options).result();
  }

  /** Gives a command that any client started. */
  attach(branch: Ref, exec: Ref, options?: ReadOptions): PendingExecution {
    const attached = this.getExec(branch, exec, options).then((found) => execution(this.#http, found));
    return pending(attached, options?.signal);
  }

  async getExec(branch: Ref, exec: Ref, options?: ReadOptions): Promise<api.Exec> {
    return this.#http.call(query("GET", branchRoute(branch, "execs", idOf(exec)), options));
  }

  async listExecs(branch: Ref, options?: { state?: api.Exec["state"] } & ReadOptions): Promise<api.Exec[]> {
    return this.#http.list(query("GET", branchRoute(branch, "execs"), options));
  }

  // History, output and events

  /** Commits a branch as it is now. */
  async commit(branch: Ref, options?: api.CommitRequest & ChangeOptions): Promise<api.Commit> {
    return this.#http.call(json("POST", branchRoute(branch, "commits"), options));
  }

  /** Says what a ref names: a commit, and the branch whose head it is if the ref is a branch. */
  async resolve(ref: CommitRef, options?: ReadOptions): Promise<{ commit: api.Commit; branch?: Branch }> {
    const { branch, ...rest } = await this.#http.call<api.Resolved>(query("GET", ["refs", commitOf(ref)], options));
    return branch ? { ...rest, branch: this.#toBranch(branch) } : rest;
  }

  /** Lists the commits from the root to a ref. */
  async getCommits(ref: CommitRef, options?: { kind?: string } & ReadOptions): Promise<api.Commit[]> {
    return this.#http.list(query("GET", ["refs", commitOf(ref), "commits"], options));
  }

  /** Lists the commits that have all of `metadata`, oldest first, in the whole org, or from the root to `ref`. */
  async findCommits(
    metadata: Record<string, string>,
    options?: { ref?: CommitRef } & ReadOptions,
  ): Promise<api.Commit[]> {
    return this.#http.list(query("GET", ["commits"], { ...options, metadata, ref: optionalCommit(options?.ref) }));
  }

  /** Gives every commit and living branch that grew from the same spawn. */
  async getGraph(ref: CommitRef, options?: ReadOptions): Promise<{ commits: api.Commit[]; branches: Branch[] }> {
    const graph = await this.#http.call<api.Graph>(query("GET", ["refs", commitOf(ref), "graph"], options));
    return { ...graph, branches: graph.branches.map((data) => this.#toBranch(data)) };
  }

  /** Names a commit, and keeps it. `force` moves a tag that names another commit. */
  async tag(ref: CommitRef, name: string, options?: { force?: boolean } & ChangeOptions): Promise<api.Tag> {
    return this.#http.call(json("POST", ["tags"], { ...options, ref: startOf(ref), name }));
  }

  async listTags(options?: ReadOptions): Promise<api.Tag[]> {
    return this.#http.list(query("GET", ["tags"], options));
  }

  async untag(tag: Ref<"name">, options?: ChangeOptions): Promise<void> {
    await this.#http.call(query("DELETE", ["tags", idOf(tag, "name")], options));
  }

  /** Reads a page of what a branch printed or, for a commit, of what its command printed. */
  async getOutput(ref: CommitRef, options?: PageOptions): Promise<api.OutputPage> {
    return this.#http.call(query("GET", ["refs", commitOf(ref), "output"], options));
  }

  /** Gives every frame that `getOutput` would page through. */
  async *replay(ref: CommitRef, options: ReplayOptions = {}): AsyncGenerator<api.Frame, void> {
    // A name or REF~N could mean something else by the time a cut stream resumes.
    const { branch, commit } = await this.resolve(ref, { signal: options.signal });
    yield* this.#http.frames(["refs", (branch ?? commit).id, "output", "stream"], options);
  }

  async getEvents(branch: Ref, options?: PageOptions): Promise<api.EventPage> {
    return this.#http.call(query("GET", branchRoute(branch, "events"), options));
  }

  watch(options?: ReadOptions): Watcher {
    return new Watcher(this.#http, options?.signal);
  }

  // Files. Each call wakes the branch, and each change is a commit. A read also takes `at(ref)`, and then wakes no
  // branch.

  async listFiles(branch: Ref | At, path: Path, options?: ReadOptions): Promise<api.FileInfo[]> {
    return this.#http.list(query("GET", filesRoute(branch), { ...options, path }));
  }

  /** Describes a file. It does not follow a symbolic link at the end of the path. */
  async statFile(branch: Ref | At, path: Path, options?: ReadOptions): Promise<api.FileInfo> {
    return this.#http.call(query("GET", filesRoute(branch, "stat"), { ...options, path }));
  }

  async readFile(branch: Ref | At, path: Path, options?: ReadOptions): Promise<Buffer> {
    return this.#http.bytes(query("GET", filesRoute(branch, "content"), { ...options, path }));
  }

  /** Gives a file as it comes. The stream fails with `InterruptedError` if it is cut short. */
  async readFileStream(branch: Ref | At, path: Path, options?: ReadOptions): Promise<Readable> {
    return this.#http.download(query("GET", filesRoute(branch, "content"), { ...options, path }));
  }

  /** Replaces a file, whole or not at all, and makes the folders above it. */
  async writeFile(branch: Ref, path: Path, data: Content, options?: WriteFileOptions): Promise<api.Commit> {
    const mode = options?.mode === undefined ? undefined : (options.mode & 0o7777).toString(8).padStart(4, "0");
    return this.#http.call(
      upload(query("PUT", branchRoute(branch, "files", "content"), { ...options, path, mode }), data),
    );
  }

  /**
   * Gives everything at a path as a tar file. Its names come from the guest, so they are not to be trusted. With
   * `sparse`, the holes of sparse files are left out in GNU's format, which `tar` reads but node-tar does not.
   */
  async readTree(branch: Ref | At, path: Path, options?: { sparse?: boolean } & ReadOptions): Promise<Buffer> {
    return this.#http.bytes(query("GET", filesRoute(branch, "tree"), { ...options, path }));
  }

  /** Gives the tar file of `readTree` as it comes. The stream fails with `InterruptedError` if it is cut short. */
  async readTreeStream(branch: Ref | At, path: Path, options?: { sparse?: boolean } & ReadOptions): Promise<Readable> {
    return this.#http.download(query("GET", filesRoute(branch, "tree"), { ...options, path }));
  }

  /** Unpacks a tar file in a folder. Without `keepOwners`, all of it belongs to the image's user. */
  async writeTree(
    branch: Ref,
    path: Path,
    data: Content,
    options?: { keepOwners?: boolean } & FileChangeOptions,
  ): Promise<api.Commit> {
    return this.#http.call(upload(query("PUT", branchRoute(branch, "files", "tree"), { ...options, path }), data));
  }

  /** Makes a folder, and those above it. */
  async makeFolder(branch: Ref, path: Path, options?: FileChangeOptions): Promise<api.Commit> {
    return this.#http.call(query("POST", branchRoute(branch, "files", "mkdir"), { ...options, path }));
  }

  async moveFile(branch: Ref, path: Path, to: Path, options?: FileChangeOptions): Promise<api.Commit> {
    return this.#http.call(query("POST", branchRoute(branch, "files", "move"), { ...options, path, to }));
  }

  /** Removes a file or an empty folder, or with `recursive` any folder. */
  async removeFile(
    branch: Ref,
    path: Path,
    options?: { recursive?: boolean } & FileChangeOptions,
  ): Promise<api.Commit> {
    return this.#http.call(query("DELETE", branchRoute(branch, "files"), { ...options, path }));
  }

  // Ports and SSH

  /** Has the daemon's host listen for a guest's port. A connection wakes the branch. */
  async publish(branch: Ref, port: number, options?: api.PublishRequest & ChangeOptions): Promise<api.Port> {
    return this.#http.call(json("PUT", branchRoute(branch, "ports", port), options));
  }

  async unpublish(branch: Ref, port: number, options?: ChangeOptions): Promise<void> {
    await this.#http.call(query("DELETE", branchRoute(branch, "ports", port), options));
  }

  /**
   * Connects to a TCP port in a branch. Either side may end its writing first, so the socket must be ended or
   * destroyed.
   */
  async dial(branch: Ref, port: number, options?: ReadOptions): Promise<Socket> {
    return this.#http.tunnel(branchRoute(branch, "ports", port, "connect"), options);
  }

  /** Connects to a branch's SSH server, for a client with one of the org's keys. */
  async dialSsh(branch: Ref, options?: ReadOptions): Promise<Socket> {
    return this.#http.tunnel(branchRoute(branch, "ssh"), options);
  }

  async listSshKeys(options?: ReadOptions): Promise<api.SSHKeys> {
    return this.#http.call(query("GET", ["ssh-keys"], options));
  }

  /** Lets a public key, the content of a .pub file, open the org's branches. */
  async addSshKey(key: string, options?: ChangeOptions): Promise<api.SSHKey> {
    return this.#http.call(json("POST", ["ssh-keys"], { ...options, key }));
  }

  async removeSshKey(key: Ref<"fingerprint">, options?: ChangeOptions): Promise<void> {
    await this.#http.call(query("DELETE", ["ssh-keys", idOf(key, "fingerprint")], options));
  }

  // The org

  async listImages(options?: ReadOptions): Promise<api.Image[]> {
    return this.#http.list(query("GET", ["images"], options));
  }

  /** Stores what a reference names now. `spawn` pulls only what is not stored. */
  async pullImage(
    reference: string,
    options?: { registryAuth?: api.RegistryAuth } & ChangeOptions,
  ): Promise<api.Image> {
    return this.#http.call(json("POST", ["images", "pull"], { ...options, reference }));
  }

  /** Describes a stored or built-in image, and its settings. */
  async getImage(image: Ref<"name">, options?: ReadOptions): Promise<api.Image> {
    return this.#http.call(query("GET", ["images", idOf(image, "name")], options));
  }

  /** Stores an OCI archive or a file from `docker save`, which may be compressed, by default under its own names. */
  async loadImage(data: Content, options?: { name?: string } & ChangeOptions): Promise<api.Image> {
    return this.#http.call(upload(query("POST", ["images", "load"], options), data));
  }

  async removeImage(image: Ref<"name">, options?: ChangeOptions): Promise<void> {
    await this.#http.call(query("DELETE", ["images", idOf(image, "name")], options));
  }

  async getEgress(options?: ReadOptions): Promise<api.Egress> {
    return this.#http.call(query("GET", ["egress"], options));
  }

  /** Replaces the rules that all of the org's machines are under. */
  async setEgress(options: api.Egress & ChangeOptions): Promise<api.Egress> {
    return this.#http.call(json("PUT", ["egress"], options));
  }

  async listSecrets(options?: ReadOptions): Promise<api.Secret[]> {
    return this.#http.list(query("GET", ["secrets"], options));
  }

  /**
   * Sets a value that the host puts into a guest's HTTPS requests to these hosts. It goes only into
   * `headers`, or without those into the usual credential headers.
   */
  async setSecret(
    name: string,
    value: string,
    hosts: readonly string[],
    options?: Pick<api.SecretRequest, "headers"> & ChangeOptions,
  ): Promise<api.Secret> {
    return this.#http.call(json("PUT", ["secrets", idOf(name)], { ...options, value, hosts }));
  }

  async removeSecret(secret: Ref<"name">, options?: ChangeOptions): Promise<void> {
    await this.#http.call(query("DELETE", ["secrets", idOf(secret, "name")], options));
  }

  async getUsage(options?: UsageFilter): Promise<api.UsageReport> {
    return this.#http.call(query("GET", ["usage"], options));
  }

  /** Has the org's events posted to a URL. No later call gives the webhook's secret. */
  async createWebhook(
    url: string,
    options?: { events?: string[] } & ChangeOptions,
  ): Promise<api.Webhook & { secret: string }> {
    return this.#http.call(json("POST", ["webhooks"], { ...options, url }));
  }

  async listWebhooks(options?: ReadOptions): Promise<api.Webhook[]> {
    return this.#http.list(query("GET", ["webhooks"], options));
  }

  async removeWebhook(webhook: Ref, options?: ChangeOptions): Promise<void> {
    await this.#http.call(query("DELETE", ["webhooks", idOf(webhook)], options));
  }

  /** Reads a page of a webhook's log, newest first. */
  async getDeliveries(webhook: Ref, options?: DeliveryFilter): Promise<api.DeliveryPage> {
    return this.#http.call(query("GET", ["webhooks", idOf(webhook), "deliveries"], options));
  }

  /** Turns a disabled webhook on again, ends any pause, and sends its pending deliveries now. */
  async enableWebhook(webhook: Ref, options?: ChangeOptions): Promise<api.Webhook> {
    return this.#http.call(query("POST", ["webhooks", idOf(webhook), "enable"], options));
  }

  async retryDelivery(webhook: Ref, delivery: Ref, options?: ChangeOptions): Promise<api.Delivery> {
    return this.#http.call(query("POST", ["webhooks", idOf(webhook), "deliveries", idOf(delivery), "retry"], options));
  }

  async getOwnOrg(options?: ReadOptions): Promise<api.Org> {
    return this.#http.call(query("GET", ["org"], options));
  }

  // Orgs and keys. These are the operator's, who uses the daemon's socket and no URL.

  async getOrg(org: Ref, options?: ReadOptions): Promise<api.Org> {
    return this.#http.call(query("GET", ["orgs", idOf(org)], options));
  }

  async listOrgs(options?: ReadOptions): Promise<api.Org[]> {
    return this.#http.list(query("GET", ["orgs"], options));
  }

  async createOrg(id: string, options?: api.OrgSettings & ChangeOptions): Promise<api.Org> {
    return this.#http.call(json("POST", ["orgs"], { ...options, id }));
  }

  async updateOrg(org: Ref, options: api.OrgSettings & ChangeOptions): Promise<api.Org> {
    return this.#http.call(json("PATCH", ["orgs", idOf(org)], options));
  }

  /** Destroys an org, with all that it stores. Without `force`, it must have no living branch and no tag. */
  async removeOrg(org: Ref, options?: { force?: boolean } & ChangeOptions): Promise<void> {
    await this.#http.call(query("DELETE", ["orgs", idOf(org)], options));
  }

  /** Makes an API key, whose secret no later call gives. */
  async createKey(org: Ref, options?: api.KeyRequest & ChangeOptions): Promise<api.Key & { secret: string }> {
    return this.#http.call(json("POST", ["orgs", idOf(org), "keys"], options));
  }

  async listKeys(org: Ref, options?: ReadOptions): Promise<api.Key[]> {
    return this.#http.list(query("GET", ["orgs", idOf(org), "keys"], options));
  }

  /** Removes an API key, and ends its calls and streams. */
  async revokeKey(org: Ref, key: Ref, options?: ChangeOptions): Promise<void> {
    await this.#http.call(query("DELETE", ["orgs", idOf(org), "keys", idOf(key)], options));
  }

  // The hosts of a fleet. These are the operator's too.

  /** Lists the hosts of the fleet. A daemon outside a fleet lists none. */
  async listHosts(options?: ReadOptions): Promise<api.Host[]> {
    return this.#http.list(query("GET", ["hosts"], options));
  }

  /** Starts or ends the drain of a host. When it starts a drain, it returns once the host owns no branch. */
  async updateHost(host: Ref, options: api.HostSettings & ChangeOptions): Promise<api.Host> {
    return this.#http.call({ ...json("PATCH", ["hosts", idOf(host)], options), patient: true });
  }

  // The daemon

  async status(options?: ReadOptions): Promise<api.Status> {
    return this.#http.call(query("GET", ["status"], options));
  }

  /** Hibernates every branch and ends the daemon, and says whether a daemon was running. */
  async stop(options?: ChangeOptions): Promise<boolean> {
    const { daemon } = this.#http.endpoint;
    if (daemon && !(await daemon.running())) return false;
    await this.#http.call({ ...query("POST", ["stop"], options), once: true });
    this.close();
    await daemon?.ended(options?.signal);
    return true;
  }
}
