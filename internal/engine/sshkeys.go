package engine

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

const (
	sshKeySetting  catalog.Setting[api.SSHKey] = "ssh-key"
	hostKeySetting catalog.Setting[[]byte]     = "ssh-host-key" // an Ed25519 seed
)

// HostKey returns the key with which the SSH server proves itself, before it
// knows a client's org.
func (e *Engine) HostKey(ctx context.Context) (ssh.Signer, error) {
	rows, err := e.cfg.Catalog.Org(ctx, api.DefaultOrg)
	if err != nil {
		return nil, err
	}
	seed, err := hostKeySetting.Only(ctx, rows, func() ([]byte, error) {
		seed := make([]byte, ed25519.SeedSize)
		_, err := rand.Read(seed)
		return seed, err
	})
	if err != nil {
		return nil, err
	}
	return ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(seed))
}

func keyLine(key ssh.PublicKey, comment string) string {
	return strings.TrimSpace(strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))) + " " + comment)
}

// SSHKeys lists the keys that may open the org's branches.
func (o *Org) SSHKeys(ctx context.Context) (api.SSHKeys, error) {
	host, err := o.HostKey(ctx)
	if err != nil {
		return api.SSHKeys{}, err
	}
	keys, err := sshKeySetting.All(ctx, o.catalog)
	return api.SSHKeys{HostKey: keyLine(host.PublicKey(), ""), Items: append([]api.SSHKey{}, keys...)}, err
}

// Authorized reports whether a key is one of the org's.
func (o *Org) Authorized(ctx context.Context, key ssh.PublicKey) bool {
	keys, err := sshKeySetting.All(ctx, o.catalog)
	return err == nil && slices.ContainsFunc(keys, func(k api.SSHKey) bool { return k.Fingerprint == ssh.FingerprintSHA256(key) })
}

// AddSSHKey adds a public key. Its errors do not quote the text, which may be a private one.
func (o *Org) AddSSHKey(ctx context.Context, req api.SSHKeyRequest) (api.SSHKey, error) {
	key, comment, options, rest, err := ssh.ParseAuthorizedKey([]byte(req.Key))
	if err != nil || len(options) > 0 || strings.TrimSpace(string(rest)) != "" {
		return api.SSHKey{}, invalid("that is not one public key without options").WithHint("Give a .pub file, such as ~/.ssh/id_ed25519.pub.")
	}
	added := api.SSHKey{Fingerprint: ssh.FingerprintSHA256(key), Key: keyLine(key, comment)}
	return added, sshKeySetting.Put(ctx, o.catalog, added.Fingerprint, added)
}

// RemoveSSHKey keeps a key from new connections.
func (o *Org) RemoveSSHKey(ctx context.Context, fingerprint string) error {
	return orMissing(sshKeySetting.Delete(ctx, o.catalog, fingerprint),
		api.Errorf(api.CodeNotFound, "no key has the fingerprint %.200q", fingerprint).WithHint("`ramet ssh-key ls` lists them."))
}
