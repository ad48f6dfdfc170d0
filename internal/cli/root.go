package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/internal/daemon"
	"github.com/ramet-vm/ramet/internal/plaintext"
)

const driverFlag = "driver"

const rootHelp = `A commit holds the machine's memory and its disk. Any commit can be forked,
restored and replayed. Start with "ramet demo".

Results go to standard output, and progress and errors go to standard error.
Unless RAMET_URL names a daemon, the first command starts a private one. A
command that needs a branch's machine wakes the branch, and a command that only
reads its record or its history does not.

"ramet COMMAND --help" describes a command. The help topics, such as
"ramet help refs", describe what all commands share.`

func (a *app) rootCommand() *cobra.Command {
	var showVersion bool
	root := &cobra.Command{
		Use:                        "ramet",
		Short:                      "Run commands in microVMs, and commit the whole machine after each",
		Long:                       rootHelp,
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
	root.SetHelpFunc(printHelp)
	root.SetHelpCommand(helpCommand())
	// Parsing stops at the first word, so that a misspelt command is reported, and not its flags.
	root.Flags().SetInterspersed(false)
	root.Flags().BoolVar(&showVersion, "version", false, "print the version")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the result as JSON")
	root.PersistentFlags().Func(driverFlag, "run new machines on `DRIVER`: auto, firecracker or qemu", setDriver)
	root.PersistentFlags().BoolFunc("allow-plaintext", "go without TLS beyond the loopback, as something else protects the link",
		setAllowPlaintext)
	a.addCommands(root)
	root.AddCommand(helpTopics()...)
	return root
}

// addCommands adds every command, under its heading in the help.
func (a *app) addCommands(root *cobra.Command) {
	addGroup(root, "Machines",
		a.spawnCommand(),
		a.lsCommand(),
		a.showCommand(),
		a.suspendCommand(),
		a.resumeCommand(),
		a.hibernateCommand(),
		a.releaseCommand(),
		a.resizeCommand(),
		a.setCommand(),
		a.buildCommand(),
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
		a.syncCommand(),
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
		a.volumeCommand(),
		a.gcCommand(),
		a.checkCommand(),
		a.exportCommand(),
		a.importCommand(),
		a.backupCommand(),
		a.restoreBackupCommand(),
		a.saveKeyCommand(),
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
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// setDriver puts the value of --driver into the environment, where a daemon that this program starts
// finds it.
func setDriver(text string) error {
	name, err := parseChoice(daemon.DriverNames...)(text)
	if err != nil {
		return err
	}
	return os.Setenv(daemon.DriverVariable, name)
}

// setAllowPlaintext puts the value of --allow-plaintext into the environment. The SDK and the daemon
// read it there, and so do the programs that this one starts, such as ssh's ProxyCommand.
func setAllowPlaintext(text string) error {
	value, err := parseChoice("true", "false")(text)
	if err != nil {
		return err
	}
	return os.Setenv(plaintext.Variable, value)
}

// familiarCommands maps commands that users know from other programs to Ramet's own.
var familiarCommands = map[string]string{"logs": "replay", "rm": "release", "run": "exec", "version": "--version"}

// refuseUnknownCommand checks the root's arguments. Any argument that is left there names no command.
func refuseUnknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	err := invalid("%q is not a command", args[0])
	if meant, ok := familiarCommands[args[0]]; ok {
		return err.WithHint("Did you mean `ramet %s`?", meant)
	}
	if similar := root.SuggestionsFor(args[0]); len(similar) > 0 {
		return err.WithHint("Did you mean `ramet %s`?", similar[0])
	}
	return err
}
