package ramet

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
)

// The test binary is also the daemon that clients start.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "serve" {
		_ = json.NewEncoder(os.Stdout).Encode(fakeDaemon(os.Getenv("RAMET_HOME")))
		os.Exit(1)
	}
	goleak.VerifyTestMain(m)
}

// fakeDaemon keeps the daemon's side of starting and stopping. It returns only
// on failure.
func fakeDaemon(dir string) *api.Error {
	switch filepath.Base(dir) {
	case "refuses":
		return api.Errorf(api.CodeStoreRefused, "too new")
	case "dies":
		os.Exit(1)
	}
	lock, err := unix.Open(filepath.Join(dir, LockName), unix.O_RDWR|unix.O_CREAT, 0o600)
	if err != nil || unix.FcntlFlock(uintptr(lock), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}) != nil {
		return api.Errorf(api.CodeAlreadyRunning, "locked")
	}
	home, err := os.Open(dir)
	if err != nil {
		return api.Errorf(api.CodeInternal, "%v", err)
	}
	_ = os.Remove(SocketPath(home))
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: SocketPath(home)})
	if err != nil {
		return api.Errorf(api.CodeInternal, "%v", err)
	}
	fmt.Println("null")
	time.AfterFunc(time.Minute, func() { os.Exit(1) }) // if the test is gone
	mux := http.NewServeMux()
	mux.Handle("GET /v1/status", ok(api.Status{PID: os.Getpid()}))
	mux.Handle("POST /v1/stop", reply(http.StatusNoContent, func(http.ResponseWriter, *http.Request) { unix.Exit(0) }))
	return api.Errorf(api.CodeInternal, "%v", http.Serve(listener, mux))
}

func privateClient(t *testing.T, home, binary string) *Client {
	c, err := NewWithConfig(Config{Home: home, Binary: binary})
	wantCode(t, err, "")
	t.Cleanup(c.Close)
	return c
}

func TestClientsShareOneDaemonThatTheFirstUseStarts(t *testing.T) {
	home := filepath.Join(t.TempDir(), strings.Repeat("long", 40)) // more than a socket address holds
	wantStop := func(want bool) {
		t.Helper()
		if was, err := privateClient(t, home, os.Args[0]).Stop(t.Context()); was != want || err != nil {
			t.Errorf("Stop = %v, %v; want %v", was, err, want)
		}
	}
	wantStop(false)
	for range 2 { // the second finds the first one's socket
		var clients errgroup.Group
		var statuses [3]api.Status
		for i := range statuses {
			c := privateClient(t, home, os.Args[0])
			clients.Go(func() (err error) {
				statuses[i], err = c.Status(t.Context())
				return err
			})
		}
		if err := clients.Wait(); err != nil || statuses[0].PID != statuses[1].PID || statuses[0].PID != statuses[2].PID {
			t.Errorf("got %+v, %v", statuses, err)
		}
		wantStop(true)
		wantStop(false)
	}
}

func TestADaemonThatCannotStartSaysWhy(t *testing.T) {
	dir := t.TempDir()
	wantCode(t, os.WriteFile(dir+"/file", nil, 0o600), "")
	for _, tc := range []struct {
		home, binary string
		want         api.Code
	}{
		{"refuses", os.Args[0], api.CodeStoreRefused},
		{"dies", os.Args[0], api.CodeUnavailable},
		{"file", os.Args[0], api.CodeHostUnsupported},
		{"home", dir + "/missing", api.CodeMissingTool},
	} {
		wantCode(t, second(privateClient(t, dir+"/"+tc.home, tc.binary).Status(t.Context())), tc.want)
	}
}

func TestADaemonThatHoldsTheHomeWithoutASocketIsGivenUp(t *testing.T) {
	home := t.TempDir()
	lock, err := os.Create(filepath.Join(home, LockName))
	wantCode(t, err, "")
	defer lock.Close()
	wantCode(t, unix.FcntlFlock(lock.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}), "")
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 45*time.Second)
		defer cancel()
		wantCode(t, second((&privateDaemon{home: home}).dialOrStart(ctx, "", "")), api.CodeUnavailable)
	})
}

func TestHome(t *testing.T) {
	t.Setenv("RAMET_HOME", "")
	t.Setenv("XDG_STATE_HOME", "")
	for _, step := range [][3]string{
		{"HOME", "/u", "/u/.local/state/ramet"},
		{"XDG_STATE_HOME", "/x", "/x/ramet"},
		{"RAMET_HOME", "/r/", "/r"},
	} {
		t.Setenv(step[0], step[1])
		if got, err := Home(""); got != step[2] || err != nil {
			t.Errorf("with %s: %q, %v", step[0], got, err)
		}
	}
	if got, _ := Home("/given"); got != "/given" {
		t.Errorf("got %q", got)
	}
}
