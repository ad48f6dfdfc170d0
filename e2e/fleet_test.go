package e2e

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// trio is a fleet of three, whose first host brought the branch old, with a counter that has given 1.
type trio struct {
	*fleet
	a, b, c *member
}

func newTrio(t *testing.T) trio {
	heavy(t)
	t.Parallel()
	f := newFleet(t)
	x := trio{f, f.add("a", plain, true), f.add("b", raced, false), f.add("c", plain, false)}
	a := x.a
	a.ok("spawn", "--name", "old")
	a.sh("old", startCounter+"; "+askCounter)
	a.ok("tag", "old", "counting")
	f.key = asJSON[api.Key](a.host, "key", "create").Secret
	a.env = f.env
	has(t, a.ok("fleet", "move"), "Moved default")
	a.refused(api.CodeUnavailable, "home of a fleet's host", "ls")
	for _, m := range []*member{a, x.b, x.c} {
		m.join()
	}
	return x
}

// step runs one part of the test, unless an earlier part failed or RAMET_FLEET_STEPS lacks its name.
// The parts are no subtests, since they share hosts, which report to the whole test.
func (x trio) step(name string, part func(trio)) {
	if only := os.Getenv("RAMET_FLEET_STEPS"); !x.Failed() && (only == "" || strings.Contains(only, name)) {
		x.Log(name)
		part(x)
	}
}

func TestAFleetOfThree(t *testing.T) {
	onlyInTestAll(t, "needs Postgres and S3")
	x := newTrio(t)
	x.step("joining", trio.onlyTheFleetsOwnJoinIt)
	x.step("forks", trio.aForkOnAnotherHostHasTheRunningProcess)
	x.step("volumes", trio.oneOfTwoHostsSavesAVolume)
	x.step("requests", trio.anyHostAnswersAnyRequest)
	x.step("sync", trio.anyHostPassesASyncOn)
	x.step("build", trio.aBuildOnTwoHostsRunsOnce)
	x.step("orgs", trio.orgsAreTheSameOnEveryHost)
	x.step("e2b", trio.anyHostServesE2B)
	x.step("revoke", trio.aRevocationReachesEveryHost)
	x.step("drain", trio.aDrainedHostsBranchesWakeElsewhere)
	x.step("kill", trio.aKilledHostLosesNoReportedCommit)
	x.step("cut", trio.aHostThatIsCutOffStopsBeforeAnotherStarts)
	x.step("outage", trio.anOutageOfS3IsTypedAndPasses)
	x.step("local", trio.aLocalReportShowsWhatIsUploaded)
	x.step("collect", trio.collectionIsSafeWhileOthersWrite)
}

func (x trio) onlyTheFleetsOwnJoinIt() {
	other := &host{T: x.T, home: x.TempDir(), program: plain}
	other.ok("org", "create", "second")
	key := asJSON[api.Key](other, "key", "create", "--org", "second").Secret
	other.ok("stop")
	other.env = x.env
	other.refused(api.CodeStoreRefused, "a catalog of its own", "serve")
	other.refused(api.CodeStoreRefused, "not this fleet's", "fleet", "move")
	ours := "--fleet-key=" + x.a.home + "/master.key"
	other.refused(api.CodeNameTaken, "already has an org default", "fleet", "move", ours)
	other.ok("fleet", "move", ours, "--rename", "default=first")
	eventually(x, "a key that was moved in works", func() bool {
		return strings.Contains(x.c.send(key, "GET", "/v1/org", ""), `"id":"second"`)
	})
	x.c.ok("org", "rm", "first")
	x.c.ok("org", "rm", "second")

	other.refused(api.CodeStoreRefused, "not this fleet's", "serve")
	other.home = x.TempDir()
	other.refused(api.CodeStoreRefused, "needs the fleet's master key", "serve")
	other.env = append(slices.Clone(x.env), "RAMET_MASTER_KEY_FILE="+x.a.home+"/master.key")
	other.refused(api.CodeStoreRefused, "does not have this fleet's pages", "serve", "--store", "s3://ramet/elsewhere")
	other.refused(api.CodeStoreRefused, "another database", "serve", "--database", x.postgres.Database(x))
	other.refused(api.CodeStoreRefused, "does not exist", "serve", "--database", x.postgres.Database(x)+"x")
	x.a.refused(api.CodeInvalidRequest, "Postgres and S3", "backup", x.TempDir()+"/backup.tar")
}

func (x trio) aForkOnAnotherHostHasTheRunningProcess() {
	a, b, c := x.a, x.b, x.c
	equal(x, "hosts", len(asJSON[[]api.Host](b.host, "fleet", "ls")), 3)
	equal(x, "a branch that was moved in", c.user().sh("old", askCounter), "2")
	equal(x, "its output", b.ok("replay", "old"), "1\n2")
	near := a.ok("fork", "old")
	equal(x, "the host of a fork", a.show(near).Host, a.show("old").Host)

	parent := c.ok("fork", "counting", "--region", " A ")
	equal(x, "the parent", c.sh(parent, askCounter), "2")
	child := a.ok("fork", parent, "--region", "b")
	equal(x, "its fork", a.sh(child, askCounter)+a.sh(parent, askCounter), "33")
	equal(x, "their hosts", c.show(parent).Host+c.show(child).Host, a.Host+b.Host)
	equal(x, "its output", c.ok("replay", child), "1\n2\n3")
	equal(x, "is uploaded", *asJSON[api.Commit](c.host, "show", c.show(child).Head).Uploaded, true)
	has(x, c.ok("diff", parent, child, "--json"), `"files"`)

	again := c.ok("restore", child+"~1", "--hibernate", parent)
	equal(x, "a restore", fmt.Sprint(c.show(again).Region, " ", c.show(parent).State), "b hibernated")
	// The parent made this commit, in another region.
	back := c.ok("restore", c.show(child).Base, "--hibernate", child)
	equal(x, "the host of a restore in a branch's place", c.show(back).Host, b.Host)
	c.refused(api.CodeInvalidRequest, "region", "restore", child, "--region", "c")
	c.refused(api.CodeNoHost, `"mars"`, "spawn", "--region", "mars")
	c.ok("release", "old", near, parent, child, again, back)
}

func (x trio) anyHostAnswersAnyRequest() {
	a, b := x.a, x.b
	u := b.user()
	dir := x.TempDir()
	id := u.ok("spawn", "--region", "a", "--name", "dev")
	watcher := u.client.Watch(x.Context())
	defer watcher.Close()
	watcher.Subscribe("dev", ramet.WatchOptions{})
	equal(x, "input", u.feed(strings.NewReader("typed"), "exec", "dev", "-i", "--", "tee /f; exit 3"),
		result{stdout: "typed", code: 3})
	for seen := ""; ; {
		n := must(watcher.Next())
		if n.Frame != nil {
			seen += string(n.Frame.Data)
		} else if n.Event.Kind == api.KindExec {
			equal(x, "what a watcher has before the commit", seen, "typed")
			break
		}
	}
	equal(x, "a file at a commit", u.ok("cat", "dev:/f"), "typed")
	local(x.T, dir, "head -c 3000000 /dev/urandom >sent; ssh-keygen -q -t ed25519 -N '' -f key")
	u.ok("cp", dir+"/sent", "dev:/sent")
	u.ok("cp", "dev:/sent", dir+"/back")
	sent := must(os.ReadFile(dir + "/sent"))
	equal(x, "a copy", bytes.Equal(must(os.ReadFile(dir+"/back")), sent), true)

	equal(x, "ramet ssh", u.ramet("ssh", "dev", "--", "cat /f; exit 4"), result{stdout: "typed", code: 4})
	u.ok("ssh-key", "add", dir+"/key.pub")
	ssh := sshCommand(x.T, dir, "2222", "nobody@dev@"+b.address, "sha256sum; whoami >&2; exit 5")
	ssh.Stdin = bytes.NewReader(sent)
	equal(x, "SSH over TCP", u.finish(ssh), result{fmt.Sprintf("%x  -\n", sha256.Sum256(sent)), "nobody\n", 5})
	bob := newSSHUser(x.T)
	bob.addWith(u)
	lender := bob.lend(b.SSH, "dev")
	equal(x, "a remote forward", lender.run("curl -sS "+lender.address), "from the client")
	has(x, lender.run("ssh-add -l"), lentKeyName)
	equal(x, "a relayed client's address", lender.run("printenv SSH_CLIENT"), lender.sshClient())
	check(x, lender.client.Close())

	u.sh("dev", `perl -MIO::Socket::INET -e '$s=IO::Socket::INET->new(LocalPort=>99,Listen=>1);
		exit if fork; $c=$s->accept; local $/; $_=<$c>; print $c uc' >/dev/null`)
	conn := must(u.client.Dial(x.Context(), "dev", 99))
	must(io.WriteString(conn, "half closed"))
	check(x, conn.CloseWrite())
	equal(x, "a port", string(must(io.ReadAll(conn))), "HALF CLOSED")
	check(x, conn.Close())

	ticket := must(url.ParseQuery(strings.SplitN(asJSON[ramet.PageLink](u, "ui").URL, "#", 2)[1])).Get("ticket")
	var pass struct{ Token string }
	reply := x.c.send(ticket, "POST", "/ui/token", "")
	check(x, json.Unmarshal([]byte(reply[strings.Index(reply, "{"):]), &pass))
	has(x, x.c.send(pass.Token, "GET", "/v1/branches/dev/execs/none", ""), "404 ", "branch "+id+" has no exec")
	has(x, x.c.send(pass.Token, "POST", "/v1/forks", `{"ref": "dev", "name": "copy"}`), "200 ", `"host":"`+a.Host)
	has(x, x.c.send(pass.Token, "POST", "/v1/gc", ""), "403 ")
	has(x, b.send(x.key, "GET", "/v1/hosts", ""), "403 ")
	has(x, b.send("", "GET", "/v1/branches/dev", "", "Ramet-Front: caller", "Ramet-Org: default"), "401 ")

	forks := make([]string, 3)
	var callers sync.WaitGroup
	for i, m := range []*member{a, b, x.c} {
		callers.Go(func() {
			reply := m.send(x.key, "POST", "/v1/branches", `{"labels": {"once": "yes"}}`, "Idempotency-Key: one")
			forks[i] = reply[strings.Index(reply, `"id"`):][:26]
		})
	}
	callers.Wait()
	made := asJSON[[]api.Branch](u, "ls", "--label", "once=yes")
	equal(x, "what one key makes on three hosts", fmt.Sprint(len(made), len(slices.Compact(forks))), "1 1")
	u.ok("release", "dev", "copy", made[0].ID)
}

// unstartedReceiver returns a server that the webhooks of every host may reach.
func (x trio) unstartedReceiver() *httptest.Server {
	receiver := httptest.NewUnstartedServer(nil)
	check(x, receiver.Listener.Close())
	receiver.Listener = must(new(net.ListenConfig).Listen(x.Context(), "tcp", x.subnet+postgresIP+":0"))
	x.Cleanup(receiver.Close)
	x.c.ok("network", "--org", "--allow", receiver.Listener.Addr().String())
	return receiver
}

func (x trio) orgsAreTheSameOnEveryHost() {
	a, b, c := x.a, x.b, x.c
	var delivered atomic.Int64
	receiver := x.unstartedReceiver()
	receiver.Config.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { delivered.Add(1) })
	receiver.Start()
	hook := asJSON[api.Webhook](a.host, "webhook", "add", receiver.URL)
	id := b.ok("fork", "counting", "--region", "a")
	eventually(x, "River sends the webhook", func() bool {
		return len(asJSON[[]api.Delivery](b.host, "webhook", "log", hook.ID, "--state", "delivered")) == 1
	})
	equal(x, "deliveries", delivered.Load(), 1)
	a.ok("webhook", "rm", hook.ID)
	obeysBackPressure(a.host, b.host, x.unstartedReceiver(), func() { c.ok("commit", id) })

	check(x, errorOf(c.client.SetSecret(x.Context(), "TOKEN",
		api.SecretRequest{Value: "a long value", Hosts: []string{"example.com"}})))
	equal(x, "a secret from another host", b.sh(id, `echo ${TOKEN:+set}`), "set")
	b.ok("secret", "rm", "TOKEN")
	c.ok("org", "set", "default", "--vcpu", "1")
	a.refused(api.CodeQuotaExceeded, "2 vCPUs", "fork", "counting", "--region", "b")
	b.ok("org", "set", "default", "--vcpu", "none")
	c.ok("release", id)

	a.ok("org", "create", "guests")
	b.refused(api.CodeNameTaken, "guests", "org", "create", "guests")
	key := asJSON[api.Key](b.host, "key", "create", "--org", "guests")
	has(x, c.send(key.Secret, "GET", "/v1/branches", ""), "200 ", `"items":[]`)
	a.ok("key", "rm", key.ID, "--org", "guests")
	has(x, c.send(key.Secret, "GET", "/v1/branches", ""), "401 ")
	c.ok("org", "rm", "guests")
	equal(x, "orgs", len(asJSON[[]api.Org](a.host, "org", "ls")), 1)
}

func errorOf[T any](_ T, err error) error { return err }

func (x trio) anyHostServesE2B() {
	at := func(m *member) *e2bClient {
		return &e2bClient{T: x.T, web: m.web, url: "http://" + m.address + ":7720", key: x.key}
	}
	box := at(x.a).create(`{"templateID": "counting", "timeout": 600}`)
	others := []*member{x.a, x.b, x.c}
	owner := others[slices.IndexFunc(others, func(m *member) bool { return m.Host == x.a.show(box.SandboxID).Host })]
	others = slices.DeleteFunc(others, func(m *member) bool { return m == owner })
	box.e2bClient = at(others[0])
	equal(x, "a command", box.run(askCounter+" | tee /n"), "2")
	has(x, box.call("GET /v2/sandboxes", ""), box.SandboxID)
	equal(x, "a signed URL", box.readSigned("/n"), "200 2\n")
	owner.ok("fleet", "drain")
	box.e2bClient = at(owner)
	equal(x, "after a drain", box.run(askCounter), "3")
	has(x, box.rest("DELETE ", ""), "204 ")
	equal(x, "the list", at(others[1]).call("GET /v2/sandboxes", ""), "200 []\n")
	owner.ok("fleet", "undrain")
	owner.ok("release", box.SandboxID)
}

func (x trio) aRevocationReachesEveryHost() {
	at := func(m *member, key string) *e2bClient {
		return &e2bClient{T: x.T, web: m.web, url: "http://" + m.address + ":7720", key: key}
	}
	key := asJSON[api.Key](x.a.host, "key", "create")
	box := at(x.a, key.Secret).create(`{"templateID": "counting", "timeout": 600}`)
	others := []*member{x.a, x.b, x.c}
	owner := others[slices.IndexFunc(others, func(m *member) bool { return m.Host == x.a.show(box.SandboxID).Host })]
	others = slices.DeleteFunc(others, func(m *member) bool { return m == owner })
	// One host has the sandbox, a second relays its clients, and the third is told to end the keys.
	entry, third := others[0], others[1]
	box.e2bClient = at(entry, key.Secret)
	ann, bob := newSSHUser(x.T), newSSHUser(x.T)
	fingerprint := ann.addWith(owner.host)
	bob.addWith(owner.as(key.Secret))
	anns, bobs := ann.logIn(entry.SSH, box.SandboxID), bob.logIn(entry.SSH, box.SandboxID)

	third.ok("ssh-key", "rm", fingerprint)
	anns.wantEnded("the SSH key's removal")
	equal(x, "another key's session answers", echoes(bobs.session), true)
	third.ok("key", "rm", key.ID)
	bobs.wantEnded("the API key's revocation")
	has(x, box.run("whoami"), "401 ")
	has(x, box.readSigned("/etc/passwd"), "401 ")
	equal(x, "another key's token", box.as(at(entry, x.key), "POST /connect").run("whoami"), "root")
	owner.ok("release", box.SandboxID)
}

// runOn returns a new branch that runs on a host, and is pinned to none.
func (x trio) runOn(m *member) (id string) {
	others := slices.DeleteFunc([]*member{x.a, x.b, x.c}, func(other *member) bool { return other == m })
	m.only(others, func() { id = m.ok("fork", "counting") })
	equal(x, "its host", m.show(id).Host, m.Host)
	return id
}

func (x trio) aDrainedHostsBranchesWakeElsewhere() {
	b := x.b
	u := x.c.user()
	id := x.runOn(b)
	pinned := b.ok("fork", "counting", "--region", "b")
	watcher := x.b.user().client.Watch(x.Context())
	defer watcher.Close()
	watcher.Subscribe(id, ramet.WatchOptions{AfterSeq: 1})
	wait := u.begin(u.command("exec", id, "--", "mkfifo /go; echo before; read </go; echo after"))
	u.awaitOutput(id, "before")
	equal(x, "drained", asJSON[api.Host](x.a.host, "fleet", "drain", b.Host).Draining, true)
	equal(x, "its machines", b.machines(), 0)
	has(x, b.send("", "GET", "/readyz", ""), "503 ")
	b.user().sh(id, "echo >/go")
	equal(x, "a command that ran through the drain", wait(), result{stdout: "before\nafter\n"})
	for seen := ""; seen != "before\nafter\n"; {
		if n := must(watcher.Next()); n.Frame != nil {
			seen += string(n.Frame.Data)
		}
	}
	equal(x, "it has moved", u.show(id).Host != b.Host, true)
	u.refused(api.CodeNoHost, `"b"`, "resume", pinned)
	b.ok("fleet", "undrain")
	equal(x, "a pinned branch", u.sh(pinned, askCounter)+u.show(pinned).Host, "2"+b.Host)

	b.end(syscall.SIGTERM)
	equal(x, "its exit code", b.process.ProcessState.ExitCode(), 0)
	equal(x, "hosts", len(asJSON[[]api.Host](x.a.host, "fleet", "ls")), 2)
	b.join()
	equal(x, "after SIGTERM", u.sh(pinned, askCounter), "3")
	u.ok("release", id, pinned)
}

// count runs commands on a branch through a host, one after another. The function some waits for a
// few more of them. The function stop ends the run, and returns the results that were reported.
func (x trio) count(through *member, id string) (some func(), stop func() []ramet.Result) {
	var reported []ramet.Result
	var n atomic.Int64
	var stopping atomic.Bool
	done := make(chan struct{})
	client := through.user().client
	go func() {
		defer close(done)
		for !stopping.Load() {
			if r, err := client.Run(x.Context(), id, api.ExecRequest{Command: askCounter}); err == nil {
				reported = append(reported, r)
				n.Add(1)
			} else if code := api.CodeOf(err); code != api.CodeInterrupted && code != api.CodeUnavailable {
				x.Errorf("a command: %v (%s)", err, code)
				stopping.Store(true)
			}
		}
	}()
	x.Cleanup(func() { stopping.Store(true); <-done })
	return func() {
			was := n.Load()
			eventually(x, "commands are reported", func() bool { return n.Load() >= was+3 || stopping.Load() })
		}, func() []ramet.Result {
			stopping.Store(true)
			<-done
			return reported
		}
}

// wantOneLine checks that the branch has every reported commit, and counted on without a gap or a repeat.
func (x trio) wantOneLine(h *host, id string, reported []ramet.Result) {
	line := steps(h, id)
	for _, r := range reported {
		equal(x, "the place of commit "+r.CommitID, fmt.Sprintln(slices.Index(line, r.CommitID)+1), string(r.Stdout))
		equal(x, "its output", h.ok("replay", r.CommitID)+"\n", string(r.Stdout))
	}
	var tips int
	graph := must(h.client.GetGraph(x.Context(), id))
	for _, c := range graph.Commits {
		isChild := func(other api.Commit) bool { return other.Parent != nil && *other.Parent == c.ID }
		if c.Branch == id && !slices.ContainsFunc(graph.Commits, isChild) {
			tips++
		}
	}
	equal(x, "its commits without a child", tips, 1)
}

func (x trio) aKilledHostLosesNoReportedCommit() {
	id := x.runOn(x.a)
	some, stop := x.count(x.b, id)
	some()
	// A restart of Postgres that is shorter than a lease costs nothing.
	for range 3 {
		x.postgres.CutConnections(x)
		some()
	}
	equal(x, "its host", x.b.show(id).Host, x.a.Host)
	x.a.end(syscall.SIGKILL)
	some()
	x.wantOneLine(x.c.host, id, stop())
	x.a.join()
	x.a.ok("release", id)
}

func (x trio) aHostThatIsCutOffStopsBeforeAnotherStarts() {
	a, b, c := x.a, x.b, x.c
	id := x.runOn(b)
	some, stop := x.count(c, id)
	some()
	equal(x, "its machines", b.machines(), 1)
	mend := b.cut(postgresIP)
	eventually(x, "another host runs the branch", func() bool {
		// The other hosts are counted first, so that a VM on b is seen later than theirs.
		elsewhere := a.machines() + c.machines()
		if elsewhere > 0 && b.machines() > 0 {
			x.Fatal("the branch has two VMs")
		}
		return elsewhere > 0
	})
	some()
	mend()
	b.awaitJoin()
	some()
	x.wantOneLine(b.host, id, stop())
	b.ok("release", id)

	// A daemon that stands still cannot stop its VM. Once it goes on, it commits nothing.
	id = x.runOn(b)
	some, stop = x.count(c, id)
	some()
	check(x, b.process.Process.Signal(syscall.SIGSTOP))
	some()
	check(x, b.process.Process.Signal(syscall.SIGCONT))
	eventually(x, "it joins again", func() bool { return len(asJSON[[]api.Host](a.host, "fleet", "ls")) == 3 })
	b.awaitJoin()
	equal(x, "its machines", b.machines(), 0)
	x.wantOneLine(b.host, id, stop())
	b.ok("release", id)
}

// readAllPagesOf prepares a host to be cut off from S3, since a guest that then needed a page from there
// would be ended.
func (m *member) readAllPagesOf(id string) {
	m.ok("export", id+"~0", m.TempDir()+"/export")
}

func (x trio) anOutageOfS3IsTypedAndPasses() {
	a, b := x.a, x.b
	id := a.ok("fork", "counting", "--region", "a")
	a.sh(id, "echo one >/f; "+askCounter)
	a.readAllPagesOf(id)
	// That can take long enough for a recovery point. The exec below would then fail at its checkpoint,
	// before it has run. A commit drops the point.
	head := a.ok("commit", id)
	mendA := a.cut(s3IP)
	mendB := b.cut(s3IP)
	c := x.c.user()
	c.refused(api.CodeStoreUnavailable, "cannot reach s3://", "exec", id, "--", "echo two >>/f")
	c.refused(api.CodeStoreUnavailable, "cannot reach s3://", "hibernate", id)
	c.refused(api.CodeStoreUnavailable, "cannot reach s3://", "fork", id, "--region", "b")
	a.refused(api.CodeStoreUnavailable, "cannot reach s3://", "gc")
	b.refused(api.CodeStoreUnavailable, "cannot reach s3://", "check")
	equal(x, "the branch meanwhile", fmt.Sprint(c.show(id).State, c.show(id).Head), fmt.Sprint(api.StateRunning, head))
	mendA()
	mendB()
	equal(x, "afterwards", c.sh(id, askCounter), "3")
	fork := c.ok("fork", id, "--region", "b")
	equal(x, "a fork", c.sh(fork, "cat /f"), "one\ntwo")
	c.ok("release", id, fork)
}

func (x trio) aLocalReportShowsWhatIsUploaded() {
	a, c := x.a, x.c
	c.end(syscall.SIGTERM)
	c.join("--report", "local")
	uploaded := func(commit string) bool { return *asJSON[api.Commit](a.host, "show", commit).Uploaded }
	id := a.ok("fork", "counting", "--region", "c")
	a.sh(id, askCounter)
	eventually(x, "a commit is uploaded", func() bool { return uploaded(a.show(id).Head) })

	c.readAllPagesOf(id)
	mend := c.cut(s3IP)
	equal(x, "a command without S3", a.sh(id, askCounter), "3")
	head := a.show(id).Head
	equal(x, "is uploaded", uploaded(head), false)
	a.refused(api.CodeStoreUnavailable, "cannot reach s3://", "fork", id, "--region", "a")
	c.end(syscall.SIGKILL)
	eventually(x, "its lease ends", func() bool { return len(asJSON[[]api.Host](a.host, "fleet", "ls")) == 2 })
	a.refused(api.CodeStoreUnavailable, "only on the disk of host "+c.Host, "fork", id, "--region", "a")
	a.refused(api.CodeStoreUnavailable, "only on the disk of host "+c.Host, "gc")
	mend()
	c.join("--report", "local")
	fork := a.ok("fork", id, "--region", "a")
	equal(x, "once its host is back", fmt.Sprint(uploaded(head), a.sh(fork, askCounter), a.ok("replay", id)),
		fmt.Sprint(true, "4", "1\n2\n3"))
	a.ok("release", id, fork)
}

func (x trio) collectionIsSafeWhileOthersWrite() {
	a := x.a
	// Each writer's new pages equal garbage that it has just made, and so could share that.
	const fill = "seq 100000 >/dev/shm/f; seq 7 150000 >/f; "
	ctx, cancel := context.WithCancel(x.Context())
	var writers sync.WaitGroup
	var rounds [2]atomic.Int64
	kept := make([]string, 2)
	for i, m := range []*member{x.b, x.c} {
		writers.Go(func() {
			for ctx.Err() == nil && !x.Failed() {
				next := m.ok("fork", "counting", "--region", m.letter)
				m.sh(next, fill)
				if kept[i] != "" {
					m.ok("release", kept[i])
				}
				kept[i] = next
				rounds[i].Add(1)
			}
		})
	}
	var freed int64
	for enough := int64(scaled(3, 60)); min(rounds[0].Load(), rounds[1].Load()) < enough && !x.Failed(); {
		freed += must(a.client.GC(x.Context())).FreedBytes
	}
	cancel()
	writers.Wait()
	equal(x, "something was freed", freed > 0, true)
	eventually(x, "River runs a collection", func() bool {
		return slices.ContainsFunc([]*member{a, x.b, x.c}, func(m *member) bool {
			return bytes.Contains(must(os.ReadFile(m.log)), []byte(`"msg":"collected"`))
		})
	})
	a.ok("check", "--read-data")
	for _, id := range kept {
		fork := a.ok("fork", id, "--region", "a")
		equal(x, "a fork", a.sh(fork, "echo 3 >/proc/sys/vm/drop_caches; tail -qn1 /dev/shm/f /f; "+askCounter),
			"100000\n150000\n2")
		a.ok("release", id, fork)
	}
}
