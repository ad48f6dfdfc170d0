package daemon

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/fleet"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// markerSetting is a setting whose value shows which state of a home was copied.
const markerSetting catalog.Setting[string] = "markerSetting"

// moveFixture is a home with the orgs default and second, and an empty fleet.
type moveFixture struct {
	*testing.T
	cfg   Config
	names map[string]string
}

// withHomeCatalog opens the home's catalog, as its daemon would.
func (m moveFixture) withHomeCatalog(use func(*catalog.Catalog)) {
	keys, err := readKeys(m.cfg.keyFile())
	must(m.T, err)
	rows, err := catalog.OpenSQLite(m.Context(), filepath.Join(m.cfg.Home, catalogName), keys...)
	must(m.T, err)
	use(rows)
	must(m.T, rows.Close())
}

func (m moveFixture) org(rows *catalog.Catalog, id string) *catalog.Org {
	o, err := rows.Org(m.Context(), id)
	must(m.T, err)
	return o
}

func (m moveFixture) write(org, value string) {
	m.withHomeCatalog(func(rows *catalog.Catalog) { must(m.T, markerSetting.Put(m.Context(), m.org(rows, org), "", value)) })
}

func (m moveFixture) fleet() fleetServices {
	keys, err := readKeys(m.cfg.keyFile())
	must(m.T, err)
	s, err := m.cfg.Fleet.connect(m.Context(), keys, slog.New(slog.DiscardHandler))
	must(m.T, err)
	m.Cleanup(func() { must(m.T, s.Close()) })
	return s
}

func (m moveFixture) wantInFleet(org, want string) {
	m.Helper()
	if got, err := markerSetting.Get(m.Context(), m.org(m.fleet().catalog, org), ""); got != want {
		m.Errorf("the fleet's %s has %q, %v; want %q", org, got, err, want)
	}
}

func (m moveFixture) move() (MoveResult, error) {
	return MoveIntoFleet(m.Context(), m.cfg, MoveOptions{Names: m.names, Stop: func() error { return nil }, Progress: func(api.Task) {}})
}

// interrupt runs a move that copies the rows, and then cannot write the home's format.
func (m moveFixture) interrupt() {
	obstacle := filepath.Join(m.cfg.Home, formatName+vfs.TempSuffix)
	must(m.T, os.MkdirAll(filepath.Join(obstacle, "full"), 0o700))
	if _, err := m.move(); err == nil || !strings.Contains(err.Error(), obstacle) {
		m.Fatalf("the move gave %v", err)
	}
	must(m.T, os.RemoveAll(obstacle))
}

func (m moveFixture) finish() {
	m.Helper()
	moved, err := m.move()
	must(m.T, err)
	if version, _ := readFormat(m.cfg.Home); version != fleetHome || len(moved.Orgs) != 2 || moved.Bytes != int64(len("home's")) {
		m.Errorf("moved %+v, and the format is %d", moved, version)
	}
	if _, err := os.Stat(filepath.Join(m.cfg.Home, moveNoteName)); !errors.Is(err, fs.ErrNotExist) {
		m.Errorf("the note is left: %v", err)
	}
}

func (m moveFixture) wantRefused() {
	m.Helper()
	_, err := m.move()
	wantRefusal(m.T, err, api.CodeStoreRefused, "from an earlier move")
	if version, _ := readFormat(m.cfg.Home); version != standaloneHome {
		m.Errorf("the home can no longer be used alone: its format is %d", version)
	}
}

func aMoveThatEndedAfterItsRowsLosesNothing(t *testing.T, emptyFleet func(*testing.T) FleetConfig) {
	for name, then := range map[string]func(moveFixture){
		"an unchanged home leaves the fleet's files alone": func(m moveFixture) {
			s, log := m.fleet(), path.Join(fleet.OrgFolder("default"), "log")
			must(m.T, s.s3.Write(m.Context(), log, []byte("fleet's")))
			m.withHomeCatalog(func(*catalog.Catalog) {})
			m.finish()
			m.wantInFleet("default", "old")
			if got, err := s.s3.Read(m.Context(), log); got != "fleet's" {
				m.Errorf("the fleet's file has %q, %v", got, err)
			}
		},
		"a changed home can only go to another fleet": func(m moveFixture) {
			m.write("default", "new")
			m.wantRefused()
			m.wantRefused()
			first := m
			m.cfg.Fleet = emptyFleet(m.T)
			m.interrupt()
			first.wantRefused()
			m.finish()
			m.wantInFleet("default", "new")
		},
		"a new org": func(m moveFixture) {
			m.write("third", "new")
			m.wantRefused()
		},
		"the fleet has only the last org": func(m moveFixture) {
			must(m.T, m.org(m.fleet().catalog, "default").Delete(m.Context()))
			m.wantRefused()
		},
		"a home from a backup": func(m moveFixture) {
			must(m.T, os.Remove(filepath.Join(m.cfg.Home, moveNoteName)))
			m.wantRefused()
		},
		"another name": func(m moveFixture) {
			m.names = map[string]string{"second": "other"}
			_, err := m.move()
			wantRefusal(m.T, err, api.CodeInvalidRequest, "copied the org second as second")
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := moveFixture{T: t, cfg: Config{Home: homeWith(t, files{formatName: format1, keyName: key1}), Fleet: emptyFleet(t)}}
			m.write("default", "old")
			m.write("second", "old")
			folder := filepath.Join(m.cfg.Home, orgsName, "default")
			must(t, errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, "log"), []byte("home's"), 0o600)))
			m.interrupt()
			m.wantInFleet("second", "old")
			then(m)
		})
	}
}
