package daemon

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/machine/vm/qemu"
)

// configFrom calls FromEnv with only the given variables set. They are written as in "A=1 B=2".
func configFrom(t *testing.T, settings string) (Config, error) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); name == "HOME" || strings.HasPrefix(name, "RAMET_") || strings.HasPrefix(name, "XDG_") {
			t.Setenv(name, "")
		}
	}
	for pair := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
	return FromEnv("1.2.3")
}

func TestSettingsFromTheEnvironment(t *testing.T) {
	here, err := os.Getwd()
	must(t, err)
	self, err := os.Executable()
	must(t, err)
	const xdg = "HOME=/u XDG_STATE_HOME=/s XDG_CACHE_HOME=/c"
	for settings, want := range map[string]Config{
		"HOME=/u":                             {Home: "/u/.local/state/ramet", Cache: "/u/.cache/ramet"},
		xdg:                                   {Home: "/s/ramet", Cache: "/c/ramet"},
		xdg + " RAMET_HOME=/h RAMET_CACHE=/k": {Home: "/h", Cache: "/k"},
		"RAMET_HOME=h/ RAMET_CACHE=./k":       {Home: filepath.Join(here, "h"), Cache: filepath.Join(here, "k")},
		xdg + " RAMET_QEMU=/q RAMET_ACCEL=tcg RAMET_SLOW_COMMITS=1": {
			Home: "/s/ramet", Cache: "/c/ramet", QEMU: qemu.Config{Binary: "/q", Accelerator: "tcg", SlowDirty: true},
		},
		xdg + " RAMET_OVERCOMMIT_CPU=4x RAMET_OVERCOMMIT_MEMORY=1.5 RAMET_DNS=192.0.2.1": {
			Home: "/s/ramet", Cache: "/c/ramet", Overcommit: admission.Overcommit{CPU: 4, Memory: 1.5}, NameServer: netip.MustParseAddrPort("192.0.2.1:53"),
		},
		xdg + " RAMET_GC_INTERVAL=2d RAMET_MIN_FREE_DISK=4GiB RAMET_MIN_FREE_MEMORY=1g RAMET_MASTER_KEY_FILE=key": {
			Home: "/s/ramet", Cache: "/c/ramet", GCInterval: 48 * time.Hour, MinFree: admission.MinFree{Disk: 4 << 30, Memory: 1 << 30}, KeyFile: filepath.Join(here, "key"),
		},
		xdg + " RAMET_DATABASE=postgres://db RAMET_STORE=s3://b RAMET_LEASE=1m RAMET_STORE_CACHE=4gb": {
			Home: "/s/ramet", Cache: "/c/ramet", Fleet: FleetConfig{Database: "postgres://db", Store: "s3://b", Lease: time.Minute, CacheBytes: 4 << 30},
		},
		xdg + " RAMET_SPARES=16 RAMET_PAGE_CACHE=1gb RAMET_HANG_LIMIT=5m": {Home: "/s/ramet", Cache: "/c/ramet", HangLimit: 5 * time.Minute, Spares: 16, PageCache: 1 << 30},
		xdg + " RAMET_DRIVER=QEMU RAMET_FIRECRACKER=/new::/old":           {Home: "/s/ramet", Cache: "/c/ramet", Driver: "qemu", Firecrackers: []string{"/new", "/old"}},
	} {
		want.Version = "1.2.3"
		want.HangLimit = cmp.Or(want.HangLimit, time.Minute)
		want.Agent = filepath.Join(filepath.Dir(self), "ramet-guest")
		want.Driver = cmp.Or(want.Driver, AutoDriver)
		want.Overcommit = cmp.Or(want.Overcommit, admission.DefaultOvercommit)
		want.Spares = cmp.Or(want.Spares, 2)
		want.PageCache = cmp.Or(want.PageCache, 96<<20)
		want.MinFree = cmp.Or(want.MinFree, admission.DefaultMinFree)
		want.GCInterval = cmp.Or(want.GCInterval, 30*time.Minute)
		want.Fleet = cmp.Or(want.Fleet, FleetConfig{Lease: 15 * time.Second, CacheBytes: 10 << 30})
		if got, err := configFrom(t, settings); fmt.Sprint(got) != fmt.Sprint(want) || err != nil {
			t.Errorf("%s:\ngot  %+v, %v\nwant %+v", settings, got, err, want)
		}
	}
}

func TestMissingSettings(t *testing.T) {
	for settings, about := range map[string]string{
		"RAMET_CACHE=/k":         "no state folder",
		"RAMET_HOME=/h":          "no cache folder",
		"RAMET_DRIVER=xen":       "xen",
		"RAMET_OVERCOMMIT_CPU=0": "CPU",
		"RAMET_DNS=x":            "DNS",
		"RAMET_LEASE=1s":         "LEASE",
		"RAMET_STORE_CACHE=1M":   "CACHE",
		"RAMET_SPARES=-1":        "SPARES",
		"RAMET_HANG_LIMIT=1s":    "HANG_LIMIT",
		"RAMET_PAGE_CACHE=512":   "PAGE_CACHE",
	} {
		_, err := configFrom(t, settings)
		wantRefusal(t, err, api.CodeInvalidRequest, about)
	}
}

func TestTheAgentMustBeInstalled(t *testing.T) {
	cfg := Config{Agent: filepath.Join(t.TempDir(), agentName)}
	wantRefusal(t, cfg.checkAgent(), api.CodeMissingTool, cfg.Agent)
	must(t, os.WriteFile(cfg.Agent, nil, 0o700))
	must(t, cfg.checkAgent())
}
