package daemon

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// engineIn returns an engine on fake VMs whose catalog and files are those of a real home.
func engineIn(t *testing.T, home string) *enginetest.Rig {
	keys, err := Config{Home: home}.initHome()
	must(t, err)
	return enginetest.Open(t, enginetest.NewHome(t), onDisk(t, home, keys))
}

func onDisk(t *testing.T, home string, keys []seal.Key) enginetest.Option {
	return func(cfg *engine.Config) {
		must(t, cfg.Catalog.Close())
		rows, err := catalog.OpenSQLite(t.Context(), filepath.Join(home, catalogName), keys...)
		must(t, err)
		cfg.Catalog = rows
		cfg.Dir = filepath.Join(home, orgsName)
		cfg.Deployment = engine.OnDisk(cfg.Dir, cfg.Admission.Space)
	}
}

func unpack(t *testing.T, file io.Reader) (home string) {
	home = t.TempDir()
	for in := tar.NewReader(file); ; {
		entry, err := in.Next()
		if errors.Is(err, io.EOF) {
			return home
		}
		must(t, err)
		path := filepath.Join(home, entry.Name)
		if entry.Typeflag == tar.TypeDir {
			must(t, os.MkdirAll(path, 0o700))
			continue
		}
		data, err := io.ReadAll(in)
		must(t, err)
		must(t, os.WriteFile(path, data, 0o600))
	}
}

// stallingWriter calls stalled at each write, and then waits for the pipe's reader.
type stallingWriter struct {
	*io.PipeWriter
	stalled context.CancelFunc
}

func (w stallingWriter) Write(p []byte) (int, error) {
	w.stalled()
	return w.PipeWriter.Write(p)
}

func TestAStalledBackupHoldsUpNothingAndStillRestores(t *testing.T) {
	home := t.TempDir()
	r := engineIn(t, home)
	d := &Daemon{cfg: Config{Home: home}, engine: r.Engine}
	savedKey := saveKey(t, d.cfg)
	b := r.NewBranch()
	r.Sh(b, "echo early")
	// The fork keeps only the start of b's log, so a collection would cut the log's file.
	fork := r.ForkOf(b)
	r.Sh(b, "echo late; echo kept > /note")
	_, err := r.Engine.Orgs.Create(r.Ctx, api.OrgRequest{ID: "acme"})
	must(t, err)
	key, err := r.Engine.Keys.Create(r.Ctx, "acme", api.KeyRequest{}, "")
	must(t, err)

	file, pipe := io.Pipe()
	defer file.Close()
	began, stalled := context.WithCancel(t.Context())
	go func() { pipe.CloseWithError(d.backup(r.Ctx, stallingWriter{pipe, stalled})) }()
	<-began.Done()

	ctx, cancel := context.WithTimeout(r.Ctx, time.Minute)
	defer cancel()
	must(t, r.Exporter.Export(ctx, fork, io.Discard, nil))
	_, err = r.Collector.Footprint(ctx)
	must(t, err)
	_, err = r.Checker.Check(ctx, true)
	must(t, err)
	must(t, d.backup(ctx, io.Discard))
	must(t, r.Engine.Keys.Revoke(ctx, "acme", key.ID))
	must(t, r.Engine.Orgs.Remove(ctx, "acme", false))
	_, err = r.Branches.ChangeState(ctx, b, branch.Release)
	must(t, err)
	collected, err := r.Collector.Collect(ctx)
	must(t, err)
	enginetest.Equal(t, "a collection freed bytes", collected.FreedBytes > 0, true)
	must(t, r.Engine.Stop(ctx))

	newHome := Config{Home: t.TempDir()}
	_, err = RestoreBackup(t.Context(), newHome, file, savedKey)
	must(t, err)
	restored := engineIn(t, newHome.Home)
	found, err := restored.Checker.Check(restored.Ctx, true)
	must(t, err)
	enginetest.Equal(t, "faults in the backup", len(found.Damage), 0)
	enginetest.Equal(t, "the file of the branch that was collected", restored.Sh(b, "cat /note"), "kept")
	enginetest.Equal(t, "orgs in the backup", len(restored.Engine.Orgs.List(restored.Ctx)), 2)
}
