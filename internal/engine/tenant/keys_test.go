package tenant_test

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
)

func newKey(r *Rig, org string, req api.KeyRequest) api.Key {
	r.T.Helper()
	key, err := r.Engine.Keys.Create(r.Ctx, org, req, "")
	Must(r.T, err)
	return key
}

// callWith makes a call with a key's secret, and returns why it was refused.
func callWith(r *Rig, secret string) error {
	_, leave, err := r.Engine.Gate.Authenticate(r.Ctx, secret)
	if err == nil {
		leave()
	}
	return err
}

func newOrg(r *Rig, id string) {
	r.T.Helper()
	_, err := r.Engine.Orgs.Create(r.Ctx, api.OrgRequest{ID: id})
	Must(r.T, err)
}

func TestAKeyOpensItsOwnOrgAfterARestartAndItsSecretIsShownOnce(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		newOrg(r, "acme")
		key := newKey(r, "acme", api.KeyRequest{Name: "ci"})
		r = r.Restart()

		ctx, leave, err := r.Engine.Gate.Authenticate(r.Ctx, key.Secret)
		Must(t, err)
		defer leave()
		Equal(t, "the caller's org", engine.CallerOf(ctx).Org.ID, "acme")
		Equal(t, "the caller's access", engine.CallerOf(ctx).Key.Access, api.AccessFull)
		WantCode(t, "another secret", callWith(r, key.Secret+"x"), api.CodeUnauthorized)

		listed, err := r.Engine.Keys.List(r.Ctx, "acme")
		Must(t, err)
		Equal(t, "the org's keys", len(listed), 1)
		Equal(t, "the listed name", listed[0].Name, "ci")
		Equal(t, "the listed secret", listed[0].Secret, "")
		listed, err = r.Engine.Keys.List(r.Ctx, api.DefaultOrg)
		Must(t, err)
		Equal(t, "another org's keys", len(listed), 0)
	})
}

func TestRevokingAKeyEndsItsCallsAndNoOthers(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		newOrg(r, "acme")
		revoked, kept := newKey(r, r.ID, api.KeyRequest{}), newKey(r, r.ID, api.KeyRequest{})
		openCall := func(key api.Key) context.Context {
			ctx, leave, err := r.Engine.Gate.Authenticate(r.Ctx, key.Secret)
			Must(t, err)
			t.Cleanup(leave)
			return ctx
		}
		revokedCall, keptCall := openCall(revoked), openCall(kept)

		WantCode(t, "a revocation through another org", r.Engine.Keys.Revoke(r.Ctx, "acme", kept.ID), api.CodeNotFound)
		WantCode(t, "a revocation of no id", r.Engine.Keys.Revoke(r.Ctx, r.ID, "nonsense"), api.CodeNotFound)
		Must(t, r.Engine.Keys.Revoke(r.Ctx, r.ID, revoked.ID))
		time.Sleep(time.Millisecond)
		WantCode(t, "the revoked key's open call", context.Cause(revokedCall), api.CodeUnauthorized)
		WantCode(t, "its next call", callWith(r, revoked.Secret), api.CodeUnauthorized)
		Must(t, keptCall.Err())

		next := Open(t, r.Survivor(0))
		WantCode(t, "its call after a crash", callWith(next, revoked.Secret), api.CodeUnauthorized)
		Must(t, callWith(next, kept.Secret))
	})
}

func TestARepeatedCreationGivesTheSameKeyANewSecret(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		create := func(req api.KeyRequest) (api.Key, error) { return r.Engine.Keys.Create(r.Ctx, r.ID, req, "once") }
		first, err := create(api.KeyRequest{Name: "ci", Access: api.AccessReadOnly})
		Must(t, err)
		time.Sleep(time.Minute)
		second, err := create(api.KeyRequest{Name: "ci", Access: api.AccessReadOnly})
		Must(t, err)
		Equal(t, "the id", second.ID, first.ID)
		WantCode(t, "the secret whose reply was lost", callWith(r, first.Secret), api.CodeUnauthorized)

		_, err = create(api.KeyRequest{Name: "ci", Access: api.AccessFull})
		WantCode(t, "a repeat that asks for more access", err, api.CodeKeyConflict)
		Must(t, callWith(r, second.Secret))
		_, err = r.Engine.Keys.Create(r.Ctx, r.ID, api.KeyRequest{Name: "\x1b[2J"}, "")
		faulttest.WantRefusal(t, err, api.CodeInvalidRequest, "cannot name a key")
	})
}

func TestASharedKeyStaysTheSameUntilItIsRevoked(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		shared := func() string {
			secret, err := r.Engine.Keys.Shared(r.Ctx, r.Org, "web")
			Must(t, err)
			Must(t, callWith(r, secret))
			return secret
		}
		first := shared()
		r = r.Restart()
		Equal(t, "the secret after a restart", shared(), first)
		keys, err := r.Engine.Keys.List(r.Ctx, r.ID)
		Must(t, err)
		Must(t, r.Engine.Keys.Revoke(r.Ctx, r.ID, keys[0].ID))
		Equal(t, "the secret is new after a revocation", shared() != first, true)
	})
}

func TestAnSSHKeyOpensOnlyItsOrgAndOnlyUntilItIsRemoved(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		public, _, err := ed25519.GenerateKey(nil)
		Must(t, err)
		key, err := ssh.NewPublicKey(public)
		Must(t, err)
		line := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))) + " me@laptop"
		added, err := r.SSHKeys.Add(r.Ctx, api.SSHKeyRequest{Key: line + "\n"})
		Must(t, err)
		before, err := r.SSHKeys.List(r.Ctx)
		Must(t, err)

		r = r.Restart()
		after, err := r.SSHKeys.List(r.Ctx)
		Must(t, err)
		Equal(t, "the server's key", after.HostKey, before.HostKey)
		Equal(t, "the listed key", after.Items[0], api.SSHKey{Fingerprint: ssh.FingerprintSHA256(key), Key: line})
		Equal(t, "the org has the key", r.SSHKeys.Has(r.Ctx, key), true)
		newOrg(r, "acme")
		Equal(t, "another org has it", r.Engine.Gate.Orgs()[0].SSHKeys.Has(r.Ctx, key), false)

		Must(t, r.SSHKeys.Remove(r.Ctx, added.Fingerprint))
		Equal(t, "the org has it after its removal", r.SSHKeys.Has(r.Ctx, key), false)
		WantCode(t, "a second removal", r.SSHKeys.Remove(r.Ctx, added.Fingerprint), api.CodeNotFound)
	})
}

func TestWhatIsNotOnePublicKeyIsRefusedWithoutBeingQuoted(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		public, private, err := ed25519.GenerateKey(nil)
		Must(t, err)
		key, err := ssh.NewPublicKey(public)
		Must(t, err)
		block, err := ssh.MarshalPrivateKey(private, "")
		Must(t, err)
		line := string(ssh.MarshalAuthorizedKey(key))
		for what, text := range map[string]string{
			"a private key":      string(pem.EncodeToMemory(block)),
			"a key with options": "no-pty " + line,
			"two keys":           line + line,
		} {
			_, err := r.SSHKeys.Add(r.Ctx, api.SSHKeyRequest{Key: text})
			WantCode(t, what, err, api.CodeInvalidRequest)
			if err != nil && strings.Contains(err.Error(), text[:20]) {
				t.Errorf("the error quotes %s: %v", what, err)
			}
		}
		Equal(t, "the org has the key", r.SSHKeys.Has(r.Ctx, key), false)
	})
}
