package cli

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/api"
	pipe "github.com/ramet-vm/ramet/internal/relay"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// sshSuffix and a branch make a host's name.
const sshSuffix = ".ramet"

// placeFile makes a file that appears whole. Unless replace is set, one that is there stays.
func placeFile(path string, data []byte, replace bool) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".new-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(f.Name()) }()
	_, err = f.Write(data)
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	if replace {
		return os.Rename(f.Name(), path)
	}
	if err := os.Link(f.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// ownKey returns the public half of the key at path, which it makes on first use.
func ownKey(path string) (string, error) {
	_, fresh, _ := ed25519.GenerateKey(nil) // it never fails
	block, err := ssh.MarshalPrivateKey(fresh, "")
	if err == nil {
		err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), placeFile(path, pem.EncodeToMemory(block), false))
	}
	data, readErr := os.ReadFile(path)
	key, parseErr := ssh.ParsePrivateKey(data)
	if err = cmp.Or(err, readErr, parseErr); err != nil {
		return "", api.Errorf(api.CodeHostUnsupported, "cannot use the key %s: %v", path, err).WithHint("Remove it, or set RAMET_HOME to a folder that you can write.")
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key.PublicKey()))) + " ramet ssh", nil
}

// prepareSSH gives the org this user's key, and returns a configuration for ssh and its file.
func prepareSSH(ctx context.Context, c *ramet.Client) (config, path string, err error) {
	home, err := ramet.Home("")
	self, selfErr := os.Executable()
	if err = errors.Join(err, selfErr); err != nil {
		return "", "", err
	}
	key, knownHosts := filepath.Join(home, "ssh", "key"), filepath.Join(home, "ssh", "known_hosts")
	public, err := ownKey(key)
	if err != nil {
		return "", "", err
	}
	keys, err := c.ListSSHKeys(ctx)
	if err == nil && !slices.ContainsFunc(keys.Items, func(k api.SSHKey) bool { return k.Key == public }) {
		_, err = c.AddSSHKey(ctx, api.SSHKeyRequest{Key: public})
	}
	if err != nil {
		return "", "", err
	}
	forSSH := strings.NewReplacer("%", "%%", `"`, `\"`, `\`, `\\`).Replace
	forShell := strings.NewReplacer("%", "%%", "'", `'\''`).Replace
	config = fmt.Sprintf(`Host *%s
  User %s
  ProxyCommand env RAMET_HOME='%s' '%s' ssh-proxy '%%n'
  IdentityFile "%s"
  IdentitiesOnly yes
  HostKeyAlias ramet
  UserKnownHostsFile "%s"
  StrictHostKeyChecking yes
`, sshSuffix, api.SSHImageUser, forShell(home), forShell(self), forSSH(key), forSSH(knownHosts))
	path = filepath.Join(home, "ssh", "config")
	return config, path, errors.Join(placeFile(knownHosts, []byte("ramet "+keys.HostKey+"\n"), true), placeFile(path, []byte(config), true))
}

func (a *app) sshCommand() *cobra.Command {
	var user string
	var terminal bool
	var forwards, command []string
	cmd := &cobra.Command{
		Use: "ssh [USER@]BRANCH [-- COMMAND...]", Short: "Open a machine with ssh, which needs no set-up", Annotations: map[string]string{relaysExitCode: ""},
		Example: "  ramet ssh dev\n  ramet ssh dev -L 8080:localhost:3000 -- make serve",
		// As for ssh itself, flags may follow the branch, up to the command's first word.
		Args: func(cmd *cobra.Command, args []string) error {
			if err := operands("BRANCH")(cmd, args[:min(len(args), 1)]); err != nil {
				return err
			}
			err := cmd.Flags().Parse(args[1:])
			command = cmd.Flags().Args()
			return err
		},
		RunE: withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
			program, err := exec.LookPath("ssh")
			if err != nil {
				return api.Errorf(api.CodeMissingTool, "ssh was not found").WithHint("Run `sudo apt-get install openssh-client`, or use `ramet shell`.")
			}
			branch, err := c.GetBranch(ctx, args[0])
			if login, name, ok := strings.Cut(args[0], "@"); ok && api.CodeOf(err) == api.CodeNotFound {
				user = login
				branch, err = c.GetBranch(ctx, name)
			}
			if err != nil {
				return err
			}
			_, config, err := prepareSSH(ctx, c)
			if err != nil {
				return err
			}
			argv := []string{"ssh", "-F", config, "-l", cmp.Or(user, api.SSHImageUser)}
			if terminal {
				argv = append(argv, "-t")
			}
			for _, forward := range forwards {
				argv = append(argv, "-L", forward)
			}
			return syscall.Exec(program, slices.Concat(argv, []string{"--", branch.ID + sshSuffix}, command), os.Environ())
		}),
	}
	helpAfterBranch(cmd)
	cmd.Flags().FuncP("user", "l", "log in as this `USER` (default the image's)", into(&user, parseName))
	cmd.Flags().BoolVarP(&terminal, "tty", "t", false, "run the command on a terminal")
	cmd.Flags().StringArrayVarP(&forwards, "forward", "L", nil, "forward `LOCAL:HOST:REMOTE`, as ssh does")
	return cmd
}

func (a *app) sshConfigCommand() *cobra.Command {
	cmd := subcommand("ssh-config", "Print what lets ssh, scp, sftp and rsync reach BRANCH"+sshSuffix, func(ctx context.Context, c *ramet.Client, _ []string) error {
		config, path, err := prepareSSH(ctx, c)
		if err != nil {
			return err
		}
		return a.report(map[string]string{"config": config, "path": path}, config)
	})
	cmd.Example = "  ramet ssh-config >> ~/.ssh/config\n  rsync -a src/ dev.ramet:src/"
	return cmd
}

func (a *app) sshProxyCommand() *cobra.Command {
	cmd := subcommand("ssh-proxy BRANCH", "Join standard input and output to a branch's SSH server", func(ctx context.Context, c *ramet.Client, args []string) error {
		conn, err := c.DialSSH(ctx, strings.TrimSuffix(args[0], sshSuffix))
		if err != nil {
			return err
		}
		defer conn.Close()
		go func() { _ = pipe.Copy(conn, a.stdin) }() // ssh reports a connection that ends early
		_, _ = io.Copy(a.stdout, conn)
		return nil
	})
	cmd.Hidden = true
	return cmd
}

func (a *app) sshKeyCommand() *cobra.Command {
	list := func(c *ramet.Client, ctx context.Context) ([]api.SSHKey, error) {
		keys, err := c.ListSSHKeys(ctx)
		return keys.Items, err
	}
	return group("ssh-key", "Choose the public keys that may open the org's machines",
		subcommand("add FILE", "Add the key in a .pub file", func(ctx context.Context, c *ramet.Client, args []string) error {
			text, err := os.ReadFile(args[0])
			if err != nil || strings.Contains(string(text), "PRIVATE KEY") {
				return invalid("%s is no public key: %v", args[0], cmp.Or(err, errors.New("it is a private one"))).WithHint("Give a .pub file.")
			}
			key, err := c.AddSSHKey(ctx, api.SSHKeyRequest{Key: string(text)})
			if err != nil {
				return err
			}
			return a.report(key, key.Fingerprint+"\n")
		}),
		listCommand(a, "List the keys", list, []string{"FINGERPRINT", "TYPE", "COMMENT"}, func(k api.SSHKey) []string {
			parts := strings.SplitN(k.Key+"  ", " ", 3)
			return []string{k.Fingerprint, parts[0], strings.TrimSpace(parts[2])}
		}),
		a.removeCommand("FINGERPRINT", "Remove keys", (*ramet.Client).RemoveSSHKey),
	)
}
