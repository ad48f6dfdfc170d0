package tenant

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"slices"

	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/sshkey"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

const (
	sshKeySetting catalog.Setting[api.SSHKey] = "ssh-key"
	// hostKeySetting holds an Ed25519 seed, in the default org.
	hostKeySetting catalog.Setting[[]byte] = "ssh-host-key"
)

// HostKey returns the key with which the SSH server proves itself, and makes it on first use. All
// orgs share it, since the server needs it before it knows a client's org.
func HostKey(ctx context.Context, all *catalog.Catalog) (ssh.Signer, error) {
	rows, err := all.Org(ctx, api.DefaultOrg)
	if err != nil {
		return nil, err
	}
	seed, err := hostKeySetting.GetOrCreate(ctx, rows, func() ([]byte, error) {
		seed := make([]byte, ed25519.SeedSize)
		_, err := rand.Read(seed)
		return seed, err
	})
	if err != nil {
		return nil, err
	}
	return ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(seed))
}

// SSHKeys is the public keys that may open an org's branches. It is safe for concurrent use.
type SSHKeys struct {
	all     *catalog.Catalog
	catalog *catalog.Org
}

// NewSSHKeys returns the SSHKeys of one org in a catalog.
func NewSSHKeys(all *catalog.Catalog, rows *catalog.Org) *SSHKeys {
	return &SSHKeys{all: all, catalog: rows}
}

// List returns the org's keys, and the server's.
func (k *SSHKeys) List(ctx context.Context) (api.SSHKeys, error) {
	host, err := HostKey(ctx, k.all)
	if err != nil {
		return api.SSHKeys{}, err
	}
	keys, err := sshKeySetting.All(ctx, k.catalog)
	return api.SSHKeys{HostKey: sshkey.Line(host.PublicKey(), ""), Items: append([]api.SSHKey{}, keys...)}, err
}

// Has reports whether a key is one of the org's. If the keys cannot be read, none is.
func (k *SSHKeys) Has(ctx context.Context, key ssh.PublicKey) bool {
	keys, err := sshKeySetting.All(ctx, k.catalog)
	fingerprint := ssh.FingerprintSHA256(key)
	return err == nil && slices.ContainsFunc(keys, func(known api.SSHKey) bool { return known.Fingerprint == fingerprint })
}

// Add adds a public key. Its errors do not quote the request, which may hold a private key by mistake.
func (k *SSHKeys) Add(ctx context.Context, req api.SSHKeyRequest) (api.SSHKey, error) {
	key, comment, err := sshkey.Parse([]byte(req.Key))
	if err != nil {
		return api.SSHKey{}, err
	}
	added := api.SSHKey{Fingerprint: ssh.FingerprintSHA256(key), Key: sshkey.Line(key, comment)}
	return added, sshKeySetting.Put(ctx, k.catalog, added.Fingerprint, added)
}

// Remove refuses new connections with a key.
func (k *SSHKeys) Remove(ctx context.Context, fingerprint string) error {
	return fault.OrMissing(sshKeySetting.Delete(ctx, k.catalog, fingerprint),
		api.Errorf(api.CodeNotFound, "no key has the fingerprint %.200q", fingerprint).
			WithHint("`ramet ssh-key ls` lists them."))
}
