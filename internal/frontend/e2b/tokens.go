package e2b

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/tenant"
)

// A call into a sandbox carries a token in place of an API key. Each API key gets tokens of its own,
// and a call with one of them enters the org as that key. So it is refused, or cut off, once that key
// is revoked, while the tokens of other keys go on working.

var errTokenRevoked = fail(http.StatusUnauthorized,
	"The API key that obtained the sandbox's token was revoked. Connect to the sandbox with another key.")

// grant is the tokens that one API key has obtained for one sandbox.
type grant struct {
	Key tenant.KeyDigest `json:"key"`
	// AccessToken authenticates the calls of envd, and signs URLs.
	AccessToken string `json:"access_token"`
	// TrafficToken authenticates the requests for the guest's ports. It is empty if they are public.
	TrafficToken string `json:"traffic_token,omitempty"`
}

// findGrant returns the first of the record's grants that matches.
func (r *record) findGrant(matches func(grant) bool) (_ grant, found bool) {
	if i := slices.IndexFunc(r.Grants, matches); i >= 0 {
		return r.Grants[i], true
	}
	return grant{}, false
}

// callersGrant returns the tokens that the caller's key has obtained.
func (r *record) callersGrant(ctx context.Context) (_ grant, found bool) {
	key := engine.CallerOf(ctx).KeyDigest
	return r.findGrant(func(g grant) bool { return g.Key == key })
}

// addGrant gives the caller's key new tokens.
func (r *record) addGrant(ctx context.Context) {
	added := grant{Key: engine.CallerOf(ctx).KeyDigest, AccessToken: rand.Text()}
	if r.hasPrivatePorts() {
		added.TrafficToken = rand.Text()
	}
	// Other copies of the record share the slice.
	r.Grants = append(slices.Clip(r.Grants), added)
}

// resetTokens replaces all of the record's tokens, and leaves a grant only for the caller's key.
func (r *record) resetTokens(ctx context.Context) {
	r.OldAccessToken = rand.Text()
	if r.hasPrivatePorts() {
		r.OldTrafficToken = rand.Text()
	}
	r.Grants = nil
	r.addGrant(ctx)
}

// ensureGrant stores tokens for the caller's key, unless it has some. The tokens give full control of
// the sandbox, so a read-only key gets none.
func (s *Server) ensureGrant(ctx context.Context, sb *sandbox) error {
	needsGrant := func(rec record) bool {
		_, found := rec.callersGrant(ctx)
		return !found && engine.CallerOf(ctx).Key.Access == api.AccessFull
	}
	// This first check keeps most calls from waiting for a pause or another change.
	if !needsGrant(sb.currentRecord()) {
		return nil
	}
	return s.change(ctx, sb, func(ctx context.Context, rec record) error {
		if !needsGrant(rec) {
			return nil
		}
		rec.addGrant(ctx)
		return s.save(ctx, sb, rec)
	})
}

// equalSecrets compares two secrets in constant time.
func equalSecrets(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
