import type { ErrorData } from "./schemas.js";

/** A failure of a call. Each code has a subclass, except a code that is newer than this package. */
export class RametError extends Error {
  static readonly code: string = "";

  /** The kind of failure, which programs can rely on. */
  readonly code: string;
  /** The next step. */
  readonly hint: string | undefined;
  /** If a build failed at a step, the id of the commit in which to look. */
  readonly commit: string | undefined;

  constructor(message: string, hint?: string, code?: string, commit?: string) {
    super(message);
    this.code = code ?? new.target.code;
    this.hint = hint;
    this.commit = commit;
  }

  override get name(): string {
    return this.constructor.name;
  }

  toJSON(): ErrorData {
    return { code: this.code, message: this.message, hint: this.hint, ...(this.commit && { commit: this.commit }) };
  }
}

export class AlreadyRunningError extends RametError { static override readonly code = "already_running"; }
export class AmbiguousRefError extends RametError { static override readonly code = "ambiguous_ref"; }
export class BranchHibernatedError extends RametError { static override readonly code = "branch_hibernated"; }
export class BranchReleasedError extends RametError { static override readonly code = "branch_released"; }
export class BuildFailedError extends RametError { static override readonly code = "build_failed"; }
export class CommitExpiredError extends RametError { static override readonly code = "commit_expired"; }
export class DataLossError extends RametError { static override readonly code = "data_loss"; }
export class DiskFullError extends RametError { static override readonly code = "disk_full"; }
export class ExecEndedError extends RametError { static override readonly code = "exec_ended"; }
export class FileFailedError extends RametError { static override readonly code = "file_failed"; }
export class ForbiddenError extends RametError { static override readonly code = "forbidden"; }
export class VolumeChangedError extends RametError { static override readonly code = "volume_changed"; }
export class HeadMovedError extends RametError { static override readonly code = "head_moved"; }
export class HostUnsupportedError extends RametError { static override readonly code = "host_unsupported"; }
export class ImageBuildFailedError extends RametError { static override readonly code = "image_build_failed"; }
export class ImageUnavailableError extends RametError { static override readonly code = "image_unavailable"; }
export class IncompatibleCommitError extends RametError { static override readonly code = "incompatible_commit"; }
export class InsufficientCpuError extends RametError { static override readonly code = "insufficient_cpu"; }
export class InsufficientGpuError extends RametError { static override readonly code = "insufficient_gpu"; }
export class InsufficientMemoryError extends RametError { static override readonly code = "insufficient_memory"; }
export class InternalError extends RametError { static override readonly code = "internal"; }
export class InterruptedError extends RametError { static override readonly code = "interrupted"; }
export class InvalidCwdError extends RametError { static override readonly code = "invalid_cwd"; }
export class InvalidRequestError extends RametError { static override readonly code = "invalid_request"; }
export class InvalidShapeError extends RametError { static override readonly code = "invalid_shape"; }
export class InvalidUserError extends RametError { static override readonly code = "invalid_user"; }
export class KeyConflictError extends RametError { static override readonly code = "key_conflict"; }
export class KeyNotSavedError extends RametError { static override readonly code = "key_not_saved"; }
export class MissingToolError extends RametError { static override readonly code = "missing_tool"; }
export class NameTakenError extends RametError { static override readonly code = "name_taken"; }
export class NoDesktopError extends RametError { static override readonly code = "no_desktop"; }
export class NoHostError extends RametError { static override readonly code = "no_host"; }
export class NotFoundError extends RametError { static override readonly code = "not_found"; }
export class OrgNotEmptyError extends RametError { static override readonly code = "org_not_empty"; }
export class PortUnavailableError extends RametError { static override readonly code = "port_unavailable"; }
export class QuotaExceededError extends RametError { static override readonly code = "quota_exceeded"; }
export class RateLimitedError extends RametError { static override readonly code = "rate_limited"; }
export class ServiceFailedError extends RametError { static override readonly code = "service_failed"; }
export class StoreDamagedError extends RametError { static override readonly code = "store_damaged"; }
export class StoreRefusedError extends RametError { static override readonly code = "store_refused"; }
export class StoreUnavailableError extends RametError { static override readonly code = "store_unavailable"; }
export class UnauthorizedError extends RametError { static override readonly code = "unauthorized"; }
export class UnavailableError extends RametError { static override readonly code = "unavailable"; }
export class VmFailedError extends RametError { static override readonly code = "vm_failed"; }
