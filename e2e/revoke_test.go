package e2e

import (
	"bufio"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/enginetest"
)

// sshUser is somebody with an SSH key, who connects to `ramet serve --ssh`.
type sshUser struct {
	*testing.T
	key ssh.Signer
}

func newSSHUser(t *testing.T) sshUser {
	_, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	return sshUser{T: t, key: must(ssh.NewSignerFromKey(private))}
}

// addWith has the caller of h add the user's key, and returns its fingerprint.
func (u sshUser) addWith(h *host) string {
	request := api.SSHKeyRequest{Key: string(ssh.MarshalAuthorizedKey(u.key.PublicKey()))}
	return must(h.client.AddSSHKey(u.Context(), request)).Fingerprint
}

func (u sshUser) dial(address, login string) (*ssh.Client, error) {
	client, err := ssh.Dial("tcp", address, &ssh.ClientConfig{
		User:            login,
		Auth:            []ssh.AuthMethod{ssh.PublicKeys(u.key)},
		HostKeyCallback: func(string, net.Addr, ssh.PublicKey) error { return nil },
	})
	if err == nil {
		u.Cleanup(func() { _ = client.Close() })
	}
	return client, err
}

// sshLogin is an SSH connection with a session that runs cat.
type sshLogin struct {
	*testing.T
	client  *ssh.Client
	session io.ReadWriter
}

func (u sshUser) logIn(address, login string) sshLogin {
	client := must(u.dial(address, login))
	session := must(client.NewSession())
	pipes := struct {
		io.Reader
		io.Writer
	}{must(session.StdoutPipe()), must(session.StdinPipe())}
	check(u, session.Start("cat"))
	equal(u, "a new session answers", echoes(pipes), true)
	return sshLogin{T: u.T, client: client, session: pipes}
}

// wantEnded checks that the connection ends, with its session.
func (l sshLogin) wantEnded(what string) {
	l.Helper()
	eventually(l.T, what+" ends the session", func() bool { return !echoes(l.session) })
	_, err := l.client.NewSession()
	equal(l, "a new session is refused after "+what, err != nil, true)
}

// echoes reports whether a stream still sends back a line that it is given.
func echoes(stream io.ReadWriter) bool {
	if _, err := io.WriteString(stream, "1\n"); err != nil {
		return false
	}
	line, _ := bufio.NewReader(stream).ReadString('\n')
	return line == "1\n"
}

func TestRemovingAnSSHKeyEndsItsConnections(t *testing.T) {
	heavy(t)
	s := newFakeTeam(t)
	s.ok("spawn", "--name", "dev")
	ann, bob := newSSHUser(t), newSSHUser(t)
	fingerprint := ann.addWith(s.host)
	bob.addWith(s.host)
	removed, kept := ann.logIn(s.SSH, "dev"), bob.logIn(s.SSH, "dev")
	forward := must(removed.client.Dial("tcp", fmt.Sprint("localhost:", enginetest.EchoPort)))
	equal(t, "a forward answers", echoes(forward), true)

	s.ok("ssh-key", "rm", fingerprint)
	removed.wantEnded("the key's removal")
	for _, message := range []string{"ssh login", "ssh connection cut off"} {
		line := regexp.MustCompile(`"msg":"` + message + `".*` + regexp.QuoteMeta(fingerprint))
		eventually(t, "the log has "+message, func() bool { return line.Match(must(os.ReadFile(s.log))) })
	}
	equal(t, "its forward answers", echoes(forward), false)
	equal(t, "another key's session answers", echoes(kept.session), true)
}

func TestRevokingAnAPIKeyRemovesTheSSHKeysThatOnlyItAdded(t *testing.T) {
	heavy(t)
	s := newFakeTeam(t)
	s.ok("spawn", "--name", "dev")
	key := asJSON[api.Key](s.host, "key", "create")
	ann, bob := newSSHUser(t), newSSHUser(t)
	bobs := bob.addWith(s.host)
	ann.addWith(s.as(key.Secret))
	bob.addWith(s.as(key.Secret))
	removed, kept := ann.logIn(s.SSH, "dev"), bob.logIn(s.SSH, "dev")

	s.ok("key", "rm", key.ID)
	removed.wantEnded("the API key's revocation")
	has(t, fmt.Sprint(errorOf(ann.dial(s.SSH, "dev"))), "unable to authenticate")
	equal(t, "the session of a key that the operator added too answers", echoes(kept.session), true)
	listed := asJSON[[]api.SSHKey](s.host, "ssh-key", "ls")
	equal(t, "the keys that are left", fmt.Sprint(len(listed), " ", listed[0].Fingerprint), "1 "+bobs)
}

func TestRemovingAnOrgEndsItsSSHConnectionsAndE2BTokens(t *testing.T) {
	heavy(t)
	s := newFakeTeam(t)
	s.ok("org", "create", "acme")
	key := s.ok("key", "create", "--org", "acme")
	box := s.e2b(key).create(`{"templateID":"default","timeout":9000}`)
	ann := newSSHUser(t)
	ann.addWith(s.as(key))
	login := ann.logIn(s.SSH, "acme="+box.SandboxID)

	s.ok("org", "rm", "acme", "--force")
	s.ok("org", "create", "acme")
	login.wantEnded("the org's removal")
	has(t, fmt.Sprint(errorOf(ann.dial(s.SSH, "acme=dev"))), "unable to authenticate")
	equal(t, "its token runs a command", box.run("whoami") == "root", false)
}

// as returns the sandbox with the tokens that a route of the REST API gives to another client.
func (b e2bSandbox) as(other *e2bClient, route string) e2bSandbox {
	b.Helper()
	b = e2bSandbox{e2bClient: other, SandboxID: b.SandboxID}
	_, reply, _ := strings.Cut(b.rest(route, `{"timeout":9000}`), " ")
	check(b, json.Unmarshal([]byte(reply), &b))
	return b
}

// readSigned reads a file by a URL that is signed with the sandbox's token.
func (b e2bSandbox) readSigned(path string) string {
	signature := sha256.Sum256([]byte(path + ":read::" + b.EnvdAccessToken))
	signed := url.QueryEscape("v1_" + base64.RawStdEncoding.EncodeToString(signature[:]))
	return b.call("GET /files?path="+path+"&signature="+signed, "")
}

// callClosedPort sends a request with the traffic token to a port at which nothing listens.
func (b e2bSandbox) callClosedPort() string {
	return b.call("GET /", "", "Host: 81-"+b.SandboxID+".localhost", "E2b-Traffic-Access-Token: "+b.TrafficAccessToken)
}

func TestRevokingAKeyEndsTheE2BTokensThatItObtained(t *testing.T) {
	heavy(t)
	s := newFakeTeam(t)
	key := asJSON[api.Key](s.host, "key", "create")
	otherKey := s.ok("key", "create")
	revoked := s.e2b(key.Secret).create(`{"templateID":"default","timeout":9000,"network":{"allowPublicTraffic":false}}`)
	kept := revoked.as(s.e2b(otherKey), "GET ")
	equal(t, "the tokens of a second call", kept.as(kept.e2bClient, "POST /connect"), kept)

	ended := make(chan string, 1)
	go func() { ended <- revoked.run("echo yes >/began; sleep 86400") }()
	eventually(t, "the command runs", func() bool { return revoked.readSigned("/began") == "200 yes\n" })
	has(t, revoked.callClosedPort(), "port is not open")

	s.ok("key", "rm", key.ID)
	wantOnlyTheOtherKeyLetIn := func() {
		t.Helper()
		has(t, revoked.run("whoami"), "401 ", "revoked")
		has(t, revoked.readSigned("/began"), "401 ")
		has(t, revoked.callClosedPort(), "401 ")
		equal(t, "another key's token", kept.run("whoami"), "root")
		equal(t, "another key's signed URL", kept.readSigned("/began"), "200 yes\n")
		has(t, kept.callClosedPort(), "port is not open")
	}
	wantOnlyTheOtherKeyLetIn()
	eventually(t, "the open stream ends", func() bool { return len(ended) > 0 })
	has(t, <-ended, "unauthenticated")

	s.ok("stop")
	s.serve("0")
	kept.e2bClient = s.e2b(otherKey)
	revoked.e2bClient = s.e2b(key.Secret)
	wantOnlyTheOtherKeyLetIn()
	equal(t, "a later key's token", kept.as(s.e2b(s.ok("key", "create")), "POST /connect").run("whoami"), "root")
}
