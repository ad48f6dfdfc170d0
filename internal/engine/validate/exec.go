package validate

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
)

// Exec checks a request to run a command, and its idempotency key.
func Exec(req api.ExecRequest, key string) error {
	hasCommand, hasArgv := req.Command != "", len(req.Argv) > 0
	switch {
	case hasCommand && hasArgv, req.Shell == (hasCommand || hasArgv):
		return fault.Invalid("an exec needs either a command or argv, or else the shell").WithHint("Give one of the three.")
	case hasArgv && req.Argv[0] == "":
		return fault.Invalid("the program's name is empty").WithHint("Put it first in argv.")
	}
	for what, text := range map[string]string{"the command": req.Command, "the folder": req.Cwd, "the user": req.User} {
		if err := checkArg(what, text); err != nil {
			return err
		}
	}
	for _, arg := range req.Argv {
		if err := checkArg("an argument", arg); err != nil {
			return err
		}
	}
	if err := IdempotencyKey(key); err != nil {
		return err
	}
	if err := checkEnv(req.Env); err != nil {
		return err
	}
	return Metadata(req.Metadata)
}

// Trial checks a command that is to run on a throwaway fork.
func Trial(req api.ExecRequest) error {
	if req.Stdin || req.Terminal != nil || req.Shell || req.RollbackOnFailure {
		return fault.Invalid("a command on a throwaway fork has no input, terminal or rollback").
			WithHint("Fork the branch, and run it there.")
	}
	return Exec(req, "")
}

// Signal returns the number of a signal, given as its number, or as its name with or without SIG.
func Signal(text string) (int, error) {
	const lastSignal = 64
	name := strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(text)), "SIG")
	number, err := strconv.Atoi(name)
	if err != nil {
		number = int(unix.SignalNum("SIG" + name))
	}
	if number < 1 || number > lastSignal {
		return 0, fault.Invalid("%.200q is not a signal", text).
			WithHint("Write a name or a number, such as TERM, KILL or 9.")
	}
	return number, nil
}

func checkArg(what, text string) error {
	switch {
	case strings.Contains(text, "\x00"):
		return fault.Invalid("%s holds a NUL byte", what).WithHint("Send binary data on standard input.")
	case len(text) > maxArgBytes:
		return fault.Invalid("%s has %d bytes, and Linux allows %d", what, len(text), maxArgBytes).
			WithHint("Send it on standard input.")
	}
	return nil
}

func checkEnv(env map[string]string) error {
	total := 0
	for name, value := range env {
		if name == "" || strings.Contains(name, "=") {
			return fault.Invalid("%.200q cannot name a variable", name).
				WithHint("Use a name that is not empty and has no =.")
		}
		shown := strconv.Quote(name[:min(len(name), maxNameBytes)])
		if err := checkArg("the variable "+shown, name+"="+value); err != nil {
			return err
		}
		total += len(name) + len(value) + len("=\x00")
	}
	if total > maxEnvBytes {
		return fault.Invalid("the variables take %d bytes", total).
			WithHint("Keep them within %d, and put the rest in a file.", maxEnvBytes)
	}
	return nil
}
