package storagetest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/ramet-vm/ramet/internal/testenv"
)

// Postgres is a server of one test's own.
type Postgres struct {
	dir, address string
	databases    atomic.Int64
	launch       func()
	end          func(syscall.Signal)
}

// StartPostgres starts the server of Debian's package on ip. Unless durable is set, it never syncs.
func StartPostgres(t testing.TB, ip string, durable bool) *Postgres {
	t.Helper()
	testenv.OnlyInTestAll(t, "needs Postgres")
	bins, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(bins) == 0 {
		t.Fatal("Postgres is not installed. Run `scripts/install-deps postgresql`.")
	}
	bin := filepath.Dir(bins[len(bins)-1])
	// t.TempDir is inside a folder that no other user may enter.
	dir, err := os.MkdirTemp("", "ramet-pg-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	// Postgres refuses to run as root. A nil owner means the current user.
	var owner *syscall.Credential
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		must(t, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		must(t, os.Chown(dir, uid, gid))
		owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	// Most servers sort text by a language's rules, where SQLite sorts bytes.
	initdb := command(bin+"/initdb", "-D", "data", "-U", "ramet", "--auth=trust", "--no-sync",
		"--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en")
	initdb.Dir = dir
	initdb.Env = []string{"LC_ALL=C"}
	initdb.SysProcAttr = &syscall.SysProcAttr{Credential: owner, Pdeathsig: syscall.SIGQUIT}
	if out, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v: %s", err, out)
	}
	must(t, os.WriteFile(dir+"/data/pg_hba.conf", []byte("local all all trust\nhost all all all trust\n"), 0o600))
	port := freePorts(t, 1)[0]
	p := &Postgres{dir: dir, address: net.JoinHostPort(ip, port)}
	p.launch = func() {
		server := command(bin+"/postgres", "-D", "data", "-k", dir, "-h", ip, "-p", port, "-c", fmt.Sprint("fsync=", durable))
		server.Dir = dir
		server.Env = initdb.Env
		server.SysProcAttr = initdb.SysProcAttr
		p.end = start(t, server, syscall.SIGINT, "ready to accept connections")
	}
	p.launch()
	return p
}

// Crash does what `pg_ctl restart -m immediate` does, so Postgres forgets all that it had
// not written to its log. It returns once the server has recovered.
func (p *Postgres) Crash() {
	p.end(syscall.SIGQUIT)
	p.launch()
}

// Database creates an empty database, and returns its URL.
func (p *Postgres) Database(t testing.TB) string {
	t.Helper()
	name := fmt.Sprint("catalog", p.databases.Add(1))
	p.exec(t, "CREATE DATABASE "+name)
	return "postgres://ramet@" + p.address + "/" + name
}

// CutConnections ends the connection of every client.
func (p *Postgres) CutConnections(t testing.TB) {
	t.Helper()
	p.exec(t, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname LIKE 'catalog%'")
}

func (p *Postgres) exec(t testing.TB, statement string) {
	t.Helper()
	_, port, _ := net.SplitHostPort(p.address)
	conn, err := pgx.Connect(t.Context(), fmt.Sprintf("host=%s port=%s user=ramet dbname=postgres", p.dir, port))
	must(t, err)
	defer func() { _ = conn.Close(context.Background()) }()
	_, err = conn.Exec(t.Context(), statement)
	must(t, err)
}
