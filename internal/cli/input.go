package cli

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/quantity"
)

// operands checks a command's arguments against their names, in which [X] is
// optional and X... is one or more. It trims the arguments in place.
func operands(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		repeats := len(names) > 0 && strings.HasSuffix(names[len(names)-1], "...")
		if len(args) > len(names) && !repeats {
			return invalid("unexpected argument %q", args[len(names)])
		}
		name := func(i int) string { return strings.Trim(names[min(i, len(names)-1)], "[].") }
		if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
			return invalid("%s is missing", name(len(args)))
		}
		for i := range args {
			if args[i] = strings.TrimSpace(args[i]); args[i] == "" {
				return invalid("%s is empty", name(i)).WithHint(emptyHint)
			}
		}
		return nil
	}
}

const emptyHint = "If it comes from a variable, check that the variable is set."

// into adapts a parser to a flag that FlagSet.Func defines.
func into[T any](target *T, parse func(string) (T, error)) func(string) error {
	return func(s string) (err error) {
		*target, err = parse(s)
		return err
	}
}

// parseText refuses the empty string, which the API takes for "not given".
func parseText(s string) (string, error) {
	if s == "" {
		return "", invalid("it is empty").WithHint(emptyHint)
	}
	return s, nil
}

func parseName(s string) (string, error) { return parseText(strings.TrimSpace(s)) }

func parseSize(s string) (int64, error) {
	n, ok := quantity.Size(s)
	if !ok {
		return 0, api.Errorf(api.CodeInvalidShape, "not a size above zero").WithHint("Write a size such as 512M, 4G or 1.5GiB.")
	}
	return n, nil
}

// parseCount returns a parser of whole numbers from 1 up, which fails with code.
func parseCount(code api.Code) func(string) (int, error) {
	return func(s string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSpace(s))
		if err != nil || n <= 0 {
			return 0, api.Errorf(code, "not a whole number above zero").WithHint("Write a number such as 2, or leave the flag out.")
		}
		return n, nil
	}
}

func parseSeq(s string) (uint64, error) {
	seq, err := strconv.ParseUint(strings.TrimSpace(s), 10, 64)
	if err != nil {
		return 0, invalid("not a sequence number").WithHint("Take one from the seq of `ramet replay --json`.")
	}
	return seq, nil
}

// parseMillis reads a duration, in seconds if it has no unit, and rounds it up
// to whole milliseconds.
func parseMillis(s string) (int64, error) {
	d, ok := quantity.Duration(s)
	if !ok {
		return 0, invalid("not a duration above zero").WithHint("Write a duration such as 30s, 2m, 1h30m or 2d.")
	}
	return (d - 1).Milliseconds() + 1, nil
}

// parseSignal reads a signal's number, or its name with or without SIG.
func parseSignal(s string) (string, error) {
	const lastSignal = 64
	s = strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(s)), "SIG")
	if n, err := strconv.Atoi(s); err == nil && n >= 1 && n <= lastSignal {
		return strconv.Itoa(n), nil
	}
	if unix.SignalNum("SIG"+s) != 0 {
		return s, nil
	}
	return "", invalid("not a signal").WithHint("Write a name or a number, such as TERM, KILL or 9.")
}

// parseChoice returns a parser of the given lower-case words, in any case.
func parseChoice[T ~string](choices ...T) func(string) (T, error) {
	return func(s string) (T, error) {
		if word := T(strings.ToLower(strings.TrimSpace(s))); slices.Contains(choices, word) {
			return word, nil
		}
		words := make([]string, len(choices))
		for i, choice := range choices {
			words[i] = string(choice)
		}
		return "", invalid("not a known value").WithHint("Choose one of: %s.", strings.Join(words, ", "))
	}
}

// intoPairs collects a repeated KEY=VALUE flag.
func intoPairs(target *map[string]string) func(string) error {
	return func(s string) error {
		key, value, found := strings.Cut(s, "=")
		if key = strings.TrimSpace(key); !found || key == "" {
			return invalid("not a key and a value").WithHint("Write KEY=VALUE.")
		}
		if *target == nil {
			*target = map[string]string{}
		}
		(*target)[key] = value
		return nil
	}
}

// intoEnv is intoPairs, and gives a lone KEY this process's value.
func intoEnv(target *map[string]string) func(string) error {
	return func(s string) error {
		if key := strings.TrimSpace(s); key != "" && !strings.Contains(key, "=") {
			value, ok := os.LookupEnv(key)
			if !ok {
				return invalid("%s is not set here", key).WithHint("Export it, or write %s=VALUE.", key)
			}
			s = key + "=" + value
		}
		return intoPairs(target)(s)
	}
}

func envFlag(cmd *cobra.Command, target *map[string]string) {
	cmd.Flags().Func("env", "set a variable, as `K=V`, or as K to pass on yours (repeatable)", intoEnv(target))
}

func afterFlag(cmd *cobra.Command, target *uint64) {
	cmd.Flags().Func("after", "skip the frames of output up to and including `SEQ`", into(target, parseSeq))
}

func metaFlag(cmd *cobra.Command, target *map[string]string) {
	cmd.Flags().Func("meta", "give the commit this metadata, as `K=V` (repeatable)", intoPairs(target))
}
