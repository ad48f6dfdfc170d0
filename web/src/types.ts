// The parts of api/openapi.yaml that the page reads.

export interface Shape {
  vcpu: number;
  memory_bytes: number;
  disk_bytes: number;
  gpu?: boolean;
}

export interface Branch {
  id: string;
  sandbox: string;
  name: string;
  state: "creating" | "running" | "suspended" | "hibernated" | "resuming" | "released";
  reason?: string;
  head: string;
  image: string;
  shape: Shape;
  labels: Record<string, string> | null;
  ports: { port: number; address: string }[];
  throwaway?: boolean;
  region?: string;
  host?: string;
  created_at: string;
}

export interface Outcome {
  exit_code: number | null;
  signal?: string;
  timed_out: boolean;
  out_of_memory: boolean;
  duration_ms: number;
}

export interface Connection {
  protocol: string;
  name?: string;
  address?: string;
  allowed: boolean;
  reason?: string;
  count: number;
  sent_bytes: number;
  received_bytes: number;
}

interface Point {
  x: number;
  y: number;
}

export interface DesktopStep {
  at?: Point;
  to?: Point;
  text?: string;
  keys?: string;
  width: number;
  height: number;
}

export interface Commit extends Outcome {
  id: string;
  parent: string | null;
  branch: string;
  kind: string;
  depth: number;
  message?: string;
  command: string;
  cwd?: string;
  user?: string;
  connections?: Connection[];
  /** Of a rollback: how many commits before it are undone. */
  undoes?: number;
  desktop?: DesktopStep;
  disk_only?: boolean;
  metadata?: Record<string, string>;
  tags: string[];
  expired?: boolean;
  /** Only in a fleet. */
  uploaded?: boolean;
  stored_bytes: number;
  pause_ms: number;
  shape: Shape;
  fingerprint: { vmm: string; version: string; accelerator: string };
  created_at: string;
}

export interface Graph {
  commits: Commit[];
  branches: Branch[];
}

export interface Tag {
  name: string;
  commit: string;
}

export interface Exec extends Outcome {
  id: string;
  state: "running" | "done" | "interrupted" | "failed";
  error?: Failure;
}

export interface Frame {
  seq: number;
  stream: "stdout" | "stderr";
  data: string;
}

export interface OutputPage {
  items: Frame[];
  next_seq: number;
  head_seq: number;
}

export interface StreamLine {
  frame?: Frame;
  end?: boolean;
  exec?: Exec;
  error?: Failure;
}

export interface FileInfo {
  type: "file" | "folder" | "symlink" | "other";
  size: number;
  mode: number;
  uid: number;
  gid: number;
  target?: string;
}

export interface FileChange {
  path: string;
  change: "added" | "changed" | "removed";
  before?: FileInfo;
  after?: FileInfo;
  patch?: string;
  omitted?: "binary" | "large";
}

export interface Process {
  pid: number;
  command: string;
}

export interface Diff {
  files: FileChange[];
  started: Process[];
  ended: Process[];
  truncated?: boolean;
  warnings?: string[];
}

export interface Usage {
  active_seconds: number;
  vcpu_hours: number;
  gib_hours: number;
}

export interface UsageReport {
  total: Usage;
  items: (Usage & { key: string })[];
}

interface Resources {
  vcpu: number;
  memory_bytes: number;
  stored_bytes: number;
}

export interface Org {
  id: string;
  quotas: Resources;
  used: Resources;
}

export interface Failure {
  code: string;
  message: string;
  hint?: string;
}
