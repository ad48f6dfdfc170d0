package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// emptyHint goes with the refusal of an empty argument.
const emptyHint = "If it comes from a variable, check that the variable is set."

// operands checks a command's arguments against their names, in which [X] is optional and X... is one
// or more. It trims the white space around the arguments, in place, and refuses an empty one.
func operands(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		lastRepeats := len(names) > 0 && strings.HasSuffix(names[len(names)-1], "...")
		if len(args) > len(names) && !lastRepeats {
			return invalid("unexpected argument %q", args[len(names)])
		}
		nameOf := func(i int) string { return strings.Trim(names[min(i, len(names)-1)], "[].") }
		if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
			return invalid("%s is missing", nameOf(len(args)))
		}
		for i := range args {
			args[i] = strings.TrimSpace(args[i])
			if args[i] == "" {
				return invalid("%s is empty", nameOf(i)).WithHint(emptyHint)
			}
		}
		return nil
	}
}

// exactOperands is operands without the trimming. It is for paths and shell lines, which may end in a
// space.
func exactOperands(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		return operands(names...)(cmd, slices.Clone(args))
	}
}

// operandNames returns the words that follow a command's name in its usage line.
func operandNames(cmd *cobra.Command) []string { return strings.Fields(cmd.Use)[1:] }

// operandsInUsage is operands with the names from the command's usage line.
func operandsInUsage(cmd *cobra.Command, args []string) error {
	return operands(operandNames(cmd)...)(cmd, args)
}

// exactOperandsInUsage is exactOperands with the names from the command's usage line.
func exactOperandsInUsage(cmd *cobra.Command, args []string) error {
	return exactOperands(operandNames(cmd)...)(cmd, args)
}

// checkBranchOperand checks and trims the first argument, and ignores the others.
func checkBranchOperand(cmd *cobra.Command, args []string) error {
	return operands("BRANCH")(cmd, args[:min(len(args), 1)])
}
