package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/ramet-vm/ramet/api"
)

func TestOpenSSH(t *testing.T) {
	onlyInTestAll(t, "needs rsync")
	heavy(t)
	h := newHost(t)
	dir := t.TempDir()
	b := h.ok("spawn", "--name", "dev")
	equal(t, "with no set-up", h.feed(strings.NewReader("in"), "ssh", "dev", "--", "cat; echo err >&2; exit 7"),
		result{"in", "err\n", 7})
	head := asJSON[api.Commit](h, "show", h.show(b).Head)
	equal(t, "it is an exec's commit", fmt.Sprint(head.Kind, " ", *head.ExitCode), "exec 7")

	equal(t, "a command's own flags", h.ok("ssh", "nobody@dev", "id", "-un"), "nobody")
	check(t, os.WriteFile(filepath.Join(dir, "config"), []byte(h.ok("ssh-config")), 0o600))
	h.sh(b, "useradd -m ann; printf page >/page; "+pythonServer)
	equal(t, "stock clients", local(t, dir, `
		mkdir -p src/sub; head -c 3M /dev/urandom >src/sub/big; echo x >src/run; chmod 751 src/run; ln -s run src/link
		scp -q -F config -rp src dev.ramet:by-scp; scp -q -F config -r dev.ramet:by-scp scp-back; diff -r src scp-back
		rsync -a -e 'ssh -F config' src/ dev.ramet:by-rsync
		rsync -a -e 'ssh -F config' dev.ramet:by-rsync/ rsync-back; diff -r --no-dereference src rsync-back
		printf '%s\n' 'mkdir d' 'put src/run d/a' 'rename d/a d/b' 'ln -s b d/l' 'chmod 600 d/b' \
			'ls -l d' 'get d/l got' '-put src/run /etc/denied' |
			sftp -q -F config -b - ann@dev.ramet >listing 2>&1
		cat got; grep -c -e '^-rw------- .* b$' -e 'Permission denied' listing
		ssh -F config dev.ramet stat -c %a:%U by-scp/run /home/ann/d/b
		ssh -F config -tt ann@dev.ramet 'whoami; test -t 0' 2>/dev/null | tr -d '\r'`), "x\n2\n751:root\n600:ann\nann")
	has(t, local(t, dir, "! scp -F config src/run missing@dev.ramet: 2>&1"), "[invalid_user]", `"missing"`)
	equal(t, "sftp commits", len(asJSON[[]api.Commit](h, "log", b, "--kind", "files")), 3)

	socket := filepath.Join(dir, "socket")
	tunnel := h.command("ssh", "dev", "-L", socket+":localhost:80", "--", "echo ready; cat")
	input, err := tunnel.StdinPipe()
	check(t, err)
	wait := h.begin(tunnel)
	h.awaitOutput(b, "ready")
	conn, err := new(net.Dialer).DialContext(t.Context(), "unix", socket)
	check(t, err)
	equal(t, "-L to the guest's loopback", halfClose(t, conn.(*net.UnixConn), "through"), "through")
	h.ok("sleep", b)
	_, err = io.WriteString(input, "after a sleep")
	check(t, err)
	check(t, input.Close())
	session := wait()
	equal(t, "a session", fmt.Sprintf("%d %s", session.code, session.stdout), "0 ready\nafter a sleep")
}

// sshCommand returns an OpenSSH client that uses the file "key" in dir, and none of the user's own settings.
func sshCommand(t *testing.T, dir, port, destination, line string) *exec.Cmd {
	return exec.CommandContext(t.Context(), "ssh", "-F", "/dev/null", "-p", port, "-i", dir+"/key",
		"-oIdentitiesOnly=yes", "-oBatchMode=yes", "-oLogLevel=error",
		"-oStrictHostKeyChecking=accept-new", "-oUserKnownHostsFile="+dir+"/known", destination, line)
}

func TestSSHOverTCPTakesOnlyTheOrgsKeys(t *testing.T) {
	heavy(t)
	h := newFakeHost(t)
	dir := t.TempDir()
	h.ok("spawn", "--name", "dev")
	h.ok("stop")
	serve := h.command("serve", "--ssh", "127.0.0.1:0")
	// The host's clean-up stops the daemon in order.
	serve.Cancel = func() error { return nil }
	log := watch(t, func(w *os.File) {
		serve.Stderr = w
		check(t, serve.Start())
	})
	go func() { _ = serve.Wait() }()
	port := regexp.MustCompile(`address=127.0.0.1:(\d+)\n`).FindStringSubmatch(log.until(`address=\S+\n`))[1]

	local(t, dir, "ssh-keygen -q -t ed25519 -N '' -f key")
	ssh := func(login string) result {
		return h.finish(sshCommand(t, dir, port, login+"@127.0.0.1", "whoami"))
	}
	equal(t, "an unknown key", strings.Contains(ssh("dev").stderr, "Permission denied"), true)
	h.refused(api.CodeInvalidRequest, "private", "ssh-key", "add", dir+"/key")
	fingerprint := h.ok("ssh-key", "add", dir+"/key.pub")
	equal(t, "the org's key", ssh("dev"), result{stdout: "root\n"})
	equal(t, "another user", ssh("nobody@dev"), result{stdout: "nobody\n"})
	equal(t, "no such branch", strings.Contains(ssh("other").stderr, "not_found"), true)
	h.ok("ssh-key", "rm", fingerprint)
	equal(t, "a removed key", ssh("dev").code, 255)
}

// screen reads what a program writes to a pipe or a terminal.
type screen struct {
	*os.File
	t    *testing.T
	seen []byte
}

// watch has start start a program that writes to the given pipe, and returns the other end.
func watch(t *testing.T, start func(*os.File)) *screen {
	r, w, err := os.Pipe()
	check(t, err)
	defer w.Close()
	start(w)
	return &screen{File: r, t: t}
}

// until returns what came up to the next match of a pattern.
func (s *screen) until(pattern string) string {
	s.t.Helper()
	for buf := make([]byte, 4096); ; {
		if at := regexp.MustCompile(pattern).FindIndex(s.seen); at != nil {
			text := s.seen[:at[1]]
			s.seen = s.seen[at[1]:]
			return string(text)
		}
		n, err := s.Read(buf)
		s.seen = append(s.seen, buf[:n]...)
		if err != nil {
			s.t.Fatalf("%s never came: %v: %q", pattern, err, s.seen)
		}
	}
}

// enter types keys on a terminal, and waits for a match of pattern.
func (s *screen) enter(keys, pattern string) {
	s.t.Helper()
	_, err := io.Copy(s.File, bytes.NewBufferString(keys))
	check(s.t, err)
	s.until(pattern)
}

func TestAShellOutlivesItsTerminal(t *testing.T) {
	heavy(t)
	h := newHost(t)
	b := h.ok("spawn")
	open := func(rows uint16, args ...string) (*screen, *exec.Cmd) {
		cmd := h.command(append([]string{"shell"}, args...)...)
		terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: rows, Cols: 100})
		check(t, err)
		t.Cleanup(func() { _ = terminal.Close() })
		s := &screen{File: terminal, t: t}
		s.until("root@")
		return s, cmd
	}
	s, cmd := open(30, b)
	s.enter("cd /tmp; KEPT=4$((1+1)); stty size\r", "30 100")
	h.sh(b, "true")
	h.ok("sleep", b)
	s.enter("echo a$KEPT\r", "a42")
	s.enter("\x1d", "detached")
	check(t, cmd.Wait())
	equal(t, "detaching commits", asJSON[api.Commit](h, "show", h.show(b).Head).Kind, api.KindManual)

	h.restart()
	for _, branch := range []string{h.ok("fork", b), b} {
		s, cmd = open(40, branch, "--attach")
		s.enter("until [ \"$(stty size)\" = '40 100' ]; do :; done; echo b$KEPT$PWD\r", "b42/tmp")
		s.enter("exit 3\r", "exit")
		_ = cmd.Wait()
		equal(t, "its exit code", cmd.ProcessState.ExitCode(), 3)
	}
	equal(t, "leaving commits", asJSON[api.Commit](h, "show", h.show(b).Head).Command, api.ShellCommand)
	equal(t, "in the log", strings.Contains(h.ok("replay", b), "a42"), true)
	equal(t, "with no input", h.ramet("shell", b).code, 0)
	h.refused(api.CodeNotFound, "no shell", "shell", b, "--attach")
}
