package daemon

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/machine/vm/qemu"
	"github.com/ramet-vm/ramet/internal/machine/vm/vfio"
	"github.com/ramet-vm/ramet/internal/plaintext"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// agentName is the file name of the guest's agent, which is installed beside this program.
const agentName = "ramet-guest"

// Config holds a daemon's settings. FromEnv fills in those that Settings declares, and the flags of
// `ramet serve` give the rest. Its paths are absolute.
type Config struct {
	// Home holds the daemon's state, and Cache holds built images and fetched programs.
	Home, Cache string
	// Agent is the path of the program that runs inside every guest.
	Agent string
	// KeyFile holds the master key. If it is empty, the key is in the home.
	KeyFile string
	// Version is Ramet's own version, which the daemon reports.
	Version string

	// Driver is one of DriverNames.
	Driver string
	QEMU   qemu.Config
	// Firecrackers are the Firecracker programs to use. If there are none, the installed ones are used.
	Firecrackers []string
	// FirecrackerReleases is the URL of a mirror, or empty for the official releases.
	FirecrackerReleases string

	Overcommit admission.Overcommit
	GPUs       vfio.Pool
	MinFree    admission.MinFree
	// GCInterval is the time between collections. Zero turns them off.
	GCInterval time.Duration
	// HangLimit is how long a guest may leave a ping unanswered. Zero means guestlink.DefaultHangLimit.
	HangLimit time.Duration
	// Spares is how many VMMs are started ahead for each shape in use.
	Spares int
	// PageCache is the size in bytes of the cache of decoded pages, which all orgs share.
	PageCache int64

	// NameServer answers the guests' lookups. If it is the zero value, the host's resolver does.
	NameServer netip.AddrPort
	// Private says that the daemon serves only the user who started it. Guests may then reach
	// private address ranges.
	Private bool
	// Network is the guests' way out. If it is nil, they use this host's network.
	Network *network.Host
	// Backend runs the machines. If it is nil, this host's VMMs do.
	Backend *Backend

	// Listen, SSH and E2B are the TCP addresses on which to serve the API (to callers with a key), SSH
	// and E2B's protocol. An empty address opens no listener.
	Listen, SSH, E2B string
	// TLS is for Listen and E2B.
	TLS TLSConfig
	// AllowPlaintext says that something else protects the links beyond the loopback: those of Listen
	// and E2B without TLS, and those to Postgres, S3, registries and webhooks.
	AllowPlaintext bool

	// Region is this host's label, by which a spawn can ask for it.
	Region string
	Fleet  FleetConfig
	// StartedOnDemand says that a client started the daemon because it found none running. Such a daemon
	// never joins a fleet: only an operator's `ramet serve` does.
	StartedOnDemand bool
}

// FromEnv returns the Config that the environment gives. Settings lists the variables.
func FromEnv(version string) (Config, error) {
	cfg := Config{Version: version}
	err := cfg.applySettings()
	if err != nil {
		return cfg, err
	}
	if cfg.AllowPlaintext, err = plaintext.AllowedByEnv(); err != nil {
		return cfg, err
	}
	cfg.Fleet.AllowPlaintext = cfg.AllowPlaintext
	if cfg.Home, err = ramet.Home(""); err != nil {
		return cfg, err
	}
	if cfg.Cache, err = cacheFolder(cfg.Cache); err != nil {
		return cfg, err
	}
	self, err := os.Executable()
	if err != nil {
		return cfg, fmt.Errorf("find this program: %w", err)
	}
	cfg.Agent = filepath.Join(filepath.Dir(self), agentName)
	return cfg, nil
}

// cacheFolder returns the absolute path of the chosen folder, or of the default if chosen is empty.
func cacheFolder(chosen string) (string, error) {
	if chosen != "" {
		return filepath.Abs(chosen)
	}
	base, err := os.UserCacheDir()
	if err != nil {
		return "", api.Errorf(api.CodeInvalidRequest, "no cache folder: %v", err).WithHint("Set RAMET_CACHE.")
	}
	return filepath.Abs(filepath.Join(base, "ramet"))
}

// checkAgent fails if the guest's agent is not installed.
func (cfg Config) checkAgent() error {
	if _, err := os.Stat(cfg.Agent); err != nil {
		return api.Errorf(api.CodeMissingTool, "the guest's agent is not at %s", cfg.Agent).
			WithHint("Install ramet and %s in one folder, as `go install ./cmd/...` does.", agentName)
	}
	return nil
}
