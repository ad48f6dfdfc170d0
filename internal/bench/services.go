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
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// services are a schema in the user's Postgres and a folder in their S3, for one run.
type services struct {
	*run
	db *pgx.Conn
	// database and store are the addresses of the schema and the folder, as `ramet serve` takes them.
	database, store string
	keyFile         string
}

// withServices makes the schema and the folder, calls use, and removes both.
func (r *run) withServices(ctx context.Context, use func(services) error) (err error) {
	name := "bench_" + strings.ToLower(rand.Text()[:10])
	fleet := r.Daemon.Fleet
	s := services{
		run:     r,
		store:   strings.TrimRight(fleet.Store, "/") + "/" + name,
		keyFile: filepath.Join(r.dir, "fleet.key"),
	}
	s3, err := bucket.NewClient(bucket.LocationFromEnv(s.store, r.Daemon.AllowPlaintext))
	if err != nil {
		return err
	}
	defer s3.Close()
	address, err := url.Parse(fleet.Database)
	if err != nil {
		return api.Errorf(api.CodeInvalidRequest, "the database's address cannot be read").
			WithHint("Write postgres://USER:PASSWORD@HOST/DATABASE, with the password percent-encoded.")
	}
	s.db, err = connect(ctx, catalog.PostgresAddress{URL: fleet.Database, AllowPlaintext: r.Daemon.AllowPlaintext})
	if err != nil {
		return err
	}
	cleanupCtx := context.WithoutCancel(ctx)
	defer func() { _ = s.db.Close(cleanupCtx) }()
	if _, err := s.db.Exec(ctx, "CREATE SCHEMA "+name); err != nil {
		return err
	}
	defer func() {
		_, failure := s.db.Exec(cleanupCtx, "DROP SCHEMA "+name+" CASCADE")
		err = errors.Join(err, failure, s3.RemoveAll(cleanupCtx, ""))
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

func connect(ctx context.Context, address catalog.PostgresAddress) (*pgx.Conn, error) {
	config, err := address.Config()
	if err != nil {
		return nil, err
	}
	db, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		failure := api.Errorf(api.CodeUnavailable, "cannot use Postgres: %v", err).WithHint("Check RAMET_DATABASE.")
		return nil, address.ExplainMissingTLS(failure)
	}
	return db, nil
}

// withHost starts a host of the fleet with an empty cache, in the region name. It calls use with a
// client of that host, and then stops the host.
func (s services) withHost(ctx context.Context, name string, use func(*ramet.Client) error) (err error) {
	home := filepath.Join(s.dir, name)
	serve := exec.CommandContext(context.WithoutCancel(ctx), s.Binary,
		"serve", "--announce", "--database", s.database, "--store", s.store, "--region", name)
	serve.Env = append(os.Environ(), "RAMET_HOME="+home, "RAMET_MASTER_KEY_FILE="+s.keyFile)
	serve.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	announced, err := serve.StdoutPipe()
	if err != nil {
		return err
	}
	if err := serve.Start(); err != nil {
		return err
	}
	defer func() {
		// The signal fails if the host has already exited.
		_ = serve.Process.Signal(syscall.SIGTERM)
		_ = serve.Wait()
	}()
	var failure *api.Error
	if err := json.NewDecoder(announced).Decode(&failure); err != nil {
		return fmt.Errorf("start a host: %w", err)
	}
	if failure != nil {
		return failure
	}
	c, err := ramet.NewWithConfig(ramet.Config{Home: home, Binary: s.Binary})
	if err != nil {
		return err
	}
	defer c.Close()
	return use(c)
}
