package daemon

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/fleet/lease"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/machine/vm/qemu"
	"github.com/ramet-vm/ramet/internal/machine/vm/vfio"
	"github.com/ramet-vm/ramet/internal/quantity"
	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// agentName is the agent's file, which is installed beside this program.
const agentName = "ramet-guest"

const (
	maxSpares    = 256
	minHangLimit = 10 * time.Second
)

// DriverVariable is the environment's name for Config.Driver.
const DriverVariable = "RAMET_DRIVER"

// Config is a daemon's settings. Its paths are absolute.
type Config struct {
	Home, Cache string
	Agent       string
	KeyFile     string // of the master key, or empty for the home's own
	Version     string

	Driver              string // one of DriverNames
	QEMU                qemu.Config
	Firecrackers        []string // the programs; if there is none, those that are installed
	FirecrackerReleases string   // a mirror, or empty

	Overcommit      engine.Overcommit
	GPUs            vfio.Pool
	MinFree         engine.MinFree
	GCInterval      time.Duration  // zero for never
	HangLimit       time.Duration  // how long a guest may leave a ping unanswered; zero for the default
	Spares          int            // VMMs that are started ahead, for each shape
	PageCache       int64          // the bytes of decoded pages that all orgs share
	NameServer      netip.AddrPort // for guests; if it is not valid, the host's
	Private         bool           // it serves only the user who started it, so guests may reach private ranges
	E2B             string         // an address to serve E2B's protocol on, or empty
	SSH             string         // an address to serve SSH on, or empty
	Listen          string         // an address to serve the API on, for keys, or empty
	TLSCert, TLSKey string         // PEM files for Listen, or empty

	Region  string
	Fleet   FleetConfig
	Unasked bool // a command that found no daemon starts it, which is not how a host joins a fleet

	Network *network.Host // the way out; if it is nil, this host's
	Backend *Backend      // what runs the machines; if it is nil, this host's VMMs
}

// FromEnv returns the settings that the environment gives.
func FromEnv(version string) (cfg Config, err error) {
	cfg.Version = version
	cfg.QEMU = qemu.Config{
		Binary: os.Getenv("RAMET_QEMU"), Accelerator: os.Getenv("RAMET_ACCEL"), SlowDirty: os.Getenv("RAMET_SLOW_COMMITS") != "",
	}
	cfg.FirecrackerReleases = strings.TrimSpace(os.Getenv("RAMET_FIRECRACKER_RELEASES"))
	cfg.Firecrackers = slices.DeleteFunc(filepath.SplitList(strings.TrimSpace(os.Getenv("RAMET_FIRECRACKER"))), func(s string) bool { return s == "" })
	cfg.Driver = cmp.Or(strings.ToLower(strings.TrimSpace(os.Getenv(DriverVariable))), AutoDriver)
	if !slices.Contains(DriverNames, cfg.Driver) {
		return cfg, api.Errorf(api.CodeInvalidRequest, "%s is %q", DriverVariable, cfg.Driver).WithHint("Use one of: %s.", strings.Join(DriverNames, ", "))
	}
	if err := cmp.Or(cfg.readMachineSettings(), cfg.readStorageSettings(), cfg.readFleetSettings()); err != nil {
		return cfg, err
	}
	if cfg.Home, err = ramet.Home(""); err != nil {
		return cfg, err
	}
	if cfg.Cache = os.Getenv("RAMET_CACHE"); cfg.Cache == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return cfg, api.Errorf(api.CodeInvalidRequest, "no cache folder: %v", err).WithHint("Set RAMET_CACHE.")
		}
		cfg.Cache = filepath.Join(base, "ramet")
	}
	self, err := os.Executable()
	if err != nil {
		return cfg, fmt.Errorf("find this program: %w", err)
	}
	cfg.Agent = filepath.Join(filepath.Dir(self), agentName)
	cfg.Cache, err = filepath.Abs(cfg.Cache)
	return cfg, err
}

func (cfg *Config) readMachineSettings() (err error) {
	cfg.Overcommit = engine.DefaultOvercommit
	for name, ratio := range map[string]*float64{"RAMET_OVERCOMMIT_CPU": &cfg.Overcommit.CPU, "RAMET_OVERCOMMIT_MEMORY": &cfg.Overcommit.Memory} {
		if text := strings.TrimSpace(os.Getenv(name)); text != "" {
			if *ratio, err = strconv.ParseFloat(strings.TrimSuffix(text, "x"), 64); err != nil || !(*ratio > 0) {
				return api.Errorf(api.CodeInvalidRequest, "%s is %q", name, text).WithHint("Use a number above zero, such as 4 or 1.5.")
			}
		}
	}
	if cfg.GPUs, err = vfio.Parse(os.Getenv(vfio.Variable)); err != nil {
		return err
	}
	text := cmp.Or(strings.TrimSpace(os.Getenv("RAMET_SPARES")), "2")
	if cfg.Spares, err = strconv.Atoi(text); err != nil || cfg.Spares < 0 || cfg.Spares > maxSpares {
		return api.Errorf(api.CodeInvalidRequest, "RAMET_SPARES is %q", text).WithHint("Use a number from 0 to %d.", maxSpares)
	}
	if cfg.HangLimit, err = durationSetting("RAMET_HANG_LIMIT", 0, minHangLimit); err != nil {
		return err
	}
	text = strings.TrimSpace(os.Getenv("RAMET_DNS"))
	if addr, err := netip.ParseAddr(text); err == nil {
		text = netip.AddrPortFrom(addr, 53).String()
	}
	if cfg.NameServer, err = netip.ParseAddrPort(text); err != nil && text != "" {
		return api.Errorf(api.CodeInvalidRequest, "RAMET_DNS is %q", text).WithHint("Use a name server's IP address, with an optional :port.")
	}
	return nil
}

func (cfg *Config) readStorageSettings() (err error) {
	if cfg.PageCache, err = sizeSetting("RAMET_PAGE_CACHE", store.DefaultCacheBytes, store.MinCacheBytes); err != nil {
		return err
	}
	if cfg.MinFree.Disk, err = sizeSetting("RAMET_MIN_FREE_DISK", engine.DefaultMinFree.Disk, vfs.ReserveBytes); err != nil {
		return err
	}
	if cfg.MinFree.Memory, err = sizeSetting("RAMET_MIN_FREE_MEMORY", engine.DefaultMinFree.Memory, 1<<20); err != nil {
		return err
	}
	if text := cmp.Or(strings.TrimSpace(os.Getenv("RAMET_GC_INTERVAL")), "30m"); !quantity.Never(text) {
		var ok bool
		if cfg.GCInterval, ok = quantity.Duration(text); !ok || cfg.GCInterval < time.Second {
			return api.Errorf(api.CodeInvalidRequest, "RAMET_GC_INTERVAL is %q", text).WithHint("Use a duration of at least 1s, such as 30m, or never.")
		}
	}
	if text := strings.TrimSpace(os.Getenv(keyVariable)); text != "" {
		cfg.KeyFile, err = filepath.Abs(text)
	}
	return err
}

func (cfg *Config) readFleetSettings() (err error) {
	f := &cfg.Fleet
	f.Database, f.Store = strings.TrimSpace(os.Getenv("RAMET_DATABASE")), strings.TrimSpace(os.Getenv("RAMET_STORE"))
	if f.Lease, err = durationSetting("RAMET_LEASE", lease.Default, lease.Min); err != nil {
		return err
	}
	f.CacheBytes, err = sizeSetting("RAMET_STORE_CACHE", bucket.DefaultCacheBytes, bucket.MinCacheBytes)
	return err
}

func durationSetting(name string, usual, least time.Duration) (time.Duration, error) {
	text := strings.TrimSpace(os.Getenv(name))
	if text == "" {
		return usual, nil
	}
	length, ok := quantity.Duration(text)
	if !ok || length < least {
		return 0, api.Errorf(api.CodeInvalidRequest, "%s is %q", name, text).WithHint("Use a duration of at least %v, such as 30s.", least)
	}
	return length, nil
}

func sizeSetting(name string, usual, least int64) (int64, error) {
	text := strings.TrimSpace(os.Getenv(name))
	if text == "" {
		return usual, nil
	}
	bytes, ok := quantity.Size(text)
	if !ok || bytes < least {
		return 0, api.Errorf(api.CodeInvalidRequest, "%s is %q", name, text).WithHint("Use a size of at least %dM, such as 1G.", least>>20)
	}
	return bytes, nil
}

func (cfg Config) checkAgent() error {
	if _, err := os.Stat(cfg.Agent); err != nil {
		return api.Errorf(api.CodeMissingTool, "the guest's agent is not at %s", cfg.Agent).
			WithHint("Install ramet and %s in one folder, as `go install ./cmd/...` does.", agentName)
	}
	return nil
}
