package tenant

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/caller"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/sshkey"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

const (
	sshKeySetting catalog.Setting[sshKeyEntry] = "ssh-key"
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

// sshKeyEntry records that one caller has added a public key. A key that several callers have added
// has an entry for each, and works for as long as any of them counts.
type sshKeyEntry struct {
	api.SSHKey
	// AddedBy is the id of the caller's API key, and the entry counts only until that key is revoked.
	// It is empty for the operator, and in the entries that the first release stored.
	AddedBy string `json:"added_by,omitempty"`
}

// name returns the name of the entry's setting.
func (e sshKeyEntry) name() string { return strings.TrimSpace(e.Fingerprint + " " + e.AddedBy) }

// SSHKeys is the public keys that may open an org's branches. It is safe for concurrent use.
type SSHKeys struct {
	// Logins are the connections that the keys have opened on this host.
	Logins *SSHLogins

	all      *catalog.Catalog
	catalog  *catalog.Org
	apiKeys  *Keyring
	announce func(context.Context)
}

// NewSSHKeys returns the SSHKeys of one org in a catalog. It calls announce to tell other hosts of a
// removal.
func NewSSHKeys(all *catalog.Catalog, rows *catalog.Org, apiKeys *Keyring, announce func(context.Context)) *SSHKeys {
	k := &SSHKeys{all: all, catalog: rows, apiKeys: apiKeys, announce: announce}
	k.Logins = &SSHLogins{keys: k, open: map[*sshLogin]struct{}{}}
	return k
}

// accepted returns each key that has an entry that counts, sorted by fingerprint.
func (k *SSHKeys) accepted(ctx context.Context) ([]api.SSHKey, error) {
	entries, err := sshKeySetting.All(ctx, k.catalog)
	working := k.apiKeys.ids(k.catalog.ID)
	keys := []api.SSHKey{}
	for _, entry := range entries {
		if entry.AddedBy == "" || working[entry.AddedBy] {
			keys = append(keys, entry.SSHKey)
		}
	}
	return slices.CompactFunc(keys, func(a, b api.SSHKey) bool { return a.Fingerprint == b.Fingerprint }), err
}

func hasFingerprint(keys []api.SSHKey, fingerprint string) bool {
	return slices.ContainsFunc(keys, func(key api.SSHKey) bool { return key.Fingerprint == fingerprint })
}

// List returns the org's keys, and the server's.
func (k *SSHKeys) List(ctx context.Context) (api.SSHKeys, error) {
	host, err := HostKey(ctx, k.all)
	if err != nil {
		return api.SSHKeys{}, err
	}
	keys, err := k.accepted(ctx)
	return api.SSHKeys{HostKey: sshkey.Line(host.PublicKey(), ""), Items: keys}, err
}

// Has reports whether a key is one of the org's. If the keys cannot be read, none is.
func (k *SSHKeys) Has(ctx context.Context, key ssh.PublicKey) bool {
	keys, err := k.accepted(ctx)
	return err == nil && hasFingerprint(keys, ssh.FingerprintSHA256(key))
}

// Add adds a public key. Its errors do not quote the request, which may hold a private key by mistake.
func (k *SSHKeys) Add(ctx context.Context, req api.SSHKeyRequest) (api.SSHKey, error) {
	key, comment, err := sshkey.Parse([]byte(req.Key))
	if err != nil {
		return api.SSHKey{}, err
	}
	added := api.SSHKey{Fingerprint: ssh.FingerprintSHA256(key), Key: sshkey.Line(key, comment)}
	return added, k.store(ctx, sshKeyEntry{SSHKey: added, AddedBy: caller.KeyID(ctx)})
}

// store writes an entry unless it is already stored, since `ramet ssh` adds its key every time.
func (k *SSHKeys) store(ctx context.Context, entry sshKeyEntry) error {
	stored, err := sshKeySetting.Get(ctx, k.catalog, entry.name())
	if err != nil || stored == entry {
		return err
	}
	return sshKeySetting.Put(ctx, k.catalog, entry.name(), entry)
}

// Remove removes a key, whoever has added it, and ends its connections on every host.
func (k *SSHKeys) Remove(ctx context.Context, fingerprint string) error {
	defer k.announce(ctx)
	found, err := k.removeWhere(ctx, func(entry sshKeyEntry) bool { return entry.Fingerprint == fingerprint })
	if err == nil && !found {
		return api.Errorf(api.CodeNotFound, "no key has the fingerprint %.200q", fingerprint).
			WithHint("`ramet ssh-key ls` lists them.")
	}
	return err
}

// RemoveAddedBy deletes the entries of a revoked API key, and ends this host's connections that
// depended on them.
func (k *SSHKeys) RemoveAddedBy(ctx context.Context, apiKeyID string) {
	// An entry that cannot be deleted does no harm, since it no longer counts.
	_, _ = k.removeWhere(ctx, func(entry sshKeyEntry) bool { return entry.AddedBy == apiKeyID })
}

// removeWhere deletes the selected entries, and reports whether there were any.
func (k *SSHKeys) removeWhere(ctx context.Context, selected func(sshKeyEntry) bool) (found bool, err error) {
	defer k.Logins.Recheck(ctx)
	entries, err := sshKeySetting.All(ctx, k.catalog)
	for _, entry := range entries {
		if selected(entry) {
			found = true
			err = errors.Join(err, fault.IgnoreMissing(sshKeySetting.Delete(ctx, k.catalog, entry.name())))
		}
	}
	return found, err
}
