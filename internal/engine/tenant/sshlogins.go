package tenant

import (
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/api"
)

var errBadSSHKey = api.Errorf(api.CodeUnauthorized, "the SSH key is unknown or was removed").
	WithHint("Add it with `ramet ssh-key add`.")

// SSHLogins ties the SSH connections that an org has on this host to the keys that opened them. It is
// safe for concurrent use.
type SSHLogins struct {
	keys *SSHKeys

	// mu guards open. No I/O is done under it.
	mu   sync.Mutex
	open map[*sshLogin]struct{}
}

type sshLogin struct {
	fingerprint string
	end         context.CancelCauseFunc
}

// Begin starts a login, unless the key is not the org's. The context that it returns ends when the key
// is removed. Unless Begin fails, leave must be called when the connection is over.
func (l *SSHLogins) Begin(ctx context.Context, key ssh.PublicKey) (_ context.Context, leave func(), err error) {
	ctx, end := context.WithCancelCause(ctx)
	login := &sshLogin{fingerprint: ssh.FingerprintSHA256(key), end: end}
	// The login is recorded before its key is checked, so that no removal can come between the two.
	l.mu.Lock()
	l.open[login] = struct{}{}
	l.mu.Unlock()
	leave = func() {
		end(nil)
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.open, login)
	}
	if !l.keys.Has(ctx, key) {
		leave()
		return ctx, nil, errBadSSHKey
	}
	return ctx, leave, nil
}

// Recheck ends the logins whose keys are no longer the org's. It must be called after any change that
// may have removed a key. If the keys cannot be read, it ends every login.
func (l *SSHLogins) Recheck(ctx context.Context) {
	l.mu.Lock()
	logins := slices.Collect(maps.Keys(l.open))
	l.mu.Unlock()
	if len(logins) == 0 {
		return
	}
	keys, _ := l.keys.accepted(context.WithoutCancel(ctx))
	for _, login := range logins {
		if !hasFingerprint(keys, login.fingerprint) {
			login.end(errBadSSHKey)
		}
	}
}
