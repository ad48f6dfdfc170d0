package daemon

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/fleet/lease"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/vm/vfio"
	"github.com/ramet-vm/ramet/internal/quantity"
	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

const (
	// DriverVariable is the environment variable that sets Config.Driver.
	DriverVariable = "RAMET_DRIVER"
	keyVariable    = "RAMET_MASTER_KEY_FILE"

	defaultSpares     = 2
	maxSpares         = 256
	minHangLimit      = 10 * time.Second
	defaultGCInterval = 30 * time.Minute
	dnsPort           = 53
)

// Setting is an environment variable that the daemon reads when it starts.
type Setting struct {
	Name string
	// Default says in words or as a value what holds if the variable is unset or empty.
	Default string
	// Meaning is one or more whole sentences, for the reference and `ramet help environment`.
	Meaning string

	// apply stores the variable's value in a Config. The value is empty if the variable is unset.
	// apply is nil for a variable that another package reads.
	apply func(cfg *Config, value string) error
	// verbatim keeps the white space around the value, which is otherwise trimmed.
	verbatim bool
}

// Settings declares every RAMET_* variable of the daemon. FromEnv applies them in this order, and
// the reference is generated from them.
var Settings = []Setting{
	{
		Name:    "RAMET_HOME",
		Default: "$XDG_STATE_HOME/ramet, or ~/.local/state/ramet",
		Meaning: "The folder that holds the daemon's state, its socket and daemon.log.",
	},
	{
		Name:     "RAMET_CACHE",
		Default:  "$XDG_CACHE_HOME/ramet, or ~/.cache/ramet",
		Meaning:  "The folder in which built images are kept.",
		verbatim: true,
		apply:    storeText(func(cfg *Config) *string { return &cfg.Cache }),
	},
	{
		Name:    DriverVariable,
		Default: AutoDriver,
		Meaning: "The driver for new machines: auto, firecracker or qemu. Every command takes it as --driver too, " +
			"and then fails if the daemon already runs with another driver.",
		apply: applyDriver,
	},
	{
		Name:    "RAMET_FIRECRACKER",
		Default: "firecracker on PATH, then the releases that doctor --fix fetched",
		Meaning: "Firecracker programs, separated by colons. The first runs new machines, and the others run the " +
			"older commits that they made.",
		apply: func(cfg *Config, value string) error {
			cfg.Firecrackers = slices.DeleteFunc(filepath.SplitList(value), func(path string) bool { return path == "" })
			return nil
		},
	},
	{
		Name:    "RAMET_FIRECRACKER_RELEASES",
		Default: "the official releases",
		Meaning: "The URL of a mirror from which doctor --fix fetches Firecracker.",
		apply:   storeText(func(cfg *Config) *string { return &cfg.FirecrackerReleases }),
	},
	{
		Name:     "RAMET_QEMU",
		Default:  "qemu-system-x86_64 on PATH",
		Meaning:  "The QEMU program. It must be the program itself, and not a script that runs it.",
		verbatim: true,
		apply:    storeText(func(cfg *Config) *string { return &cfg.QEMU.Binary }),
	},
	{
		Name:     "RAMET_ACCEL",
		Default:  "auto",
		Meaning:  "How guests run: kvm, tcg for software emulation, or auto for KVM where it works.",
		verbatim: true,
		apply:    storeText(func(cfg *Config) *string { return &cfg.QEMU.Accelerator }),
	},
	{
		Name:     "RAMET_SLOW_COMMITS",
		Default:  "off",
		Meaning:  "If it is not empty, QEMU's written pages are found the slow way, as on a host kernel before 6.7.",
		verbatim: true,
		apply: func(cfg *Config, value string) error {
			cfg.QEMU.SlowDirty = value != ""
			return nil
		},
	},
	{
		Name:     vfio.Variable,
		Default:  "none",
		Meaning:  "The PCI addresses of the GPUs that machines may borrow, separated by commas.",
		verbatim: true,
		apply: func(cfg *Config, value string) (err error) {
			cfg.GPUs, err = vfio.Parse(value)
			return err
		},
	},
	ratioSetting("RAMET_OVERCOMMIT_CPU", admission.DefaultOvercommit.CPU,
		"How many vCPUs the host admits for each of its cores.",
		func(cfg *Config) *float64 { return &cfg.Overcommit.CPU }),
	ratioSetting("RAMET_OVERCOMMIT_MEMORY", admission.DefaultOvercommit.Memory,
		"How much guest memory the host admits, as a multiple of its own.",
		func(cfg *Config) *float64 { return &cfg.Overcommit.Memory }),
	{
		Name:    "RAMET_SPARES",
		Default: strconv.Itoa(defaultSpares),
		Meaning: fmt.Sprintf("How many VMMs are started ahead for each shape in use, from 0 to %d. "+
			"Raise it for bursts of forks.", maxSpares),
		apply: applySpares,
	},
	durationSetting("RAMET_HANG_LIMIT", guestlink.DefaultHangLimit, minHangLimit,
		"How long a guest may leave a ping unanswered before it counts as hung.",
		func(cfg *Config) *time.Duration { return &cfg.HangLimit }),
	{
		Name:    "RAMET_DNS",
		Default: "the host's",
		Meaning: "The name server for guests, as an IP address with an optional :port.",
		apply:   applyNameServer,
	},
	{
		Name:    "RAMET_DEBIAN_MIRROR",
		Default: "Debian's own",
		Meaning: "The mirror from which the default image is built.",
	},
	sizeSetting("RAMET_PAGE_CACHE", store.DefaultCacheBytes, store.MinCacheBytes,
		"The size of the daemon's cache of pages, which all orgs share. The cache takes up to twice that in memory.",
		func(cfg *Config) *int64 { return &cfg.PageCache }),
	sizeSetting("RAMET_MIN_FREE_DISK", admission.DefaultMinFree.Disk, vfs.ReserveBytes,
		"How much of the home's disk must be free for the daemon to take new work.",
		func(cfg *Config) *int64 { return &cfg.MinFree.Disk }),
	sizeSetting("RAMET_MIN_FREE_MEMORY", admission.DefaultMinFree.Memory, units.MiB,
		"How much of the host's memory must be free for the daemon to take new work.",
		func(cfg *Config) *int64 { return &cfg.MinFree.Memory }),
	{
		Name:    "RAMET_GC_INTERVAL",
		Default: formatDuration(defaultGCInterval),
		Meaning: "How often collection runs. It is at least 1s, or never.",
		apply:   applyGCInterval,
	},
	{
		Name:    keyVariable,
		Default: keyName + " in the home",
		Meaning: "The file that holds the master key. Every host of a fleet needs the same key.",
		apply: func(cfg *Config, value string) (err error) {
			if value != "" {
				cfg.KeyFile, err = filepath.Abs(value)
			}
			return err
		},
	},
	{
		Name:    "RAMET_DATABASE",
		Default: "none",
		Meaning: "The URL of a fleet's Postgres, like --database. The variable keeps a password out of ps.",
		apply:   storeText(func(cfg *Config) *string { return &cfg.Fleet.Database }),
	},
	{
		Name:    "RAMET_STORE",
		Default: "none",
		Meaning: "The URL of a fleet's pages, s3://BUCKET/PREFIX, like --store.",
		apply:   storeText(func(cfg *Config) *string { return &cfg.Fleet.Store }),
	},
	durationSetting("RAMET_LEASE", lease.Default, lease.Min,
		"How long the branches of a fleet's lost host wait before another host may take them.",
		func(cfg *Config) *time.Duration { return &cfg.Fleet.Lease }),
	sizeSetting("RAMET_STORE_CACHE", bucket.DefaultCacheBytes, bucket.MinCacheBytes,
		"The size of a fleet host's cache of S3 blocks. The cache is on the home's disk, takes at most half of "+
			"what is free there, and is empty after a restart.",
		func(cfg *Config) *int64 { return &cfg.Fleet.CacheBytes }),
}

// applySettings reads every variable of Settings into cfg.
func (cfg *Config) applySettings() error {
	for _, setting := range Settings {
		if setting.apply == nil {
			continue
		}
		value := os.Getenv(setting.Name)
		if !setting.verbatim {
			value = strings.TrimSpace(value)
		}
		if err := setting.apply(cfg, value); err != nil {
			return err
		}
	}
	return nil
}

func errBadSetting(name, value string) *api.Error {
	return api.Errorf(api.CodeInvalidRequest, "%s is %q", name, value)
}

// storeText returns an apply function that stores the value in a field as it is.
func storeText(field func(*Config) *string) func(*Config, string) error {
	return func(cfg *Config, value string) error {
		*field(cfg) = value
		return nil
	}
}

func applyDriver(cfg *Config, value string) error {
	cfg.Driver = cmp.Or(strings.ToLower(value), AutoDriver)
	if !slices.Contains(DriverNames, cfg.Driver) {
		return errBadSetting(DriverVariable, cfg.Driver).WithHint("Use one of: %s.", strings.Join(DriverNames, ", "))
	}
	return nil
}

func applySpares(cfg *Config, value string) error {
	spares, err := strconv.Atoi(cmp.Or(value, strconv.Itoa(defaultSpares)))
	if err != nil || spares < 0 || spares > maxSpares {
		return errBadSetting("RAMET_SPARES", value).WithHint("Use a number from 0 to %d.", maxSpares)
	}
	cfg.Spares = spares
	return nil
}

func applyNameServer(cfg *Config, value string) error {
	if value == "" {
		return nil
	}
	if addr, err := netip.ParseAddr(value); err == nil {
		cfg.NameServer = netip.AddrPortFrom(addr, dnsPort)
		return nil
	}
	server, err := netip.ParseAddrPort(value)
	if err != nil {
		return errBadSetting("RAMET_DNS", value).WithHint("Use a name server's IP address, with an optional :port.")
	}
	cfg.NameServer = server
	return nil
}

func applyGCInterval(cfg *Config, value string) error {
	switch {
	case value == "":
		cfg.GCInterval = defaultGCInterval
	case quantity.Never(value):
		cfg.GCInterval = 0
	default:
		interval, ok := quantity.Duration(value)
		if !ok || interval < time.Second {
			return errBadSetting("RAMET_GC_INTERVAL", value).
				WithHint("Use a duration of at least 1s, such as 30m, or never.")
		}
		cfg.GCInterval = interval
	}
	return nil
}

// ratioSetting declares a number above zero, which may be written with a trailing x, as in 4x.
func ratioSetting(name string, byDefault float64, meaning string, field func(*Config) *float64) Setting {
	return Setting{
		Name:    name,
		Default: fmt.Sprint(byDefault),
		Meaning: meaning,
		apply: func(cfg *Config, value string) error {
			if value == "" {
				*field(cfg) = byDefault
				return nil
			}
			ratio, err := strconv.ParseFloat(strings.TrimSuffix(value, "x"), 64)
			if err != nil || ratio <= 0 || math.IsNaN(ratio) {
				return errBadSetting(name, value).WithHint("Use a number above zero, such as 4 or 1.5.")
			}
			*field(cfg) = ratio
			return nil
		},
	}
}

// durationSetting declares a duration with a lower bound, which it adds to the meaning.
func durationSetting(name string, byDefault, least time.Duration, meaning string, field func(*Config) *time.Duration) Setting {
	return Setting{
		Name:    name,
		Default: formatDuration(byDefault),
		Meaning: fmt.Sprintf("%s The minimum is %s.", meaning, formatDuration(least)),
		apply: func(cfg *Config, value string) error {
			if value == "" {
				*field(cfg) = byDefault
				return nil
			}
			length, ok := quantity.Duration(value)
			if !ok || length < least {
				return errBadSetting(name, value).WithHint("Use a duration of at least %v, such as 30s.", least)
			}
			*field(cfg) = length
			return nil
		},
	}
}

// sizeSetting declares a number of bytes with a lower bound, which it adds to the meaning.
func sizeSetting(name string, byDefault, least int64, meaning string, field func(*Config) *int64) Setting {
	return Setting{
		Name:    name,
		Default: formatSize(byDefault),
		Meaning: fmt.Sprintf("%s The minimum is %s.", meaning, formatSize(least)),
		apply: func(cfg *Config, value string) error {
			if value == "" {
				*field(cfg) = byDefault
				return nil
			}
			bytes, ok := quantity.Size(value)
			if !ok || bytes < least {
				return errBadSetting(name, value).WithHint("Use a size of at least %s, such as 1G.", formatSize(least))
			}
			*field(cfg) = bytes
			return nil
		},
	}
}

// formatSize writes a whole number of MiB as a user would type it.
func formatSize(bytes int64) string {
	if bytes%units.GiB == 0 {
		return fmt.Sprintf("%dG", bytes/units.GiB)
	}
	return fmt.Sprintf("%dM", bytes/units.MiB)
}

// formatDuration writes 30m where time.Duration's own String writes 30m0s.
func formatDuration(length time.Duration) string {
	if length%time.Minute == 0 {
		return fmt.Sprintf("%dm", length/time.Minute)
	}
	return length.String()
}
