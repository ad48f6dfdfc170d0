package httpapi

// policy is how the server treats the requests for one route, apart from what its handler does.
//
// The zero value suits an ordinary operation on the caller's org: it needs a key of that org, a
// read-only key may call it only if it is a GET, the web page may not call it, it takes effect once
// for each idempotency key, and in a fleet it goes to the owner of the branch in its path.
//
// Two limits are the same for every route and so have no field here. The engine applies the org's
// rate limit when it authenticates a key, and maxBodyBytes limits every body that is not an upload.
type policy struct {
	access      accessRule
	page        pageAccess
	idempotency idempotencyRule
	placement   placement
}

// accessRule says which callers may use a route. The operator may use them all.
type accessRule int

const (
	// orgKeys admits a full key, and also a read-only key if the method is GET or HEAD.
	orgKeys accessRule = iota
	// readOnlyKeysToo is for a route that changes nothing in the org although it is not a GET.
	readOnlyKeysToo
	// fullKeysOnly is for a route that changes something although it is a GET, as a WebSocket may.
	fullKeysOnly
	// metricsKeysToo is like orgKeys, and also admits a metrics key.
	metricsKeysToo
	// operatorOnly refuses every key. Any route that reaches beyond the caller's org needs it.
	operatorOnly
	// anyone admits a request without asking who sent it. The handler has no caller and no org.
	anyone
)

// pageAccess says whether the web page's token may be used for a route. A token never allows
// more than the key that it was issued for.
type pageAccess int

const (
	pageForbidden pageAccess = iota
	// pageAllowed admits the token. The page's successful GETs are not logged, since it polls.
	pageAllowed
	// pageAllowedUnlogged admits the token, and logs none of its successful requests. It is for
	// keystrokes, whose times in the log would reveal the rhythm of what was typed.
	pageAllowedUnlogged
)

// idempotencyRule says what the Idempotency-Key header does. A GET always ignores the header.
type idempotencyRule int

const (
	// durableReceipt stores the reply in the catalog, and gives it to every repeat of the request.
	durableReceipt idempotencyRule = iota
	// memoryReceipt keeps the reply in memory only. It is for an effect that a crash undoes, such
	// as one on a running VM, so that a repeat after a crash acts again.
	memoryReceipt
	// handlerOwnsKey is for a handler that declares the header in its input and stores the key
	// with the thing that it creates.
	handlerOwnsKey
	// ignoresKey runs the handler for every request, on whichever host the placement chooses.
	ignoresKey
)

// placement says which host of a fleet answers a request. A daemon by itself answers them all.
type placement int

const (
	// ownerThatCanWake chooses the owner of the path's {branch}. The branch first moves to another
	// host if its owner could not wake it. Without a {branch}, the host that got the request answers.
	ownerThatCanWake placement = iota
	// ownerWithoutWaking chooses the owner of the path's {branch}, for a call that needs no VM.
	ownerWithoutWaking
	// ownerOfRef chooses the owner if the path's {ref} is a branch, and otherwise this host.
	ownerOfRef
	// hostForRefCopy chooses a host that can start a machine from the path's {ref}.
	hostForRefCopy
	// hostForSpawn chooses a host for the api.SpawnRequest in the body.
	hostForSpawn
	// hostWithRoom chooses a host for a machine of the default shape, for a call that has no body yet.
	hostWithRoom
	// hostForFork chooses a host for the api.ForkRequest in the body.
	hostForFork
	// hostForRestore chooses a host for the api.RestoreRequest in the body.
	hostForRestore
	// hostInPath chooses the path's {host}.
	hostInPath
)
