package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/relay"
	"github.com/ramet-vm/ramet/internal/sshkey"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// sshOptions is what the command line of `ramet ssh` asks for.
type sshOptions struct {
	user                              string
	tty, agent                        bool
	forwards, remoteForwards, command []string
}

const sshHelp = `It runs the ssh on your PATH, and exits as that does. The first use makes a key
in RAMET_HOME/ssh and adds it to the org's keys. The connection goes through the
daemon's API, so no port is opened. The daemon serves SSH itself, so the guest
runs no server, and a session lives through commits and sleeps.

- A command or a shell is an exec, with the image's variables, folder and user.
  It runs in the account's login shell. Its commit is durable when ssh exits,
  and its output is stored in the branch's log.
- -L connects from inside the guest, under its egress rules.
- -R and -A lend a port and your agent to this branch while you are connected,
  whatever its egress rules. No fork gets them.
- X11 is not served, and your locale's variables are not passed on.`

func (a *app) sshCommand() *cobra.Command {
	var opts sshOptions
	cmd := &cobra.Command{
		Use:   "ssh [USER@]BRANCH [-- COMMAND...]",
		Short: "Open a machine with ssh, which needs no set-up",
		Long:  sshHelp,
		Example: `  ramet ssh dev
  ramet ssh dev -L 8080:localhost:3000 -- make serve
  ramet ssh dev -A -R 5432:localhost:5432`,
		Annotations: map[string]string{relaysExitCode: ""},
		// As with ssh itself, flags may follow the branch, up to the command's first word.
		Args: func(cmd *cobra.Command, args []string) error {
			if err := checkBranchOperand(cmd, args); err != nil {
				return err
			}
			if err := cmd.Flags().Parse(args[1:]); err != nil {
				return err
			}
			opts.command = cmd.Flags().Args()
			return nil
		},
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			return execSSH(ctx, client, args[0], opts)
		}),
	}
	parseOwnFlags(cmd)
	cmd.Flags().FuncP("user", "l", "log in as this `USER` (default the image's)", into(&opts.user, parseName))
	cmd.Flags().BoolVarP(&opts.tty, "tty", "t", false, "run the command on a terminal")
	cmd.Flags().StringArrayVarP(&opts.forwards, "forward", "L", nil, "forward `LOCAL:HOST:REMOTE`, as ssh does")
	cmd.Flags().StringArrayVarP(&opts.remoteForwards, "remote-forward", "R", nil, "forward `REMOTE:HOST:LOCAL`, as ssh does")
	cmd.Flags().BoolVarP(&opts.agent, "forward-agent", "A", false, "let the machine use your SSH agent")
	return cmd
}

// execSSH replaces this process with ssh, so it returns only if it fails. target is [USER@]BRANCH.
func execSSH(ctx context.Context, client *ramet.Client, target string, opts sshOptions) error {
	program, err := exec.LookPath("ssh")
	if err != nil {
		return api.Errorf(api.CodeMissingTool, "ssh was not found").
			WithHint("Run `sudo apt-get install openssh-client`, or use `ramet shell`.")
	}
	// A branch's name may hold an @, so the whole target is tried first.
	branch, err := client.GetBranch(ctx, target)
	if user, ref, ok := strings.Cut(target, "@"); ok && api.CodeOf(err) == api.CodeNotFound {
		opts.user = user
		branch, err = client.GetBranch(ctx, ref)
	}
	if err != nil {
		return err
	}
	_, configPath, err := prepareSSH(ctx, client)
	if err != nil {
		return err
	}
	argv := []string{"ssh", "-F", configPath, "-l", cmp.Or(opts.user, api.SSHImageUser)}
	if opts.tty {
		argv = append(argv, "-t")
	}
	for _, forward := range opts.forwards {
		argv = append(argv, "-L", forward)
	}
	for _, forward := range opts.remoteForwards {
		argv = append(argv, "-R", forward)
	}
	if opts.agent {
		argv = append(argv, "-A")
	}
	argv = append(argv, "--", branch.ID+sshHostSuffix)
	return syscall.Exec(program, append(argv, opts.command...), os.Environ())
}

const sshConfigHelp = `Like "ramet ssh", it makes a key in RAMET_HOME/ssh and adds it to the org's
keys.

ssh takes the first value that it finds, so the settings must come before any
"Host *". --install puts them at the top of ~/.ssh/config, or replaces those
that it put there before, and keeps the rest of that file.

sftp and scp have the rights of the user that logs in. Each of their sessions
ends in a commit, and a sleep ends a session. rsync and "scp -O" need their
program in the guest, and the default image has both. They run as commands, so
what they download is stored in the branch's log. "ssh -D" connects from inside
the guest, as -L does.

With --json it prints an object with the keys config and path.`

func (a *app) sshConfigCommand() *cobra.Command {
	var install bool
	cmd := &cobra.Command{
		Use:   "ssh-config",
		Short: "Print the settings that let ssh, scp, sftp and rsync reach BRANCH" + sshHostSuffix,
		Long:  sshConfigHelp,
		Example: `  ramet ssh-config --install
  rsync -a src/ dev.ramet:src/`,
		Args: operands(),
		RunE: withClient(func(ctx context.Context, client *ramet.Client, _ []string) error {
			config, path, err := prepareSSH(ctx, client)
			if err != nil {
				return err
			}
			text := config
			if install {
				if path, err = installSSHSettings(config); err != nil {
					return err
				}
				text = path + "\n"
			}
			return a.report(map[string]string{"config": config, "path": path}, text)
		}),
	}
	cmd.Flags().BoolVar(&install, "install", false, "put the settings into ~/.ssh/config, and print that path instead")
	return cmd
}

// sshProxyCommand is the ProxyCommand in the configuration that prepareSSH writes.
func (a *app) sshProxyCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "ssh-proxy BRANCH",
		Short:  "Join standard input and output to a branch's SSH server",
		Hidden: true,
		Args:   operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			conn, err := client.DialSSH(ctx, strings.TrimSuffix(args[0], sshHostSuffix))
			if err != nil {
				return err
			}
			defer conn.Close()
			// Errors are ignored, since ssh itself reports a connection that ends early.
			go func() { _ = relay.Copy(conn, a.stdin) }()
			_, _ = io.Copy(a.stdout, conn)
			return nil
		}),
	}
}

const sshKeyHelp = `These keys are for clients that lack ramet, and connect to "ramet serve --ssh".
They log in as BRANCH or USER@BRANCH, with ORG= in front for an org other than
the default one. Any of the org's keys opens every branch, as any user. A key
that was added with an API key is removed when that API key is revoked.`

const sshKeyRemoveHelp = `A key's open connections end, with their sessions and forwards. As on any
server, a command without a terminal runs on. "ramet ps" lists those.`

func (a *app) sshKeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ssh-key",
		Short: "Choose the public keys that may open the org's machines",
		Long:  sshKeyHelp,
		Example: `  ramet ssh-key add id_ed25519.pub
  ssh -p 2222 dev@server`,
	}
	return parentCommand(cmd,
		a.sshKeyAddCommand(),
		listCommand(a, listing[api.SSHKey]{
			short: "List the keys",
			long:  "With --json it prints a list of SSH keys.",
			fetch: func(client *ramet.Client, ctx context.Context) ([]api.SSHKey, error) {
				keys, err := client.ListSSHKeys(ctx)
				return keys.Items, err
			},
			header: []string{"FINGERPRINT", "TYPE", "COMMENT"},
			row:    sshKeyRow,
		}),
		a.removeCommand("FINGERPRINT", "Remove keys", sshKeyRemoveHelp, (*ramet.Client).RemoveSSHKey),
	)
}

func sshKeyRow(key api.SSHKey) []string {
	// A public key is written as TYPE BASE64 [COMMENT].
	keyType, rest, _ := strings.Cut(key.Key, " ")
	_, comment, _ := strings.Cut(rest, " ")
	return []string{key.Fingerprint, keyType, strings.TrimSpace(comment)}
}

func (a *app) sshKeyAddCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "add FILE",
		Short: "Add the key in a .pub file",
		Long:  "The file holds one public key, as OpenSSH or PuTTY saves it. It prints the key's\nfingerprint, or with --json the SSH key.",
		Args:  operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			saved, err := os.ReadFile(args[0])
			if err != nil {
				return invalid("%s is no public key: %v", args[0], err).WithHint("Give a .pub file.")
			}
			// Only the parsed key is sent, so that a private key never reaches the daemon.
			public, comment, err := sshkey.Parse(saved)
			if err != nil {
				return err
			}
			key, err := client.AddSSHKey(ctx, api.SSHKeyRequest{Key: sshkey.Line(public, comment)})
			if err != nil {
				return err
			}
			return a.report(key, key.Fingerprint+"\n")
		}),
	}
}
