"""An exception class for each error code. The API's reference says when each code occurs."""


class RametError(Exception):
    """A failure. Programs may rely on `code`; `message` is the cause, and `hint` the next step.

    If a build failed at a step, `commit` is the id of the commit in which to look. Otherwise it is empty.
    """

    code = ""

    def __init__(self, message: str, hint: str = "", commit: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint
        self.commit = commit

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}" if self.hint else self.message


class RametWarning(UserWarning):
    """A reply is less than was asked for, as when a commit is read from its disk alone."""


class AlreadyRunning(RametError):
    code = "already_running"


class AmbiguousRef(RametError):
    code = "ambiguous_ref"


class BranchHibernated(RametError):
    code = "branch_hibernated"


class BranchReleased(RametError):
    code = "branch_released"


class BuildFailed(RametError):
    code = "build_failed"


class CommitExpired(RametError):
    code = "commit_expired"


class DataLoss(RametError):
    code = "data_loss"


class DiskFull(RametError):
    code = "disk_full"


class ExecEnded(RametError):
    code = "exec_ended"


class FileFailed(RametError):
    code = "file_failed"


class Forbidden(RametError):
    code = "forbidden"


class VolumeChanged(RametError):
    code = "volume_changed"


class HeadMoved(RametError):
    code = "head_moved"


class HostUnsupported(RametError):
    code = "host_unsupported"


class ImageBuildFailed(RametError):
    code = "image_build_failed"


class ImageUnavailable(RametError):
    code = "image_unavailable"


class IncompatibleCommit(RametError):
    code = "incompatible_commit"


class InsufficientCPU(RametError):
    code = "insufficient_cpu"


class InsufficientGPU(RametError):
    code = "insufficient_gpu"


class InsufficientMemory(RametError):
    code = "insufficient_memory"


class Internal(RametError):
    code = "internal"


class Interrupted(RametError):
    code = "interrupted"


class InvalidCwd(RametError):
    code = "invalid_cwd"


class InvalidRequest(RametError):
    code = "invalid_request"


class InvalidShape(RametError):
    code = "invalid_shape"


class InvalidUser(RametError):
    code = "invalid_user"


class KeyConflict(RametError):
    code = "key_conflict"


class KeyNotSaved(RametError):
    code = "key_not_saved"


class MissingTool(RametError):
    code = "missing_tool"


class NameTaken(RametError):
    code = "name_taken"


class NoDesktop(RametError):
    code = "no_desktop"


class NoHost(RametError):
    code = "no_host"


class NotFound(RametError):
    code = "not_found"


class OrgNotEmpty(RametError):
    code = "org_not_empty"


class PortUnavailable(RametError):
    code = "port_unavailable"


class QuotaExceeded(RametError):
    code = "quota_exceeded"


class RateLimited(RametError):
    code = "rate_limited"


class ServiceFailed(RametError):
    code = "service_failed"


class StoreDamaged(RametError):
    code = "store_damaged"


class StoreRefused(RametError):
    code = "store_refused"


class StoreUnavailable(RametError):
    code = "store_unavailable"


class Unauthorized(RametError):
    code = "unauthorized"


class Unavailable(RametError):
    code = "unavailable"


class VMFailed(RametError):
    code = "vm_failed"


_CLASSES = {kind.code: kind for kind in RametError.__subclasses__()}


def from_code(code: str, message: str, hint: str = "", commit: str = "") -> RametError:
    """Returns an error of the code's class, or of the base class for a code that is newer than this package."""
    error = _CLASSES.get(code, RametError)(message, hint, commit)
    error.code = code
    return error
