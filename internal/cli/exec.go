package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const execHelp = `One argument is a line for /bin/bash, or for /bin/sh in an image without bash.
Several arguments are a program and its arguments, and no shell is used.
Everything after --, or after the command's first word, belongs to the command.

Each command is a fresh process, so cd and export do not last. Commands may
overlap, and the end of each makes one commit, whatever its exit code. Children
that a command leaves keep running, and print to the branch's log.

- Without -i, the command's input is empty. With -t, all of its output is
  standard output.
- --cwd is absolute, or relative to the default folder. That is the image's
  WORKDIR. In the default image it is the user's home, or / if the home does not
  exist.
- --timeout counts the machine's running time, and kills the command with every
  process that it started. The host enforces it, so a command that is stuck in
  the kernel is still committed with exit code 124.
- --key makes a retry safe. A repeat with the same key on the same branch runs
  nothing, and gives the first result or the first error.
- --detach prints the exec's id. With -i, the command's input stays open for
  "ramet attach -i".
- --trace uses ptrace, so the command is slower and cannot use a debugger. To
  trace a setuid program such as sudo, give it as a shell line.
  "ramet replay --trace" prints the trace.

--dry-run runs the command on a throwaway fork, without input or a terminal, and
prints its output and then its diff. The branch stays as it was, and stays
asleep if it slept. The fork has no network unless you give --allow-network. The
run's commit works with replay, diff, cat and fork.

--rollback-on-failure gives the branch back the memory, disk and processes that
it had before, unless the command exits with 0. Nothing undoes what the command
sent over the network. A rollback adds two commits, the failed command's and one
of kind rollback, and "ramet diff" on the first shows what the failure did. A
command that is interrupted has no exit code, and is not rolled back. A rollback
never undoes another caller's work: if the branch was used meanwhile, the call
fails with head_moved, everything is kept, and the error names the commit to
restore.

The first SIGINT or SIGTERM is passed on to the command. At the second, ramet
exits and leaves the command running. Two SIGTERMs within a second, as timeout
sends them, count as one. With -i and -t, Ctrl-C is a key like any other. If the
reader of the output goes away, as in a pipe into head, the command gets
SIGPIPE.

If the branch is suspended meanwhile, ramet says so and waits. It also waits
through a restart of the daemon. If the branch is hibernated, ramet fails with
branch_hibernated, and the command carries on at the next wake, where
"ramet attach" reaches it. While the command's input is open ramet waits
instead, since the next input wakes the branch.

Connections that the egress rules refused are named on standard error. The exit
code is the command's own, 124 if it timed out, and 125 if Ramet failed; see
"ramet help exit-codes". With --json it prints the result, or with --detach the
exec, or with --dry-run the dry run.`

// execOptions is what the command line of exec asks for.
type execOptions struct {
	req api.ExecRequest
	// key is the idempotency key, or empty.
	key string

	tty, detach, dryRun, allowNetwork bool
}

func (a *app) execCommand() *cobra.Command {
	var opts execOptions
	cmd := &cobra.Command{
		Use:   "exec BRANCH [flags] -- COMMAND...",
		Short: "Run a command, and commit the machine when it ends",
		Long:  execHelp,
		Example: `  ramet exec dev -- 'make && make test'
  ramet exec dev -i -- tar -x < src.tar
  ramet exec dev -it -- bash
  ramet exec dev --dry-run -- 'rm -r /srv/cache'
  ramet exec dev --rollback-on-failure -- 'pip install -U flask && make test'`,
		Annotations: map[string]string{relaysExitCode: ""},
		Args:        func(cmd *cobra.Command, args []string) error { return parseExecArgs(cmd, args, &opts.req) },
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			return a.runExec(ctx, client, args[0], opts)
		}),
	}
	parseOwnFlags(cmd)
	stdinFlag(cmd, &opts.req.Stdin)
	flags := cmd.Flags()
	flags.BoolVarP(&opts.tty, "tty", "t", false, "run the command on a terminal")
	flags.BoolVar(&opts.detach, "detach", false, "print the exec's id and leave the command running")
	flags.BoolVar(&opts.dryRun, "dry-run", false, "run the command on a throwaway fork, and print its output and its diff")
	flags.BoolVar(&opts.allowNetwork, "allow-network", false,
		"give a dry run the branch's network, so that what it sends is real")
	flags.BoolVar(&opts.req.RollbackOnFailure, "rollback-on-failure", false,
		"undo the command, processes included, unless it exits with 0")
	commandFlags(cmd, &opts.req)
	recordFlags(cmd, &opts.req, &opts.key)
	return cmd
}

func (a *app) runExec(ctx context.Context, client *ramet.Client, branch string, opts execOptions) error {
	if opts.tty {
		size, _ := a.terminalSize()
		opts.req.Terminal = &size
	}
	switch {
	case opts.dryRun && opts.detach:
		return invalid("--dry-run does not go with --detach").WithHint("Fork the branch, and run the command there.")
	case opts.dryRun:
		return a.dryRun(ramet.WithKey(ctx, opts.key), client, branch, opts.req, opts.allowNetwork)
	case opts.allowNetwork:
		return invalid("--allow-network goes only with --dry-run").
			WithHint("Any other command has its branch's network, which `ramet network` changes.")
	}
	start := func(ctx context.Context) (api.Exec, error) {
		started, err := client.Exec(ramet.WithKey(ctx, opts.key), branch, opts.req)
		return started.Exec, err
	}
	if opts.detach {
		started, err := start(ctx)
		if err != nil {
			return err
		}
		return a.report(started, started.ID+"\n")
	}
	r := execRelay{app: a, client: client}
	if opts.req.Stdin {
		r.openInput = ramet.Execution.Input
	}
	return r.run(ctx, start)
}

// commandFlags adds the flags that say how a command runs in the guest.
func commandFlags(cmd *cobra.Command, req *api.ExecRequest) {
	flags := cmd.Flags()
	flags.Func("cwd", "run in this `FOLDER`", into(&req.Cwd, parseText))
	flags.Func("user", "run as this `USER`: a name or a number, with an optional :group", into(&req.User, parseName))
	flags.Func("timeout", "kill the command after this `DURATION`, such as 30s", into(&req.TimeoutMS, parseMillis))
	envFlag(cmd, &req.Env)
}

// recordFlags adds the flags that only make sense for a command whose commit is kept.
func recordFlags(cmd *cobra.Command, req *api.ExecRequest, key *string) {
	cmd.Flags().Func("key", "run at most once for this `KEY`; a repeat gives the first result", into(key, parseText))
	cmd.Flags().BoolVar(&req.Trace, "trace", false, "record the command's programs and system calls, for replay --trace")
	metaFlag(cmd, &req.Metadata)
}

// parseExecArgs reads the arguments that cobra leaves when it stops at the first operand. After that
// operand come more flags, up to -- or the first other word, and then the command, which goes in req.
func parseExecArgs(cmd *cobra.Command, args []string, req *api.ExecRequest) error {
	operand := operandNames(cmd)[0]
	if len(args) == 0 || cmd.ArgsLenAtDash() == 0 {
		return invalid("%s is missing", operand)
	}
	flags := cmd.Flags()
	if err := flags.Parse(args[1:]); err != nil {
		return err
	}
	if flags.Changed("help") {
		return nil
	}
	switch words := flags.Args(); {
	case len(words) == 0 || strings.TrimSpace(words[0]) == "":
		return invalid("COMMAND is missing").
			WithHint("Write it after --, as in `ramet %s %s -- ls -l`.", cmd.Name(), operand)
	case len(words) == 1:
		req.Command = words[0]
	default:
		req.Argv = words
	}
	return operands(operand)(cmd, args[:1])
}
