package catalog

import (
	"bufio"
	"context"
	"database/sql"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
)

// postgres is a server of the test's own, which listens only on a socket in dir.
type postgres struct {
	dir, bin  string
	owner     *syscall.Credential // nil for this user
	databases int
}

func startPostgres(t *testing.T) *postgres {
	t.Helper()
	bins, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(bins) == 0 {
		t.Fatal("Postgres is not installed. Run `scripts/install-deps postgresql`.")
	}
	// t.TempDir is inside a folder that no other user may enter.
	dir, err := os.MkdirTemp("", "ramet-pg-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	p := &postgres{dir: dir, bin: filepath.Dir(bins[len(bins)-1])}
	if os.Geteuid() == 0 { // as whom Postgres refuses to run
		nobody, err := user.Lookup("nobody")
		must(t, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		must(t, os.Chown(dir, uid, gid))
		p.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	// Most servers sort text by a language's rules, where SQLite sorts bytes.
	out, err := p.command("initdb", "-D", "data", "-U", "ramet", "--auth=trust", "--no-sync",
		"--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en").CombinedOutput()
	if err != nil {
		t.Fatalf("initdb: %v: %s", err, out)
	}

	server := p.command("postgres", "-D", "data", "-k", dir, "-c", "listen_addresses=", "-c", "fsync=off")
	log, err := server.StderrPipe()
	must(t, err)
	must(t, server.Start())
	var said strings.Builder
	ready := false
	for lines := bufio.NewScanner(log); !ready && lines.Scan(); {
		fmt.Fprintln(&said, lines.Text())
		ready = strings.Contains(lines.Text(), "ready to accept connections")
	}
	ended := make(chan error)
	go func() {
		_, _ = io.Copy(io.Discard, log)
		ended <- server.Wait()
	}()
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGINT) // it may have ended by itself
		must(t, <-ended)
	})
	if !ready {
		t.Fatalf("Postgres did not start:\n%s", &said)
	}
	return p
}

func (p *postgres) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), filepath.Join(p.bin, name), args...)
	cmd.Dir, cmd.Env = p.dir, []string{"LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.owner, Pdeathsig: syscall.SIGQUIT}
	return cmd
}

func (p *postgres) connect(t *testing.T, database string) *sql.DB {
	t.Helper()
	db, err := sql.Open("pgx", fmt.Sprintf("host=%s port=5432 user=ramet dbname=%s", p.dir, database))
	must(t, err)
	return db
}

// create makes an empty database, and returns its name.
func (p *postgres) create(t *testing.T) string {
	t.Helper()
	db := p.connect(t, "postgres")
	defer db.Close()
	p.databases++
	name := fmt.Sprint("catalog", p.databases)
	_, err := db.ExecContext(t.Context(), "CREATE DATABASE "+name)
	must(t, err)
	return name
}
