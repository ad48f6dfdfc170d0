package engine

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// docs/limits.md states these.
const (
	maxNameBytes  = 128
	maxKeyBytes   = 256
	maxLabels     = 64
	maxLabelBytes = 1024
	maxForks      = 256
	maxEnvBytes   = 256 << 10
	maxArgBytes   = 128<<10 - 1 // Linux's, for each argument and variable
)

var namePattern = regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_./@+-]*$`)

// checkName keeps a name apart from the other forms of a ref.
func checkName(name string) error {
	const shortID = 12
	switch {
	case len(name) > maxNameBytes || !namePattern.MatchString(name):
		return invalid("%.200q cannot be a name", name).
			WithHint("Use up to %d letters, digits and _ . / @ + -, and start with a letter or a digit.", maxNameBytes)
	case catalog.CommitID.Digits(name) >= shortID || catalog.BranchID.Digits(name) > 0 || catalog.SandboxID.Digits(name) > 0:
		return invalid("the name %q looks like an id", name).WithHint("Add a word to it.")
	}
	return nil
}

func printable(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}

func checkLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return invalid("there are %d labels", len(labels)).WithHint("Use at most %d, inherited ones included.", maxLabels)
	}
	return checkPairs("a label", labels)
}

func checkMetadata(metadata map[string]string) error {
	if len(metadata) > maxLabels {
		return invalid("the metadata has %d keys", len(metadata)).WithHint("Use at most %d.", maxLabels)
	}
	return checkPairs("metadata", metadata)
}

func checkPairs(what string, pairs map[string]string) error {
	for k, v := range pairs {
		if k == "" || strings.Contains(k, "=") || len(k) > maxNameBytes || len(v) > maxLabelBytes || !printable(k+v) {
			return invalid("%.200q cannot be %s", k+"="+v, what).
				WithHint("Use printable text: a key of 1 to %d bytes without =, and a value of up to %d.", maxNameBytes, maxLabelBytes)
		}
	}
	return nil
}

func checkArg(what, s string) error {
	switch {
	case strings.Contains(s, "\x00"):
		return invalid("%s holds a NUL byte", what).WithHint("Send binary data on standard input.")
	case len(s) > maxArgBytes:
		return invalid("%s has %d bytes, and Linux allows %d", what, len(s), maxArgBytes).WithHint("Send it on standard input.")
	}
	return nil
}

func checkEnv(env map[string]string) error {
	total := 0
	for k, v := range env {
		if k == "" || strings.Contains(k, "=") {
			return invalid("%.200q cannot name a variable", k).WithHint("Use a name that is not empty and has no =.")
		}
		if err := checkArg("the variable "+strconv.Quote(k[:min(len(k), maxNameBytes)]), k+"="+v); err != nil {
			return err
		}
		total += len(k) + len(v) + 2
	}
	if total > maxEnvBytes {
		return invalid("the variables take %d bytes", total).WithHint("Keep them within %d, and put the rest in a file.", maxEnvBytes)
	}
	return nil
}

func checkBranch(b catalog.Branch) error {
	if b.Name != "" {
		if err := checkName(b.Name); err != nil {
			return err
		}
	}
	if err := checkLabels(b.Labels); err != nil {
		return err
	}
	return checkEnv(b.Env)
}

func checkExec(req api.ExecRequest, key string) error {
	switch {
	case req.Command != "" && len(req.Argv) > 0 || req.Shell != (req.Command == "" && len(req.Argv) == 0):
		return invalid("an exec needs either a command or argv, or else the shell").WithHint("Give one of the three.")
	case len(req.Argv) > 0 && req.Argv[0] == "":
		return invalid("the program's name is empty").WithHint("Put it first in argv.")
	}
	for what, s := range map[string]string{"the command": req.Command, "the folder": req.Cwd, "the user": req.User} {
		if err := checkArg(what, s); err != nil {
			return err
		}
	}
	for _, arg := range req.Argv {
		if err := checkArg("an argument", arg); err != nil {
			return err
		}
	}
	return cmp.Or(checkKey(key), checkEnv(req.Env), checkMetadata(req.Metadata))
}

// parseSignal reads a signal's number, or its name with or without SIG.
func parseSignal(s string) (int, error) {
	const lastSignal = 64
	name := strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(s)), "SIG")
	number, err := strconv.Atoi(name)
	if err != nil {
		number = int(unix.SignalNum("SIG" + name))
	}
	if number < 1 || number > lastSignal {
		return 0, invalid("%.200q is not a signal", s).WithHint("Write a name or a number, such as TERM, KILL or 9.")
	}
	return number, nil
}
