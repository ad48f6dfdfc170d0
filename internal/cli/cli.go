// Package cli is the ramet command line. It reaches the daemon only through
// the Go SDK. Results go to standard output, and all else to standard error.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/internal/daemon"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// app is one run of the program.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	style          palette
	json           bool // --json
	parsed         bool // the command line was accepted, so a failure is not one of usage

	backend *daemon.Backend // for `ramet serve`; nil means the VMMs of this host
}

// Main runs a command line, given without the program's name, and returns the
// exit code.
func Main(args []string) int { return MainWithBackend(args, nil) }

// MainWithBackend is Main for a program whose daemon runs its machines on backend, as the
// end-to-end tests do with fake VMs. A nil backend means the VMMs of this host.
func MainWithBackend(args []string, backend *daemon.Backend) int {
	a := newApp(os.Stdin, os.Stdout, os.Stderr)
	a.backend = backend
	return a.run(context.Background(), args)
}

func newApp(stdin io.Reader, stdout, stderr io.Writer) *app {
	return &app{stdin: stdin, stdout: stdout, stderr: stderr, style: newPalette(stdout)}
}

func (a *app) run(ctx context.Context, args []string) int {
	root := a.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ramet.WithWarnings(ctx, func(warning string) { a.warn(warning) }))
	if err == nil {
		return 0
	}
	if !a.parsed {
		// Parsing may have stopped before it came to --json.
		a.json = a.json || slices.Contains(beforeDashes(args), "--json")
		err = usageError(cmd, err)
	}
	return a.fail(cmd, err)
}

func beforeDashes(args []string) []string {
	if i := slices.Index(args, "--"); i >= 0 {
		return args[:i]
	}
	return args
}

func (a *app) rootCommand() *cobra.Command {
	var showVersion bool
	root := &cobra.Command{
		Use:   "ramet",
		Short: "Run commands in microVMs, and commit the whole machine after each",
		Long: `Ramet runs commands in microVMs and commits the whole machine, memory and
disk, after each one. Any commit can be forked, restored and replayed.

A BRANCH is a branch's id or name. A REF is a commit id or a unique prefix, a
tag, a branch (as it is now), a sandbox, REF~N for the machine N steps ago, or
REF^ for the parent. Start with: ramet demo`,
		Args:                       refuseUnknownCommand,
		SilenceErrors:              true,
		SilenceUsage:               true,
		SuggestionsMinimumDistance: 2,
		CompletionOptions:          cobra.CompletionOptions{DisableDefaultCmd: true},
		PersistentPreRun:           func(*cobra.Command, []string) { a.parsed = true },
		RunE: func(cmd *cobra.Command, _ []string) error {
			if showVersion {
				return a.report(map[string]string{"version": version()}, "ramet "+version()+"\n")
			}
			return cmd.Help()
		},
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.Flags().SetInterspersed(false) // a misspelt command is reported before its flags
	root.Flags().BoolVar(&showVersion, "version", false, "print the version")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the result as JSON")
	root.PersistentFlags().Func(driverFlag, "run new machines on `DRIVER`: auto, firecracker or qemu", func(text string) error {
		name, err := parseChoice(daemon.DriverNames...)(text)
		if err != nil {
			return err
		}
		return os.Setenv(daemon.DriverVariable, name) // for a daemon that this starts
	})

	addGroup(root, "Machines",
		a.spawnCommand(),
		a.lsCommand(),
		a.showCommand(),
		a.lifecycleCommand("suspend", "Pause branches and keep their VMs resident", (*ramet.Client).Suspend),
		a.lifecycleCommand("resume", "Wake suspended or hibernated branches", (*ramet.Client).Resume),
		a.lifecycleCommand("hibernate", "Commit branches and free their VMs", (*ramet.Client).Hibernate, "sleep"),
		a.lifecycleCommand("release", "Destroy branches", (*ramet.Client).Release, "delete"),
		a.resizeCommand(),
		a.setCommand(),
		a.imageCommand(),
		a.usageCommand(),
	)
	addGroup(root, "Commands in a machine",
		a.execCommand(),
		a.raceCommand(),
		a.psCommand(),
		a.attachCommand(),
		a.killCommand(),
		a.shellCommand(),
		a.desktopCommand(),
	)
	addGroup(root, "Files, network and SSH",
		a.cpCommand(),
		a.filesCommand(),
		a.forwardCommand(),
		a.publishCommand(),
		a.unpublishCommand(),
		a.networkCommand(),
		a.secretCommand(),
		a.sshCommand(),
		a.sshConfigCommand(),
		a.sshKeyCommand(),
		a.sshProxyCommand(),
	)
	addGroup(root, "History",
		a.logCommand(),
		a.diffCommand(),
		a.catCommand(),
		a.blameCommand(),
		a.bisectCommand(),
		a.findCommand(),
		a.forkCommand(),
		a.restoreCommand(),
		a.replayCommand(),
		a.commitCommand(),
		a.tagCommand(),
	)
	addGroup(root, "Storage",
		a.gcCommand(),
		a.checkCommand(),
		a.exportCommand(),
		a.importCommand(),
		a.backupCommand(),
		a.rotateKeyCommand(),
	)
	addGroup(root, "Teams and agents",
		a.serveCommand(),
		a.fleetCommand(),
		a.orgCommand(),
		a.keyCommand(),
		a.eventsCommand(),
		a.webhookCommand(),
		a.mcpCommand(),
		a.e2bCommand(),
	)
	addGroup(root, "This host",
		a.demoCommand(),
		a.uiCommand(),
		a.statusCommand(),
		a.startCommand(),
		a.stopCommand(),
		a.doctorCommand(),
		a.benchCommand(),
	)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

func refuseUnknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	err := invalid("%q is not a command", args[0])
	if meant, ok := map[string]string{"logs": "replay", "rm": "release", "run": "exec", "version": "--version"}[args[0]]; ok {
		return err.WithHint("Did you mean `ramet %s`?", meant)
	}
	if near := root.SuggestionsFor(args[0]); len(near) > 0 {
		return err.WithHint("Did you mean `ramet %s`?", near[0])
	}
	return err
}

// withClient makes a command's RunE from a function that needs the daemon. The
// private daemon starts at the client's first call, and not before.
func withClient(run func(ctx context.Context, c *ramet.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		self, err := os.Executable()
		if err != nil {
			return fmt.Errorf("find this program: %w", err)
		}
		c, err := ramet.NewWithConfig(ramet.Config{Binary: self})
		if err != nil {
			return err
		}
		defer c.Close()
		if want := os.Getenv(daemon.DriverVariable); cmd.Flags().Changed(driverFlag) && want != daemon.AutoDriver && cmd.Name() != "stop" {
			if err := requireDriver(cmd.Context(), c, want); err != nil {
				return err
			}
		}
		return run(cmd.Context(), c, args)
	}
}

const driverFlag = "driver"

func requireDriver(ctx context.Context, c *ramet.Client, want string) error {
	status, err := c.Status(ctx)
	if err == nil && status.Driver != want {
		return invalid("the daemon is already running with %s", status.Driver).WithHint("Run `ramet stop`, which hibernates every branch, and try again.")
	}
	return err
}

// version is the module version that Go stamped into this program.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "unknown"
}
