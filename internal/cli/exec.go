package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func (a *app) execCommand() *cobra.Command {
	var (
		req              api.ExecRequest
		key              string
		tty, detach, dry bool
		allowNetwork     bool
	)
	cmd := &cobra.Command{
		Use:   "exec BRANCH [flags] -- COMMAND...",
		Short: "Run a command, and commit the machine when it ends",
		Long: `Run a command, and commit the machine when it ends.

One argument is a shell line. Several are a program and its arguments. The exit
code is the command's own, 124 if it timed out, and 125 if Ramet failed.`,
		Example:     "  ramet exec $B -- 'make && make test'\n  ramet exec $B -i -- tar -x < src.tar\n  ramet exec $B -it -- bash",
		Annotations: map[string]string{relaysExitCode: ""},
		Args:        func(cmd *cobra.Command, args []string) error { return parseExecArgs(cmd, args, &req) },
	}
	cmd.RunE = withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
		if tty {
			size, _ := a.terminalSize()
			req.Terminal = &size
		}
		if dry && detach {
			return invalid("--dry-run does not go with --detach").WithHint("Fork the branch, and run the command there.")
		} else if dry {
			return a.dryRun(ramet.WithKey(ctx, key), c, args[0], req, allowNetwork)
		}
		if allowNetwork {
			return invalid("--allow-network goes only with --dry-run").WithHint("Any other command has its branch's network, which `ramet network` changes.")
		}
		open := func(ctx context.Context) (api.Exec, error) {
			started, err := c.Exec(ramet.WithKey(ctx, key), args[0], req)
			return started.Exec, err
		}
		if !detach {
			r := relay{app: a, client: c}
			if req.Stdin {
				r.input = ramet.Execution.Input
			}
			return r.run(ctx, open)
		}
		exec, err := open(ctx)
		if err != nil {
			return err
		}
		return a.report(exec, exec.ID+"\n")
	})
	helpAfterBranch(cmd)
	flags := cmd.Flags()
	stdinFlag(cmd, &req.Stdin)
	flags.BoolVarP(&tty, "tty", "t", false, "run the command on a terminal")
	flags.BoolVar(&detach, "detach", false, "print the exec's id and leave the command running")
	flags.BoolVar(&dry, "dry-run", false, "run it on a throwaway fork that has no network, and print its output and its diff")
	flags.BoolVar(&allowNetwork, "allow-network", false, "give a dry run the branch's network, so that what it sends is real")
	flags.BoolVar(&req.RollbackOnFailure, "rollback-on-failure", false, "undo it, processes included, unless it exits with 0")
	commandFlags(cmd, &req)
	recordFlags(cmd, &req, &key)
	return cmd
}

// commandFlags adds those that say how a command runs.
func commandFlags(cmd *cobra.Command, req *api.ExecRequest) {
	flags := cmd.Flags()
	flags.Func("cwd", "run in this `FOLDER`", into(&req.Cwd, parseText))
	flags.Func("user", "run as this `USER`: a name or a number, with an optional :group", into(&req.User, parseName))
	flags.Func("timeout", "kill the command after this `DURATION`, such as 30s", into(&req.TimeoutMS, parseMillis))
	envFlag(cmd, &req.Env)
}

// recordFlags adds those for a command whose commit is kept.
func recordFlags(cmd *cobra.Command, req *api.ExecRequest, key *string) {
	cmd.Flags().Func("key", "run at most once for this `KEY`; a repeat gives the first result", into(key, parseText))
	cmd.Flags().BoolVar(&req.Trace, "trace", false, "record its programs and system calls, for replay --trace")
	metaFlag(cmd, &req.Metadata)
}

// helpAfterBranch is for a command that reads the flags after its branch itself.
func helpAfterBranch(cmd *cobra.Command) {
	cmd.Flags().SetInterspersed(false)
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("help") { // where cobra does not look
			return cmd.Help()
		}
		return run(cmd, args)
	}
}

func stdinFlag(cmd *cobra.Command, target *bool) {
	cmd.Flags().BoolVarP(target, "interactive", "i", false, "forward standard input")
}

// parseExecArgs reads what cobra leaves when it stops at the branch: more
// flags, up to -- or the first other word, and then the command.
func parseExecArgs(cmd *cobra.Command, args []string, req *api.ExecRequest) error {
	operand := strings.Fields(cmd.Use)[1]
	if len(args) == 0 || cmd.ArgsLenAtDash() == 0 {
		return invalid("%s is missing", operand)
	}
	flags := cmd.Flags()
	if err := flags.Parse(args[1:]); err != nil || flags.Changed("help") {
		return err
	}
	switch words := flags.Args(); {
	case len(words) == 0 || strings.TrimSpace(words[0]) == "":
		return invalid("COMMAND is missing").WithHint("Write it after --, as in `ramet %s %s -- ls -l`.", cmd.Name(), operand)
	case len(words) == 1:
		req.Command = words[0]
	default:
		req.Argv = words
	}
	return operands(operand)(cmd, args[:1])
}
