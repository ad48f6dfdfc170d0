package httpapi

import (
	"net/http"

	"github.com/ramet-vm/ramet/api"
)

// errorCodes gives each code its HTTP status, and its meaning as the reference states it.
var errorCodes = []struct {
	code    api.Code
	status  int
	meaning string
}{
	{
		api.CodeInvalidRequest, http.StatusBadRequest,
		"The request is malformed or exceeds a limit. The status is 413 for a body that is too large, and " +
			"415 for a `Content-Type` that is not JSON.",
	},
	{
		api.CodeInvalidShape, http.StatusBadRequest,
		"A machine's size is out of range, exceeds its ceiling, or would shrink.",
	},
	{api.CodeInvalidCwd, http.StatusBadRequest, "The command cannot run in the given folder."},
	{api.CodeInvalidUser, http.StatusBadRequest, "The command cannot run as the given user."},
	{api.CodeAmbiguousRef, http.StatusBadRequest, "Several ids start with the given prefix."},
	{api.CodeUnauthorized, http.StatusUnauthorized, "The API key is missing, unknown or revoked."},
	{api.CodeForbidden, http.StatusForbidden, "The key's access or the org's trust does not allow the request."},
	{
		api.CodeQuotaExceeded, http.StatusForbidden,
		"The org would exceed its quota of vCPUs or memory, or has used up its quota of storage.",
	},
	{
		api.CodeNotFound, http.StatusNotFound,
		"The org has no such thing, or there is no such route. The status is 405 if the path has routes " +
			"for other methods.",
	},
	{api.CodeOrgNotEmpty, http.StatusConflict, "The org has branches, tags or volumes, and `force` is not set."},
	{api.CodeNameTaken, http.StatusConflict, "A living branch, a tag, a volume or an org already has the name."},
	{api.CodeKeyConflict, http.StatusConflict, "The idempotency key was already used for a different request."},
	{
		api.CodeKeyNotSaved, http.StatusConflict,
		"A backup would need a master key whose only copy is in the home. `ramet save-key` makes another.",
	},
	{
		api.CodeHeadMoved, http.StatusConflict,
		"A race or a rollback would have undone another caller's work, so everything was kept.",
	},
	{
		api.CodeVolumeChanged, http.StatusConflict,
		"A save would replace a version of the volume that the machine's copy does not come from, and `force` is not set.",
	},
	{
		api.CodeExecEnded, http.StatusConflict,
		"A signal, input or a change of the terminal's size came after the command had ended.",
	},
	{
		api.CodeInterrupted, http.StatusConflict,
		"The daemon ended or the guest shut down while a command ran, or the machine slept during a " +
			"transfer.",
	},
	{api.CodeFileFailed, http.StatusConflict, "The guest's file system refused the operation, and the message says why."},
	{api.CodePortUnavailable, http.StatusConflict, "Nothing listens on the guest's port, or the host's address is taken."},
	{
		api.CodeNoDesktop, http.StatusConflict,
		"The machine has no display that answers, or the live screen was asked of a branch that is not " +
			"running.",
	},
	{api.CodeIncompatibleCommit, http.StatusConflict, "This host's VMM, CPU or release of Ramet cannot load the commit."},
	{
		api.CodeDataLoss, http.StatusConflict,
		"A cold fork cannot sync the commit's disk, and `allow_data_loss` is not set.",
	},
	{
		api.CodeBranchHibernated, http.StatusConflict,
		"The branch was put to sleep while the call waited for a command. The command goes on at the next " +
			"wake.",
	},
	{
		api.CodeAlreadyRunning, http.StatusConflict,
		"Another daemon holds the home. This error comes from a daemon that is starting.",
	},
	{api.CodeBranchReleased, http.StatusGone, "The branch has been released."},
	{api.CodeCommitExpired, http.StatusGone, "The retention policy has dropped the commit's machine."},
	{
		api.CodeImageUnavailable, http.StatusUnprocessableEntity,
		"An image cannot be pulled, read or unpacked, or is for another platform.",
	},
	{
		api.CodeBuildFailed, http.StatusUnprocessableEntity,
		"A step of a Dockerfile failed. The message has its line, and commit has the commit in which to look.",
	},
	{
		api.CodeServiceFailed, http.StatusUnprocessableEntity,
		"An image's service exited, or did not get ready. The message has its last output.",
	},
	{
		api.CodeHostUnsupported, http.StatusUnprocessableEntity,
		"The host lacks FUSE, a writable home, or the KVM, nesting or GPU that was asked for.",
	},
	{
		api.CodeRateLimited, http.StatusTooManyRequests,
		"The org has too many requests, open calls or subscriptions. The header `Retry-After` says when " +
			"to try again.",
	},
	{
		api.CodeImageBuildFailed, http.StatusInternalServerError,
		"A built-in image could not be built.",
	},
	{
		api.CodeVMFailed, http.StatusInternalServerError,
		"The VM ended without being asked to, hung, or could not start the command.",
	},
	{api.CodeStoreDamaged, http.StatusInternalServerError, "Stored data fails its integrity check."},
	{
		api.CodeStoreRefused, http.StatusInternalServerError,
		"The home belongs to a newer release or to another program, its master key is missing or wrong, " +
			"or a fleet's database, store and key do not belong together.",
	},
	{api.CodeInternal, http.StatusInternalServerError, "Something else went wrong, and `daemon.log` has the error."},
	{
		api.CodeInsufficientMemory, http.StatusServiceUnavailable,
		"The host has too little memory for the machine or the command.",
	},
	{api.CodeInsufficientCPU, http.StatusServiceUnavailable, "The host has too few cores."},
	{api.CodeInsufficientGPU, http.StatusServiceUnavailable, "No GPU of the host's pool is free."},
	{api.CodeMissingTool, http.StatusServiceUnavailable, "A program that Ramet needs is missing or too old."},
	{
		api.CodeStoreUnavailable, http.StatusServiceUnavailable,
		"A fleet's S3 store cannot be reached or refuses requests, or a commit is only on a host that " +
			"cannot be reached.",
	},
	{
		api.CodeNoHost, http.StatusServiceUnavailable,
		"No host has the region that was asked for, or all hosts that have it are drained.",
	},
	{
		api.CodeUnavailable, http.StatusServiceUnavailable,
		"The daemon is stopping, or the branch is moving between the hosts of a fleet. An SDK also gives " +
			"this code when it cannot reach the daemon.",
	},
	{api.CodeDiskFull, http.StatusInsufficientStorage, "The disk that holds the home is full, or nearly full."},
}

// statusOf returns the HTTP status for a code, and 500 for a code that it does not know.
func statusOf(code api.Code) int {
	for _, known := range errorCodes {
		if known.code == code {
			return known.status
		}
	}
	return http.StatusInternalServerError
}
