package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/storagetest"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// fleet is hosts in network namespaces, on a bridge that has Postgres and S3.
type fleet struct {
	*testing.T
	name, subnet string
	postgres     *storagetest.Postgres
	env          []string
	key          string // an API key of the default org
}

// The last bytes of the bridge's addresses.
const postgresIP, s3IP = ".1", ".2"

// allowPlaintext is for the bridge, which never leaves this computer.
const allowPlaintext = "RAMET_ALLOW_PLAINTEXT=1"

func newFleet(t *testing.T) *fleet {
	if os.Geteuid() != 0 {
		t.Skip("network namespaces need root")
	}
	check(t, prepareSeed())
	n := rand.N(512)
	// 198.18.0.0/15 is set aside for tests.
	f := &fleet{T: t, name: fmt.Sprint("ramet", n), subnet: fmt.Sprintf("198.%d.%d", 18+n/256, n%256)}
	f.ip("link add %s type bridge", f.name)
	t.Cleanup(func() { f.ip("link del %s", f.name) })
	f.ip("addr add %s/24 dev %s", f.subnet+postgresIP, f.name)
	f.ip("addr add %s/24 dev %s", f.subnet+s3IP, f.name)
	f.ip("link set %s up", f.name)
	f.postgres = storagetest.StartPostgres(t, f.subnet+postgresIP, false)
	f.env = append(storagetest.Env(storagetest.StartS3(t, f.subnet+s3IP).Folder()), "RAMET_DATABASE="+f.postgres.Database(t),
		"RAMET_LEASE=9s", "RAMET_GC_INTERVAL=20s", "RAMET_STORE_CACHE=1g", noSpares, allowPlaintext)
	return f
}

// ip runs ip(8) with the words of a formatted line.
func (f *fleet) ip(format string, args ...any) {
	f.Helper()
	// Clean-ups call this too, after the test's context has ended.
	cmd := exec.CommandContext(context.Background(), "ip", strings.Fields(fmt.Sprintf(format, args...))...)
	if out, err := cmd.CombinedOutput(); err != nil {
		f.Fatalf("ip "+format+": %s", append(args, out)...)
	}
}

// member is one host, whose region is its letter.
type member struct {
	*team
	fleet             *fleet
	letter, namespace string
	address           string
	process           *exec.Cmd
	ended             chan struct{}
}

// add gives a host a namespace and a home, which has only the master key unless it is to be a copy of the seed.
func (f *fleet) add(letter, program string, seeded bool) *member {
	home := filepath.Join(f.TempDir(), "home")
	if seeded {
		check(f, os.CopyFS(home, os.DirFS(seed)))
	} else {
		check(f, os.Mkdir(home, 0o700))
		check(f, os.WriteFile(home+"/master.key", must(os.ReadFile(seed+"/master.key")), 0o600))
	}
	h := &host{T: f.T, home: home, program: program, client: must(ramet.NewWithConfig(ramet.Config{Home: home, Binary: plain}))}
	m := &member{
		team: &team{
			host: h, log: filepath.Join(home, ramet.LogName),
			web: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
		},
		fleet: f, letter: letter, namespace: f.name + letter, address: fmt.Sprint(f.subnet, ".", letter[0]),
	}
	f.ip("netns add %s", m.namespace)
	f.ip("link add %[1]s type veth peer name eth0 netns %[1]s", m.namespace)
	f.ip("link set %s master %s up", m.namespace, f.name)
	f.ip("-n %s addr add %s/24 dev eth0", m.namespace, m.address)
	f.ip("-n %s link set eth0 up", m.namespace)
	f.ip("-n %s link set lo up", m.namespace)
	f.Cleanup(func() {
		if m.process != nil {
			m.end(syscall.SIGKILL)
		} else {
			// A private daemon runs only if the test failed before the host joined.
			_, _ = m.client.Stop(context.Background())
		}
		f.ip("link del %s", m.namespace)
		f.ip("netns del %s", m.namespace)
		log, _ := os.ReadFile(m.log)
		if f.Failed() || bytes.Contains(log, []byte("DATA RACE")) || bytes.Contains(log, []byte("panic")) {
			f.Errorf("the log of %s:\n%s", letter, log)
		}
	})
	return m
}

// join starts `ramet serve` in the host's namespace, and waits until it has joined the fleet.
func (m *member) join(flags ...string) {
	m.Helper()
	m.env = m.fleet.env
	// The member's clean-up ends the process.
	m.process = exec.CommandContext(context.Background(), "nsenter", append([]string{
		"--net=/run/netns/" + m.namespace, m.program, "serve", "--region", m.letter, "--log-format", "json",
		"--listen", m.address + ":7700", "--ssh", m.address + ":2222", "--e2b", m.address + ":7720",
	}, flags...)...)
	log := must(os.OpenFile(m.log, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))
	defer log.Close()
	m.process.Env = m.command().Env
	m.process.Stderr = log
	m.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(m, m.process.Start())
	process := m.process
	ended := make(chan struct{})
	go func() {
		_ = process.Wait()
		close(ended)
	}()
	m.ended = ended
	m.awaitJoin()
}

func (m *member) awaitJoin() {
	m.Helper()
	eventually(m, "the host joins", func() bool {
		select {
		case <-m.ended:
			m.Fatal("the host has ended")
		default:
		}
		r := m.ramet("--json", "status")
		return r.code == 0 && json.Unmarshal([]byte(r.stdout), &m.Status) == nil
	})
}

// end signals the host's daemon, and waits for its end.
func (m *member) end(signal syscall.Signal) {
	// The process may have ended already.
	_ = m.process.Process.Signal(signal)
	<-m.ended
}

// machines counts the children with a guest's memory: a host that tries to join has others, such as `qemu --version`.
// It does not ask the daemon, which may be in no state to answer.
func (m *member) machines() (n int) {
	for _, pid := range childrenOf(m, m.process.Process.Pid) {
		if maps, _ := os.ReadFile(vmmAt(pid) + "/maps"); bytes.Contains(maps, []byte("/memory")) {
			n++
		}
	}
	return n
}

// cut drops what the host sends to one of the bridge's addresses, until mend.
func (m *member) cut(last string) (mend func()) {
	m.fleet.ip("-n %s route add blackhole %s", m.namespace, m.fleet.subnet+last)
	return func() { m.fleet.ip("-n %s route del blackhole %s", m.namespace, m.fleet.subnet+last) }
}

// user is a client with a key, which unlike the operator's rides out a host's absence.
func (m *member) user() *host {
	h := *m.host
	h.env = []string{"RAMET_URL=" + m.URL, "RAMET_API_KEY=" + m.fleet.key, "RAMET_HOME=" + m.TempDir(), "NO_PROXY=*", allowPlaintext}
	h.client = must(ramet.NewWithConfig(ramet.Config{URL: m.URL, APIKey: m.fleet.key, AllowPlaintext: true}))
	return &h
}

// only calls do while the other hosts are drained, so that a new branch goes to m.
func (m *member) only(others []*member, do func()) {
	for _, other := range others {
		m.ok("fleet", "drain", other.Host)
	}
	do()
	for _, other := range others {
		m.ok("fleet", "undrain", other.Host)
	}
}

// steps returns the ids of the commits that a branch's commands made, oldest first.
func steps(h *host, branch string) (ids []string) {
	for _, c := range asJSON[[]api.Commit](h, "log", branch, "--kind", "exec") {
		ids = append(ids, c.ID)
	}
	return ids
}

// `make bench-fleet` runs this for its figures.
func TestBenchOfAFleet(t *testing.T) {
	long(t)
	bench := exec.CommandContext(t.Context(), plain, "bench", "--only", "fleet")
	bench.Env = append(append(os.Environ(), storagetest.Env(storagetest.StartS3(t, storagetest.Loopback).Folder())...),
		"RAMET_HOME="+t.TempDir(), "RAMET_DATABASE="+storagetest.StartPostgres(t, storagetest.Loopback, true).Database(t))
	out, err := bench.CombinedOutput()
	t.Logf("\n%s", out)
	check(t, err)
	has(t, string(out), "what a cold fork reads")
}
