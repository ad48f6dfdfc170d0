package e2e

import (
	"crypto/ed25519"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/ramet-vm/ramet/api"
)

const lentKeyName = "lent-key"

// sshLender is an SSH connection that lends a branch an agent and a web server, as `ssh -A -R` does.
type sshLender struct {
	*testing.T
	client   *ssh.Client
	listener net.Listener
	// address is where the guest reaches the web server.
	address string
}

func (u sshUser) lend(server, login string) sshLender {
	client := must(u.dial(server, login))
	_, key, err := ed25519.GenerateKey(nil)
	check(u, err)
	keys := agent.NewKeyring()
	check(u, keys.Add(agent.AddedKey{PrivateKey: key, Comment: lentKeyName}))
	check(u, agent.ForwardToAgent(client, keys))

	listener := must(client.Listen("tcp", "127.0.0.1:0"))
	greet := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "from the client") }
	go func() { _ = http.Serve(listener, http.HandlerFunc(greet)) }()
	return sshLender{T: u.T, client: client, listener: listener, address: listener.Addr().String()}
}

// run returns all that a command prints in a session that has the agent, whether or not it fails.
func (l sshLender) run(line string) string {
	session := must(l.client.NewSession())
	defer session.Close()
	check(l, agent.RequestAgentForwarding(session))
	out, _ := session.CombinedOutput(line)
	return strings.TrimSuffix(string(out), "\n")
}

func (l sshLender) port() int { return l.listener.Addr().(*net.TCPAddr).Port }

// sshClient returns what the variable SSH_CLIENT should be.
func (l sshLender) sshClient() string {
	own := l.client.LocalAddr().(*net.TCPAddr)
	return fmt.Sprint(own.IP, " ", own.Port, " 22")
}

func TestAReversePortAndAnAgentEndWithTheirClient(t *testing.T) {
	heavy(t)
	s := newFakeTeam(t)
	s.ok("spawn", "--name", "dev")
	ann := newSSHUser(t)
	reader := s.as(s.ok("key", "create", "--read-only"))
	reader.refused(api.CodeForbidden, "read-only", "ssh", "dev", "-A", "-R", "9000:localhost:9000")
	fingerprint := ann.addWith(s.host)
	lender := ann.lend(s.SSH, "dev")
	equal(t, "SSH_CLIENT", lender.run("printenv SSH_CLIENT"), lender.sshClient())
	socket := lender.run("printenv SSH_AUTH_SOCK")
	listens := func(address any) bool {
		return s.ramet("exec", "dev", "--", fmt.Sprint("call ", address, " x")).code == 0
	}
	has(t, lender.run(fmt.Sprint("call ", lender.port(), " nonsense")), "400 Bad Request")
	equal(t, "the agent's socket outlasts a session", listens(socket), true)

	_, err := lender.client.Listen("tcp", lender.address)
	equal(t, "a taken port is refused", err != nil, true)
	_, err = lender.client.ListenUnix("/run/app.sock")
	equal(t, "a path is refused", err != nil, true)
	has(t, lender.run("true"), "address already in use", "cannot listen at a path")

	// The web server closes the listener too, and whichever comes second gets an error.
	_ = lender.listener.Close()
	equal(t, "a cancelled port listens", listens(lender.port()), false)
	again := ann.lend(s.SSH, "dev")
	equal(t, "another client's port listens", listens(again.port()), true)
	s.ok("ssh-key", "rm", fingerprint)
	eventually(t, "a removed key's port and agent close", func() bool { return !listens(again.port()) && !listens(socket) })
}

func TestSSHLogsInAndLendsAsSSHDDoes(t *testing.T) {
	s := newTeam(t)
	s.ok("spawn", "--name", "dev", "--network", "none", "--env", "PATH=/opt/tools:/usr/sbin:/usr/bin")
	s.sh("dev", `useradd -m -s /bin/dash kim; echo 'PATH=$PATH:/extra' >/etc/profile.d/extra.sh`)
	ann := newSSHUser(t)
	ann.addWith(s.host)
	lender := ann.lend(s.SSH, "kim@dev")

	shell := must(lender.client.NewSession())
	check(t, shell.RequestPty("xterm", 24, 200, nil))
	shell.Stdin = strings.NewReader(`echo "$0 $USER $LOGNAME $SHELL $HOME $PATH."; [ "$SSH_TTY" = "$(tty)" ] && exit` + "\nexit 1\n")
	var screen strings.Builder
	shell.Stdout = &screen
	check(t, shell.Shell())
	check(t, shell.Wait())
	has(t, screen.String(), "-dash kim kim /bin/dash /home/kim /opt/tools:/usr/sbin:/usr/bin:", ":/extra.")

	const calls = 20
	got := lender.run(fmt.Sprintf(`echo $0 $SSH_AUTH_SOCK; stat -c %%U:%%a $SSH_AUTH_SOCK; ssh-add -l
		curl -sS --no-progress-meter --parallel --parallel-immediate '%s/[1-%d]'`, lender.address, calls))
	has(t, got, "dash /dev/", "\nkim:600\n", lentKeyName, strings.Repeat("from the client", calls))
	socket := strings.Fields(got)[1]
	equal(t, "the session's diff", len(asJSON[api.Diff](s.host, "diff", "dev").Files), 0)

	look := fmt.Sprintf("ss -Htln | wc -l; SSH_AUTH_SOCK=%s ssh-add -l; curl -s %s; true", socket, lender.address)
	fork := s.ok("fork", "dev")
	equal(t, "what a fork finds", s.sh(fork, look+"; test ! -e "+socket), "0")
	s.ok("release", fork)
	s.ok("sleep", "dev")
	has(t, s.sh("dev", look), lentKeyName, "from the client")
}
