package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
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
	key          string // of the API
}

// The last bytes of the bridge's addresses.
const postgresIP, s3IP = ".1", ".2"

func newFleet(t *testing.T) *fleet {
	if os.Geteuid() != 0 {
		t.Skip("network namespaces need root")
	}
	check(t, prepareSeed())
	n := rand.N(512)
	f := &fleet{T: t, name: fmt.Sprint("ramet", n), subnet: fmt.Sprintf("198.%d.%d", 18+n/256, n%256)} // which is set aside for tests
	f.ip("link add %s type bridge", f.name)
	t.Cleanup(func() { f.ip("link del %s", f.name) })
	f.ip("addr add %s/24 dev %s", f.subnet+postgresIP, f.name)
	f.ip("addr add %s/24 dev %s", f.subnet+s3IP, f.name)
	f.ip("link set %s up", f.name)
	f.postgres = storagetest.StartPostgres(t, f.subnet+postgresIP, false)
	f.env = append(storagetest.Env(storagetest.StartS3(t, f.subnet+s3IP).Folder()), "RAMET_DATABASE="+f.postgres.Database(t),
		"RAMET_LEASE=9s", "RAMET_GC_INTERVAL=20s", "RAMET_STORE_CACHE=1g", noSpares)
	return f
}

func (f *fleet) ip(format string, args ...any) {
	f.Helper()
	if out, err := exec.Command("ip", strings.Fields(fmt.Sprintf(format, args...))...).CombinedOutput(); err != nil { //nolint:noctx // also for clean-ups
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
		check(f, errors.Join(os.Mkdir(home, 0o700), os.WriteFile(home+"/master.key", must(os.ReadFile(seed+"/master.key")), 0o600)))
	}
	h := &host{T: f.T, home: home, program: program, client: must(ramet.NewWithConfig(ramet.Config{Home: home, Binary: plain}))}
	m := &member{
		team:  &team{host: h, log: filepath.Join(home, ramet.LogName), web: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}},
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
			_, _ = m.client.Stop(context.Background()) // there is a daemon only if the test failed early
		}
		f.ip("link del %s", m.namespace)
		f.ip("netns del %s", m.namespace)
		if log, _ := os.ReadFile(m.log); f.Failed() || bytes.Contains(log, []byte("DATA RACE")) || bytes.Contains(log, []byte("panic")) {
			f.Errorf("the log of %s:\n%s", letter, log)
		}
	})
	return m
}

func (m *member) join(flags ...string) {
	m.Helper()
	m.env = m.fleet.env
	m.process = exec.Command("nsenter", append([]string{ //nolint:noctx // its clean-up ends it
		"--net=/run/netns/" + m.namespace, m.program, "serve", "--region", m.letter, "--log-format", "json",
		"--listen", m.address + ":7700", "--ssh", m.address + ":2222", "--e2b", m.address + ":7720",
	}, flags...)...)
	log := must(os.OpenFile(m.log, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))
	defer log.Close()
	m.process.Env, m.process.Stderr, m.process.SysProcAttr = m.command().Env, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(m, m.process.Start())
	process, ended := m.process, make(chan struct{})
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

func (m *member) end(signal syscall.Signal) {
	_ = m.process.Process.Signal(signal) // it may have ended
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
	h.env = []string{"RAMET_URL=" + m.URL, "RAMET_API_KEY=" + m.fleet.key, "RAMET_HOME=" + m.TempDir(), "NO_PROXY=*"}
	h.client = must(ramet.NewWithConfig(ramet.Config{URL: m.URL, APIKey: m.fleet.key}))
	return &h
}

// only calls do while no other of the hosts takes a branch.
func (m *member) only(others []*member, do func()) {
	for _, other := range others {
		m.ok("fleet", "drain", other.Host)
	}
	do()
	for _, other := range others {
		m.ok("fleet", "undrain", other.Host)
	}
}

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
