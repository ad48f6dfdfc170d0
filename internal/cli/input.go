package cli

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/quantity"
)

// This file parses the values of flags. A parser's message follows pflag's own `invalid argument "x"
// for "--flag" flag:`, which is why it names neither the flag nor the value.

// into adapts a parser to FlagSet.Func. The flag then stores its parsed value in target.
func into[T any](target *T, parse func(string) (T, error)) func(string) error {
	return func(s string) (err error) {
		*target, err = parse(s)
		return err
	}
}

// parseText takes a value exactly as it is. It refuses the empty string, which the API would take to
// mean that no value was given.
func parseText(s string) (string, error) {
	if s == "" {
		return "", invalid("it is empty").WithHint(emptyHint)
	}
	return s, nil
}

// parseName is parseText for a value in which surrounding white space means nothing.
func parseName(s string) (string, error) { return parseText(strings.TrimSpace(s)) }

func parseSize(s string) (int64, error) {
	bytes, ok := quantity.Size(s)
	if !ok {
		return 0, api.Errorf(api.CodeInvalidShape, "not a size above zero").
			WithHint("Write a size such as 512M, 4G or 1.5GiB.")
	}
	return bytes, nil
}

// parseCount returns a parser of whole numbers from 1 up. Its errors have the given code.
func parseCount(code api.Code) func(string) (int, error) {
	return func(s string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSpace(s))
		if err != nil || n <= 0 {
			return 0, api.Errorf(code, "not a whole number above zero").
				WithHint("Write a number such as 2, or leave the flag out.")
		}
		return n, nil
	}
}

// parseSeq reads the sequence number of a frame of output.
func parseSeq(s string) (uint64, error) {
	seq, err := strconv.ParseUint(strings.TrimSpace(s), 10, 64)
	if err != nil {
		return 0, invalid("not a sequence number").WithHint("Take one from the seq of `ramet replay --json`.")
	}
	return seq, nil
}

// parseMillis reads a duration above zero, and rounds it up to whole milliseconds.
func parseMillis(s string) (int64, error) {
	length, ok := quantity.Duration(s)
	if !ok {
		return 0, invalid("not a duration above zero").WithHint("Write a duration such as 30s, 2m, 1h30m or 2d.")
	}
	return (length - time.Nanosecond).Milliseconds() + 1, nil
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

func parseRegion(s string) (string, error) {
	s, err := parseName(s)
	if err != nil {
		return "", err
	}
	return api.ParseRegion(s)
}

// isOneOf reports whether s is one of the lower-case words, ignoring its case and surrounding space.
func isOneOf(s string, words ...string) bool {
	return slices.Contains(words, strings.ToLower(strings.TrimSpace(s)))
}

// parseChoice returns a parser that accepts the given lower-case words, in any case.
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

// intoList collects a repeatable flag. Each use may give several items, separated by commas.
func intoList(target *[]string) func(string) error {
	return func(s string) error {
		for item := range strings.SplitSeq(s, ",") {
			item, err := parseName(item)
			if err != nil {
				return err
			}
			*target = append(*target, item)
		}
		return nil
	}
}

// intoPairs collects a repeatable KEY=VALUE flag. The map stays nil until the flag is given.
func intoPairs(target *map[string]string) func(string) error {
	return func(s string) error {
		key, value, found := strings.Cut(s, "=")
		key = strings.TrimSpace(key)
		if !found || key == "" {
			return invalid("not a key and a value").WithHint("Write KEY=VALUE.")
		}
		if *target == nil {
			*target = map[string]string{}
		}
		(*target)[key] = value
		return nil
	}
}

// intoEnv is intoPairs, except that a KEY alone takes its value from this process's environment.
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

func labelFlag(cmd *cobra.Command, target *map[string]string) {
	cmd.Flags().Func("label", "set a label, as `K=V` (repeatable)", intoPairs(target))
}

func afterFlag(cmd *cobra.Command, target *uint64) {
	cmd.Flags().Func("after", "skip the frames of output up to and including `SEQ`", into(target, parseSeq))
}

func metaFlag(cmd *cobra.Command, target *map[string]string) {
	cmd.Flags().Func("meta", "give the commit this metadata, as `K=V` (repeatable)", intoPairs(target))
}

func stdinFlag(cmd *cobra.Command, target *bool) {
	cmd.Flags().BoolVarP(target, "interactive", "i", false, "forward standard input to the command")
}
