package cli

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/textfile"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// sshHostSuffix turns a branch's id or name into a host name for ssh, as in dev.ramet.
const sshHostSuffix = ".ramet"

// sshConfigFormat takes the host suffix, the user, the home, this program, the key and the file of
// known hosts. The lines from HostKeyAlgorithms on are there so that a user's later `Host *` cannot break
// the connection, share one connection between branches, or lend the user's agent to every machine.
const sshConfigFormat = `Host *%s
  User %s
  ProxyCommand env RAMET_HOME='%s' '%s' ssh-proxy '%%n'
  IdentityFile "%s"
  IdentitiesOnly yes
  HostKeyAlias ramet
  UserKnownHostsFile "%s"
  StrictHostKeyChecking yes
  HostKeyAlgorithms ssh-ed25519
  PubkeyAcceptedKeyTypes ssh-ed25519
  PreferredAuthentications publickey
  ProxyUseFdpass no
  PubkeyAuthentication yes
  CanonicalizeHostname no
  ControlMaster no
  ControlPath none
  ForwardAgent no
`

// prepareSSH makes sure that this user has a key and that the org accepts it. It writes a
// configuration for ssh, and returns its text and its path.
func prepareSSH(ctx context.Context, client *ramet.Client) (config, configPath string, err error) {
	home, err := ramet.Home("")
	if err != nil {
		return "", "", err
	}
	self, err := os.Executable()
	if err != nil {
		return "", "", err
	}
	keyPath := filepath.Join(home, "ssh", "key")
	knownHostsPath := filepath.Join(home, "ssh", "known_hosts")
	configPath = filepath.Join(home, "ssh", "config")

	publicKey, err := ensureSSHKey(keyPath)
	if err != nil {
		return "", "", api.Errorf(api.CodeHostUnsupported, "cannot use the key %s: %v", keyPath, err).
			WithHint("Remove it, or set RAMET_HOME to a folder that you can write.")
	}
	hostKey, err := authorizeSSHKey(ctx, client, publicKey)
	if err != nil {
		return "", "", err
	}
	if err := replaceFile(knownHostsPath, []byte("ramet "+hostKey+"\n")); err != nil {
		return "", "", err
	}
	// ssh expands % in all of these values, and then a shell reads the ProxyCommand.
	inDoubleQuotes := strings.NewReplacer("%", "%%", `"`, `\"`, `\`, `\\`).Replace
	inShellQuotes := strings.NewReplacer("%", "%%", "'", `'\''`).Replace
	config = fmt.Sprintf(sshConfigFormat, sshHostSuffix, api.SSHImageUser,
		inShellQuotes(home), inShellQuotes(self), inDoubleQuotes(keyPath), inDoubleQuotes(knownHostsPath))
	return config, configPath, replaceFile(configPath, []byte(config))
}

// ensureSSHKey returns the public half of the private key at path, and creates that key on first use.
func ensureSSHKey(path string) (string, error) {
	_, newKey, err := ed25519.GenerateKey(nil)
	if err != nil {
		return "", err
	}
	block, err := ssh.MarshalPrivateKey(newKey, "")
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	// A link never replaces a file, so an existing key wins, even one that another process has just made.
	if err := writeWhole(path, pem.EncodeToMemory(block), os.Link); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	data, err := textfile.Read(path)
	if err != nil {
		return "", err
	}
	key, err := ssh.ParsePrivateKey(data)
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key.PublicKey()))) + " ramet ssh", nil
}

// authorizeSSHKey adds a public key to the org's, and returns the daemon's host key. It adds even a key
// that is there, since that key may have come from another API key, and would then end with it.
func authorizeSSHKey(ctx context.Context, client *ramet.Client, publicKey string) (hostKey string, err error) {
	if _, err := client.AddSSHKey(ctx, api.SSHKeyRequest{Key: publicKey}); err != nil {
		return "", err
	}
	keys, err := client.ListSSHKeys(ctx)
	return keys.HostKey, err
}

func replaceFile(path string, data []byte) error { return writeWhole(path, data, os.Rename) }

// writeWhole writes a temporary file, and then calls publish to give it the name path. A concurrent
// reader therefore never sees a part of the file.
func writeWhole(path string, data []byte, publish func(temporary, path string) error) error {
	temporary, err := os.CreateTemp(filepath.Dir(path), ".new-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temporary.Name()) }()
	_, writeErr := temporary.Write(data)
	if err := errors.Join(writeErr, temporary.Close()); err != nil {
		return err
	}
	return publish(temporary.Name(), path)
}
