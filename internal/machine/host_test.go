package machine

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/vm"
)

// anyCommitDriver is a driver that claims to load every commit.
type anyCommitDriver struct{ vm.Driver }

func (anyCommitDriver) Info() vm.Info                 { return vm.Info{} }
func (anyCommitDriver) CanLoad(api.Fingerprint) error { return nil }

func TestOnlyCommitsWithAReleasedAgentLoad(t *testing.T) {
	host := Host{Drivers: []vm.Driver{anyCommitDriver{}}}
	for _, version := range []int{2, guestproto.Version} {
		if err := host.CanLoad(api.Fingerprint{Protocol: version}); err != nil {
			t.Errorf("version %d: %v", version, err)
		}
	}
	for _, version := range []int{1, guestproto.Version + 1} {
		var cfg Config
		cfg.From.Fingerprint.Protocol = version
		if err := host.CanLoad(cfg.From.Fingerprint); api.CodeOf(err) != api.CodeIncompatibleCommit {
			t.Fatalf("version %d: CanLoad gave %v", version, err)
		}
		// The host has no store and no files, so Start must refuse before it uses either.
		_, err := host.Start(t.Context(), cfg)
		if api.CodeOf(err) != api.CodeIncompatibleCommit || !strings.Contains(err.Error(), fmt.Sprint("version ", version)) {
			t.Errorf("version %d: Start gave %v", version, err)
		}
	}
}
