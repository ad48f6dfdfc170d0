package enginetest

import (
	"cmp"
	cryptorand "crypto/rand"
	"encoding/base64"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// A fake guest's shell takes statements with "; " between them. Each means what it does in bash:
//
//	echo WORDS                       where $RANDOM and the variable of the last read are expanded
//	cat [PATH]                       without a path, it copies the standard input
//	head -c SIZE /dev/zero           or /dev/urandom, which gives random text; SIZE may end in M
//	seq [FIRST] LAST
//	mkfifo PATH
//	printenv NAME
//	call ADDRESS WORDS               like `printf WORDS | nc -N`, to a port or a path at which the host listens
//	read [NAME] <PATH                waits for a line in the file and takes it out, as from a FIFO
//	test -e PATH
//	rm PATH
//	sleep SECONDS
//	env, whoami, sync, true, false, exit CODE, poweroff -f, reboot -f
//	(STATEMENTS) &                   with ", " between the statements
//
// A statement that prints may end in ">PATH", ">>PATH", ">&2", "| tee PATH" or "| tee -a PATH".
// An interactive shell, which api.ExecRequest.Shell asks for, runs each line of its input.
// Three more statements inject faults:
//
//	hang     the kernel stops for good
//	panic    the kernel panics, which ends the VM
//	stick    the process waits in the kernel for good, and no signal ends it
//
// Any other statement exits with 127.

// process is one shell of a fake guest. Its exported fields are stored in commits, as JSON.
type process struct {
	// Handle is the host's number for the command. It is zero for a process in the background.
	Handle uint64
	// Statements are those that have yet to run.
	Statements []string
	// Status is the exit code of the last statement.
	Status int64
	// CPU counts the statements that the process has run.
	CPU int64
	// StartedAt and WakeAt, the end of a sleep, are times on the guest's clock.
	StartedAt time.Duration
	WakeAt    time.Duration
	// Blocked is true while the process waits for input, and while it is stuck.
	Blocked bool
	// Stuck is true once the process has run the statement "stick".
	Stuck bool
	// ReadsLines is true for an interactive shell, which takes its statements from Input.
	ReadsLines bool
	// Input is the standard input that has arrived and has not been read.
	Input      string
	InputEnded bool
	User       string   `json:",omitempty"`
	Env        []string `json:",omitempty"`
	// IsService is true for an image's service, whose output goes to a file.
	IsService bool `json:",omitempty"`
	// Variable is the name of the variable that the last read set, and Value is its value.
	Variable string `json:",omitempty"`
	Value    string `json:",omitempty"`

	// fresh is true if the process started in this VM and did not come from a commit. Such a process
	// runs even in a held VM.
	fresh bool
	// calling is true while the statement "call" waits for its answer.
	calling bool
}

const statusNotFound = 127

// start creates the process for a command that the host has sent.
func (g *guest) start(m *guestproto.Start) {
	line := m.Line + strings.Join(m.Argv, " ")
	line = strings.TrimPrefix(strings.TrimPrefix(line, "bash -c "), "/bin/sh -c ")
	g.started(line)
	p := &process{
		Handle:     m.Handle,
		StartedAt:  g.Memory.Clock,
		ReadsLines: line == "",
		InputEnded: !m.Stdin,
		User:       m.User,
		Env:        m.Env,
		IsService:  m.Service,
		fresh:      true,
	}
	if line != "" {
		p.Statements = strings.Split(line, "; ")
	}
	g.Memory.Processes = append(g.Memory.Processes, p)
	g.link.Send(&guestproto.Started{Handle: m.Handle, Cwd: "/", PID: int64(m.Handle)})
}

// find returns the process with a handle, or nil if it has ended.
func (g *guest) find(handle uint64) *process {
	for _, p := range g.Memory.Processes {
		if p.Handle == handle {
			return p
		}
	}
	return nil
}

// cpu returns the CPU use of the command with a handle, or of the whole guest for zero.
func (g *guest) cpu(command uint64) int64 {
	if command == 0 {
		return g.Memory.CPU
	}
	if p := g.find(command); p != nil {
		return p.CPU
	}
	return guestproto.UnknownCPU
}

// feed gives a process more input, and wakes it unless it is stuck.
func (g *guest) feed(m *guestproto.Input) {
	if p := g.find(m.Handle); p != nil {
		p.Input += string(m.Data)
		p.InputEnded = m.EOF
		p.Blocked = p.Stuck || p.calling
	}
}

// signal ends a process, whatever the signal is, unless the process is stuck.
func (g *guest) signal(m *guestproto.Signal) {
	if p := g.find(m.Handle); p != nil && !p.Stuck {
		g.finish(p, syscall.Signal(m.Number))
	}
}

// finish removes a process, and reports the end of a command to the host. signal is zero for a normal exit.
func (g *guest) finish(p *process, signal syscall.Signal) {
	g.Memory.Processes = slices.DeleteFunc(g.Memory.Processes, func(other *process) bool { return other == p })
	if p.Handle != 0 {
		g.link.Send(&guestproto.Exited{
			Handle:   p.Handle,
			Code:     p.Status,
			Signal:   int64(signal),
			Duration: g.Memory.Clock - p.StartedAt,
			Alone:    len(g.Memory.Processes) == 0,
		})
	}
}

func (g *guest) mayRun(p *process) bool { return g.runs() && (p.fresh || !g.held) }

// advance runs a process until it ends or has to wait.
func (g *guest) advance(p *process) {
	for g.mayRun(p) && !p.Blocked && p.WakeAt <= g.Memory.Clock {
		if len(p.Statements) > 0 {
			statement := p.Statements[0]
			p.Statements = p.Statements[1:]
			p.CPU++
			g.Memory.CPU++
			g.execute(p, statement)
			continue
		}
		line, rest, whole := strings.Cut(p.Input, "\n")
		switch {
		case p.ReadsLines && whole:
			p.Statements = strings.Split(line, "; ")
			p.Input = rest
		case p.ReadsLines && !p.InputEnded:
			p.Blocked = true
		default:
			g.finish(p, 0)
			return
		}
	}
}

// execute runs one statement of a process.
func (g *guest) execute(p *process, statement string) {
	p.Status = 0
	if inner, ok := strings.CutSuffix(statement, ") &"); ok {
		background := &process{Statements: strings.Split(inner[1:], ", "), InputEnded: true}
		g.Memory.Processes = append(g.Memory.Processes, background)
		return
	}
	command, write := g.redirect(p, statement)
	name, argument, _ := strings.Cut(command, " ")
	switch name {
	case "echo":
		write(p.expand(argument) + "\n")
	case "head":
		write(head(argument))
	case "seq":
		write(sequence(argument))
	case "whoami":
		write(cmp.Or(p.User, "root") + "\n")
	case "env":
		write(strings.Join(p.Env, "\n") + "\n")
	case "printenv":
		for _, pair := range p.Env {
			if value, ok := strings.CutPrefix(pair, argument+"="); ok {
				write(value + "\n")
			}
		}
	case "call":
		g.call(p, argument)
	case "mkfifo":
		g.Memory.Files[argument] = ""
	case "read":
		g.read(p, statement, argument)
	case "cat":
		g.cat(p, statement, argument, write)
	case "test":
		if _, found := g.Memory.Files[strings.TrimPrefix(argument, "-e ")]; !found {
			p.Status = 1
		}
	case "rm":
		delete(g.Memory.Files, argument)
	case "sleep":
		length, _ := time.ParseDuration(argument + "s")
		p.WakeAt = g.Memory.Clock + length
	case "sync":
		g.sync()
	case "true":
	case "false":
		p.Status = 1
	case "exit":
		p.Status, _ = strconv.ParseInt(argument, 10, 64)
		p.Statements = nil
		p.ReadsLines = false
	case "poweroff":
		g.powerOff()
	case "reboot":
		g.reboot()
	case "hang":
		g.hang()
	case "panic":
		g.panic()
	case "stick":
		p.Stuck = true
		p.Blocked = true
	default:
		p.Status = statusNotFound
	}
}

// redirect returns a statement without its redirection, and the function that writes its output.
func (g *guest) redirect(p *process, statement string) (command string, write func(string)) {
	if command, ok := strings.CutSuffix(statement, " >&2"); ok {
		return command, func(text string) { g.print(p, text, true) }
	}
	for _, r := range redirections {
		command, path, ok := strings.Cut(statement, r.operator)
		if !ok {
			continue
		}
		return command, func(text string) {
			g.writeFile(strings.TrimSpace(path), text, r.appends)
			if r.prints {
				g.print(p, text, false)
			}
		}
	}
	return statement, func(text string) { g.print(p, text, false) }
}

// redirections are the ways to send output to a file. An operator comes before any that it starts with.
var redirections = []struct {
	operator        string
	appends, prints bool
}{
	{operator: " | tee -a ", appends: true, prints: true},
	{operator: " | tee ", prints: true},
	{operator: " >>", appends: true},
	{operator: " >"},
}

func (g *guest) print(p *process, text string, stderr bool) {
	if p.IsService {
		g.writeFile(guestproto.ServiceLog, text, true)
		return
	}
	for data := range slices.Chunk([]byte(text), guestproto.MaxData) {
		g.link.Send(&guestproto.Output{Handle: p.Handle, Stderr: stderr, Data: data})
	}
}

// writeFile writes a file, and wakes every process that waits in a read, so that it looks at its file again.
func (g *guest) writeFile(path, text string, appends bool) {
	if appends {
		text = g.Memory.Files[path] + text
	}
	g.Memory.Files[path] = text
	for _, p := range g.Memory.Processes {
		if !p.Stuck && len(p.Statements) > 0 && strings.HasPrefix(p.Statements[0], "read ") {
			p.Blocked = false
		}
	}
}

// read runs `read [NAME] <PATH`.
func (g *guest) read(p *process, statement, argument string) {
	name, path, _ := strings.Cut(argument, "<")
	path = strings.TrimSpace(path)
	line, rest, whole := strings.Cut(g.Memory.Files[path], "\n")
	if !whole {
		p.blockAndRetry(statement)
		return
	}
	g.Memory.Files[path] = rest
	p.Variable = strings.TrimSpace(name)
	p.Value = line
}

// blockAndRetry blocks the process, which runs the given statement first once it is woken.
func (p *process) blockAndRetry(statement string) {
	p.Statements = slices.Insert(p.Statements, 0, statement)
	p.Blocked = true
}

// expand replaces the variables in the arguments of echo.
func (p *process) expand(words string) string {
	if p.Variable != "" {
		words = strings.ReplaceAll(words, "$"+p.Variable, p.Value)
	}
	return strings.ReplaceAll(words, "$RANDOM", strconv.Itoa(rand.N(1<<15)))
}

// head returns the output of `head -c SIZE DEVICE`. Random data is text, because a commit
// stores files as JSON strings. It compresses to about three quarters of its size.
func head(argument string) string {
	size, device, _ := strings.Cut(strings.TrimPrefix(argument, "-c "), " ")
	digits, inMiB := strings.CutSuffix(size, "M")
	length, _ := strconv.Atoi(digits)
	if inMiB {
		length <<= 20
	}
	data := make([]byte, length)
	if device == "/dev/zero" {
		return string(data)
	}
	cryptorand.Read(data)
	return base64.StdEncoding.EncodeToString(data)[:length]
}

// sequence returns the output of `seq [FIRST] LAST`.
func sequence(argument string) string {
	bounds := strings.Fields("1 " + argument)
	first, _ := strconv.Atoi(bounds[len(bounds)-2])
	last, _ := strconv.Atoi(bounds[len(bounds)-1])
	var lines strings.Builder
	for n := first; n <= last; n++ {
		fmt.Fprintln(&lines, n)
	}
	return lines.String()
}

// cat runs `cat [PATH]`.
func (g *guest) cat(p *process, statement, path string, write func(string)) {
	if path == "" {
		write(p.Input)
		p.Input = ""
		if !p.InputEnded {
			// The rest of the input must be appended to the file, and not overwrite what is there now.
			again := statement
			if !strings.Contains(statement, " >>") && !strings.HasSuffix(statement, " >&2") {
				again = strings.Replace(statement, " >", " >>", 1)
			}
			p.blockAndRetry(again)
		}
		return
	}
	text, found := g.Memory.Files[path]
	write(text)
	if !found {
		p.Status = 1
	}
}

// sync copies all files to the disk, except those under /dev/shm, which is a tmpfs.
func (g *guest) sync() {
	g.Disk = maps.Clone(g.Memory.Files)
	maps.DeleteFunc(g.Disk, func(path, _ string) bool { return strings.HasPrefix(path, "/dev/shm/") })
	g.syncSlots()
}
