package cli

import (
	"strings"

	"github.com/spf13/cobra"
)

// helpWidth is the number of columns that help texts are wrapped to.
const helpWidth = 80

// printHelp replaces cobra's help, which leaves out Short if there is a Long. Here Short is always the
// first sentence, so a Long must not repeat it.
//
// A Long is plain text of at most helpWidth columns. Blank lines separate its paragraphs, "- " starts
// an item of a list, and a paragraph that is indented by four spaces is shown as it is. The reference
// page is rendered by the same rules.
func printHelp(cmd *cobra.Command, _ []string) {
	text := description(cmd) + "\n"
	if !cmd.IsAdditionalHelpTopicCommand() {
		text += "\n" + cmd.UsageString()
	}
	cmd.Print(text)
}

// helpCommand replaces cobra's own, which answers a misspelt name with the help of its parent.
func helpCommand() *cobra.Command {
	var subject *cobra.Command
	return &cobra.Command{
		Use:   "help [COMMAND | TOPIC]",
		Short: "Describe a command or a help topic",
		Args: func(cmd *cobra.Command, args []string) (err error) {
			var unknown []string
			if subject, unknown, err = cmd.Root().Find(args); err != nil {
				return err
			}
			if len(unknown) == 0 || !subject.HasSubCommands() {
				return nil
			}
			if subject.HasParent() {
				return usageError(subject, operands()(subject, unknown))
			}
			return usageError(subject, refuseUnknownCommand(subject, unknown))
		},
		RunE: func(*cobra.Command, []string) error {
			subject.InitDefaultHelpFlag()
			return subject.Help()
		},
	}
}

// description returns a command's Short as a sentence, and then its Long.
func description(cmd *cobra.Command) string {
	return strings.TrimSpace(wrap(cmd.Short+".", "") + "\n\n" + cmd.Long)
}

// wrap breaks a paragraph at spaces to fit helpWidth. Each line after the first starts with indent.
func wrap(paragraph, indent string) string {
	var lines []string
	line := ""
	for word := range strings.FieldsSeq(paragraph) {
		switch {
		case line == "":
			line = word
		case len(line)+len(" ")+len(word) > helpWidth:
			lines = append(lines, line)
			line = indent + word
		default:
			line += " " + word
		}
	}
	return strings.Join(append(lines, line), "\n")
}

// listItem formats a paragraph as one item of a list in a help text.
func listItem(paragraph string) string { return wrap("- "+paragraph, "  ") + "\n" }

// helpTopics returns the pages that `ramet help TOPIC` shows. To cobra, a command that cannot run is
// a help topic.
func helpTopics() []*cobra.Command {
	return []*cobra.Command{
		{Use: "refs", Short: "How to name a branch, a commit or a running command", Long: refsHelp},
		{Use: "values", Short: "How to write sizes, durations and other values", Long: valuesHelp},
		{Use: "exit-codes", Short: "What the exit codes and the errors mean", Long: exitCodesHelp},
		{Use: "json", Short: "What the commands print with --json", Long: jsonHelp + "\n\n" + describeJSONShapes()},
		{Use: "environment", Short: "The variables that ramet and its daemon read", Long: describeEnvironment()},
	}
}

const refsHelp = `A BRANCH is a branch's id, a unique prefix of that id, or the branch's name.

An EXEC is an id that "ramet ps" lists, or a unique prefix of one. It may be
left out when exactly one command is running.

A REF names a commit in one of these ways:

    COMMIT    a commit's id, or a unique prefix of it
    TAG       the commit that the tag names
    BRANCH    the branch's machine as it is now
    SANDBOX   the newest living branch of the sandbox with that id
    REF~N     the machine just before the Nth-last step; REF~ is REF~1
    REF~0     the last commit, of any kind
    REF^      the parent commit, of any kind

A new branch takes its network, variables and other settings from the BRANCH
that its REF starts from, from the branch that the TAG was made from, or from
the branch that made the COMMIT. To give it another branch's settings, write
BRANCH@{COMMIT} or BRANCH@{TAG}. If that commit is not in the branch's history,
the stricter of the two branches' egress rules apply.

Suffixes combine from left to right, as in dev~2^ and dev^^.
"ramet restore dev~1" undoes the last step that has ended, however often the
machine has slept since.

These commits are steps:

- A command, a race's winner, a change of files, a desktop action, a resize and
  a "ramet commit".
- Leaving a terminal in which something was typed. That commit is of kind
  manual.
- A boot, after a reboot or a poweroff or in a cold fork.
- A rollback, which together with all that it undid is one step that changed
  nothing. ~ never leads to a machine that was undone, but ^ does.

A sleep and a checkpoint are not steps. If one came while a command ran, ~ goes
back past it too, since it holds a part of that command's work. Steps are in the
order in which they ended. If two commands overlapped, the machine before the
later step already has that command's work up to the end of the earlier one.

A shell, a running command or a background program may have worked since a
branch's last commit. So when fork, restore, spawn --image, tag, export, cat,
diff, blame, bisect or release is given a branch, it first adds a commit of kind
checkpoint, unless nothing can have run. show, log and replay never add one.
Ramet also adds a checkpoint before a step starts, if the machine has had input
or a recovery point since its last commit, so that ~1 keeps that work.`

const valuesHelp = `A SIZE is written like 512M, 4G, 4gb, 4Gi or 1.5GiB. Every unit is binary, and a
number without a unit is in bytes.

A DURATION is written like 500ms, 30s, 5min, 1h30m or 2d. A number without a
unit is in seconds.

K=V is a key and a value. Give the flag once for each pair.

White space around a ref, a name, a size or a duration is ignored, so a stray
carriage return does no harm. Commands, folders, idempotency keys, and the
values of variables and labels are taken exactly as they are.

Lists and tables escape control characters. A command's own output is never
changed.`

const exitCodesHelp = `Most commands exit with 0 on success, and with 1 if Ramet failed or refused the
command line. bench --check, bisect, check and doctor also exit with 1 for a bad
result, as their help says.

exec, attach and shell exit with the code of the command in the machine, except
in these cases:

    124      the command timed out
    125      Ramet failed, or refused the command line
    126      the program cannot be run
    127      the program was not found
    128+N    signal N ended the command, or made ramet leave it running

A command can also exit with one of these codes by itself. The result of --json
tells the cases apart. race and ssh also exit with 125 when Ramet fails.

An error gives its cause, a stable code in brackets, and the next step:

    ramet: "spwan" is not a command [invalid_request]
    Did you mean ` + "`ramet spawn`?"
