package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func TestExec(t *testing.T) {
	heavy(t)
	h := newHost(t)
	b := h.ok("spawn", "--env", "A=branch", "--env", "B=branch")
	h.sh(b, "useradd -m -G audio ann; echo 'echo no' >/plain")
	for name, c := range map[string]struct {
		args []string
		want result
	}{
		"exact streams and code": {[]string{"--", "printf abc; printf def >&2; exit 7"}, result{"abc", "def", 7}},
		"argv is not parsed":     {[]string{"--", "printf", "%s|", "$A", "a b", "*", ""}, result{"$A|a b|*||", "", 0}},
		"variables in layers": {
			[]string{"--env", "B=call", "--", "echo $LANG $A $B"},
			result{"C.UTF-8 branch call\n", "", 0},
		},
		"folder": {[]string{"--cwd", "/usr/lib", "--", "pwd"}, result{"/usr/lib\n", "", 0}},
		"user": {
			[]string{"--user", "ann", "--", "echo $(id -Gn) ~ $PWD >/dev/stdout"},
			result{"ann audio /home/ann /home/ann\n", "", 0},
		},
		"no input":    {[]string{"--", "cat"}, result{}},
		"signal":      {[]string{"--", "kill -USR1 $$"}, result{code: 138}},
		"closed pipe": {[]string{"--", "yes | head -1"}, result{"y\n", "", 0}},
		"what Docker gives": {
			[]string{"--", `set -e
			for f in /dev/{null,zero,full,random,urandom,tty,ptmx,fd/0,stdin,shm,mqueue} /proc/self \
				/sys/fs/cgroup/cgroup.procs /etc/resolv.conf; do test -e $f; done
			cat <(umask); getent hosts localhost $(hostname) >/dev/null
			git --version >/dev/null; curl -V >/dev/null; apt --version >/dev/null; modprobe loop
			. /etc/os-release; echo $VERSION_ID $(whoami)
			python3 -c 'import multiprocessing as m, pty, socket as s; m.Lock(); pty.openpty()
l = s.create_server(("localhost", 80)); s.create_connection(l.getsockname())'`},
			result{"0022\n13 root\n", "", 0},
		},
	} {
		equal(t, name, h.ramet(append([]string{"exec", b}, c.args...)...), c.want)
	}
	for want, program := range map[int]string{127: "no-such-program", 126: "/plain"} {
		for _, argv := range [][]string{{program}, {program, "argument"}} {
			r := h.ramet(append([]string{"exec", b, "--"}, argv...)...)
			equal(t, fmt.Sprint(argv, r), r.code == want && strings.Contains(r.stderr, program), true)
		}
	}

	h.sh(b, "cd /tmp; export LEFT=over")
	equal(t, "a fresh process", h.sh(b, "echo $PWD$LEFT"), "/root")

	stdin, open, err := os.Pipe()
	check(t, err)
	defer open.Close()
	defer stdin.Close()
	equal(t, "the client's own input stays open", h.feed(stdin, "exec", b, "--", "cat; echo done"), result{stdout: "done\n"})
	equal(t, "even when forwarded", h.feed(stdin, "exec", b, "-i", "--", "echo done"), result{stdout: "done\n"})

	head := h.show(b).Head
	h.refused(api.CodeInvalidCwd, "/no/such", "exec", b, "--cwd", "/no/such", "--", "true")
	h.refused(api.CodeInvalidUser, "bob", "exec", b, "--user", "bob", "--", "true")
	equal(t, "exit code of a refusal", h.ramet("exec", b, "--cwd", "/no/such", "--", "true").code, 125)
	equal(t, "head after refusals", h.show(b).Head, head)
}

func TestAResultSaysHowTheCommandEnded(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newFastHost(t)
	b := h.ok("spawn", "--memory", "512M")
	ended := func(args ...string) string {
		e := asJSON[api.Exec](h, "exec", append([]string{b}, args...)...)
		equal(t, "its commit is the head", e.CommitID, h.show(b).Head)
		return fmt.Sprintf("%d %s timed out: %v, out of memory: %v", *e.ExitCode, e.Signal, e.TimedOut, e.OutOfMemory)
	}
	equal(t, "exit", ended("--", "exit 137"), "137  timed out: false, out of memory: false")
	equal(t, "signal", ended("--", "kill -9 $$"), "137 SIGKILL timed out: false, out of memory: false")
	equal(t, "memory", ended("--", "tail /dev/zero"), "137 SIGKILL timed out: false, out of memory: true")
	equal(t, "after it", ended("--", "false"), "1  timed out: false, out of memory: false")

	const stubborn = `trap '' TERM; for i in 1 2; do setsid bash -c "echo ran >>/ran; exec sleep 4242" & done; sleep 4242`
	equal(t, "timeout", ended("--timeout", "5s", "--", stubborn), "124 SIGKILL timed out: true, out of memory: false")
	equal(t, "children", h.sh(b, "cat /ran; pgrep -cx sleep; true"), "ran\nran\n0")
}

func TestABackgroundLoopPrintsToTheLogAlone(t *testing.T) {
	heavy(t)
	h := newHost(t)
	b := h.ok("spawn")
	equal(t, "output", h.sh(b, "mkfifo /go; while read word </go; do echo loop $word; done & echo hi"), "hi")
	h.sh(b, "true")
	h.sh(b, "true")
	equal(t, "a later result", h.sh(b, "echo alive >/go; sleep 1; echo mine"), "mine")
	h.awaitOutput(b, "loop alive\n")
}

func TestBytesAreExact(t *testing.T) {
	heavy(t)
	h := newHost(t)
	b := h.ok("spawn")
	random := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	echoed := h.feed(bytes.NewReader(random), "exec", b, "-i", "--", "tee /f")
	equal(t, "live", echoed == result{stdout: string(random)}, true)
	equal(t, "replayed", h.ramet("replay", b) == echoed, true)
	asText := asJSON[struct {
		Stdout string
		Exact  []byte `json:"stdout_base64"`
	}](h, "exec", b, "--", "cat /f")
	equal(t, "as JSON", asText.Stdout != "" && bytes.Equal(asText.Exact, random), true)

	split, err := h.client.Run(t.Context(), b, api.ExecRequest{Command: `printf '\xe2\x82'; sleep .5; printf '\xac'`})
	check(t, err)
	equal(t, "a character in two writes", string(split.Stdout), "€")
	equal(t, "replayed", h.ok("replay", split.CommitID), "€")
}

func TestLargeOutputAndInput(t *testing.T) {
	heavy(t)
	h := newFastHost(t)
	b := h.ok("spawn")
	line := strings.Repeat("0123456789abcdef", 63) + "0123456789abcde"
	want := sha256.New()
	mib := scaled(32, 1024)
	for range mib << 10 {
		_, _ = io.WriteString(want, line+"\n")
	}
	flood := fmt.Sprintf("yes %s | dd bs=1M count=%d iflag=fullblock status=none", line, mib)
	for _, args := range [][]string{{"exec", b, "--", flood}, {"replay", b}} {
		got := sha256.New()
		cmd := h.command(args...)
		cmd.Stdout = got
		equal(t, args[0], h.finish(cmd), result{})
		equal(t, "the bytes from "+args[0], string(got.Sum(nil)), string(want.Sum(nil)))
	}

	sent := sha256.New()
	input := io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), int64(scaled(4, 64))<<20), sent)
	got := h.feed(input, "exec", b, "-i", "--", "sha256sum")
	equal(t, "input", got, result{stdout: fmt.Sprintf("%x  -\n", sent.Sum(nil))})
}

func TestTerminal(t *testing.T) {
	heavy(t)
	h := newHost(t)
	b := h.ok("spawn")
	ctx := t.Context()
	equal(t, "the last line", strings.HasSuffix(h.ok("exec", b, "-t", "--", "seq 100000"), "\r\n99999\r\n100000\r"), true)

	shell, err := h.client.Exec(ctx, b,
		api.ExecRequest{Argv: []string{"bash", "-i"}, Stdin: true, Terminal: &api.TerminalSize{Rows: 24, Cols: 80}})
	check(t, err)
	keys := shell.Input(ctx)
	press := func(text, await string) {
		_, err := io.WriteString(keys, text)
		check(t, err)
		h.awaitOutput(b, await)
	}
	press("stty size\n", "24 80")
	press("sh -c 'echo sleep$((1+1)); exec sleep 4242'\n", "sleep2")
	press("\x03", "^C")
	check(t, shell.ResizeTerminal(ctx, api.TerminalSize{Rows: 50, Cols: 132}))
	press("stty size; exit 3\n", "50 132")
	shell.Exec, err = shell.Frames(ctx, 0, ramet.WriteTo(io.Discard, io.Discard))
	check(t, err)
	equal(t, "exit code", *shell.ExitCode, 3)
}

func TestOverlappingExecsEachCommit(t *testing.T) {
	heavy(t)
	h := newFakeHost(t)
	b := h.ok("spawn")
	h.sh(b, "mkfifo /meet")
	reader := h.begin(h.command("exec", b, "--", "read word </meet; echo $word"))
	h.sh(b, "echo met >/meet")
	equal(t, "reader", reader(), result{stdout: "met\n"})
	equal(t, "commits", len(asJSON[[]api.Commit](h, "log", b, "--kind", "exec")), 3)
}
