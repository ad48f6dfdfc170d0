package bench

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// services are a schema in the user's Postgres and a folder in their S3, for one run.
type services struct {
	*run
	db              *pgx.Conn
	database, store string
	keyFile         string
}

// withServices leaves nothing in either.
func (r *run) withServices(ctx context.Context, use func(services) error) (err error) {
	name, fleet := "bench_"+strings.ToLower(rand.Text()[:10]), r.Daemon.Fleet
	s := services{run: r, store: strings.TrimRight(fleet.Store, "/") + "/" + name, keyFile: filepath.Join(r.dir, "fleet.key")}
	s3, err := bucket.NewClient(bucket.LocationFromEnv(s.store))
	if err != nil {
		return err
	}
	defer s3.Close()
	address, err := url.Parse(fleet.Database)
	if err != nil {
		return api.Errorf(api.CodeInvalidRequest, "the database's address cannot be read").WithHint("Write postgres://USER:PASSWORD@HOST/DATABASE, with the password percent-encoded.")
	}
	if s.db, err = pgx.Connect(ctx, fleet.Database); err != nil {
		return api.Errorf(api.CodeUnavailable, "cannot use Postgres: %v", err).WithHint("Check RAMET_DATABASE.")
	}
	after := context.WithoutCancel(ctx)
	defer func() { _ = s.db.Close(after) }()
	if _, err := s.db.Exec(ctx, "CREATE SCHEMA "+name); err != nil {
		return err
	}
	defer func() {
		_, failure := s.db.Exec(after, "DROP SCHEMA "+name+" CASCADE")
		err = errors.Join(err, failure, s3.RemoveAll(after, ""))
	}()
	query := address.Query()
	query.Set("search_path", name)
	address.RawQuery = query.Encode()
	s.database = address.String()
	if err := os.WriteFile(s.keyFile, fmt.Appendf(nil, "%x\n", seal.NewKey()), 0o600); err != nil {
		return err
	}
	return use(s)
}

// withHost calls use with a host whose cache is empty, and whose region is its name.
func (s services) withHost(ctx context.Context, name string, use func(*ramet.Client) error) (err error) {
	home := filepath.Join(s.dir, name)
	serve := exec.CommandContext(context.WithoutCancel(ctx), s.Binary, "serve", "--announce", "--database", s.database, "--store", s.store, "--region", name)
	serve.Env = append(os.Environ(), "RAMET_HOME="+home, "RAMET_MASTER_KEY_FILE="+s.keyFile)
	serve.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	announced, err := serve.StdoutPipe()
	if err == nil {
		err = serve.Start()
	}
	if err != nil {
		return err
	}
	defer func() {
		_ = serve.Process.Signal(syscall.SIGTERM) // it may have failed to start
		_ = serve.Wait()
	}()
	var failure *api.Error
	if err := json.NewDecoder(announced).Decode(&failure); err != nil {
		return fmt.Errorf("start a host: %w", err)
	} else if failure != nil {
		return failure
	}
	c, err := ramet.NewWithConfig(ramet.Config{Home: home, Binary: s.Binary})
	if err != nil {
		return err
	}
	defer c.Close()
	return use(c)
}
