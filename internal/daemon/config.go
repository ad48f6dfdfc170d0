package daemon

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/vm"
	"github.com/ramet-vm/ramet/internal/vm/qemu"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// agentName is the agent's file, which is installed beside this program.
const agentName = "ramet-guest"

// Config is a daemon's settings. Its paths are absolute.
type Config struct {
	Home, Cache string
	Agent       string
	QEMU        qemu.Config
	Version     string
}

// FromEnv returns the settings that the environment gives.
func FromEnv(version string) (cfg Config, err error) {
	cfg.Version = version
	cfg.QEMU = qemu.Config{
		Binary: os.Getenv("RAMET_QEMU"), Accelerator: os.Getenv("RAMET_ACCEL"), SlowDirty: os.Getenv("RAMET_SLOW_COMMITS") != "",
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

func (cfg Config) checkAgent() error {
	if _, err := os.Stat(cfg.Agent); err != nil {
		return api.Errorf(api.CodeMissingTool, "the guest's agent is not at %s", cfg.Agent).
			WithHint("Install ramet and %s in one folder, as `go install ./cmd/...` does.", agentName)
	}
	return nil
}

// Driver returns the driver for this host.
func (cfg Config) Driver(ctx context.Context) (vm.Driver, error) {
	d, err := qemu.New(ctx, cfg.QEMU)
	if err != nil {
		return nil, err
	}
	return d, nil
}
