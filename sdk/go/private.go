package ramet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sync/singleflight"

	"github.com/ramet-vm/ramet/api"
)

// privateDaemon connects to the daemon of one home, and has `ramet start` start it if need be.
type privateDaemon struct {
	home   string
	binary string
	// starting lets the connections that find no daemon share one run of `ramet start`.
	starting singleflight.Group
}

// dialOrStart is the DialContext of the client's transport.
func (p *privateDaemon) dialOrStart(ctx context.Context, _, _ string) (net.Conn, error) {
	conn, err := DialHome(ctx, p.home)
	if err == nil || ctx.Err() != nil {
		return conn, err
	}
	// Other connections may be waiting for the same run, so this one's context must not end it.
	_, err, _ = p.starting.Do("", func() (any, error) { return nil, p.start(context.WithoutCancel(ctx)) })
	if err != nil {
		return nil, err
	}
	return DialHome(ctx, p.home)
}

// start runs `ramet start`, and returns the error that the command reports.
func (p *privateDaemon) start(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, p.binary, "start", "--json")
	cmd.Env = append(os.Environ(), "RAMET_HOME="+p.home)
	// In a session of its own, the command does not get a Ctrl-C that this program may handle.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdout, err := cmd.Output()
	if err == nil {
		return nil
	}
	exit, ran := errors.AsType[*exec.ExitError](err)
	if !ran {
		return api.Errorf(api.CodeMissingTool, "cannot start the daemon: %v", err).
			WithHint("Install ramet on PATH, or set RAMET_BIN or RAMET_URL.")
	}
	var report struct {
		Error *api.Error `json:"error"`
	}
	if json.Unmarshal(stdout, &report) == nil && report.Error != nil {
		return report.Error
	}
	return api.Errorf(api.CodeUnavailable, "`%s start` failed: %s", p.binary, bytes.TrimSpace(exit.Stderr)).
		WithHint("Check that RAMET_BIN, or the ramet on PATH, is Ramet's program.")
}
