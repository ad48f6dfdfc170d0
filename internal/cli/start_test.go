package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// TestMain lets the test binary stand in for the ramet program: it has the real start command,
// and a serve command that runs stubDaemon.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 1 && os.Args[1] == "start":
		os.Exit(Main(os.Args[1:]))
	case len(os.Args) > 1 && os.Args[1] == "serve":
		_ = json.NewEncoder(os.Stdout).Encode(stubDaemon(os.Getenv("RAMET_HOME")))
		os.Exit(1)
	}
	m.Run()
}

// stubDaemon does the daemon's part of starting and stopping, and logs its arguments. It
// returns only on failure. In a home named "refuses" or "dies", it does what the name says.
func stubDaemon(dir string) *api.Error {
	switch filepath.Base(dir) {
	case "refuses":
		return api.Errorf(api.CodeStoreRefused, "too new")
	case "dies":
		os.Exit(1)
	}
	if _, err := takeHomeLock(dir); err != nil {
		return api.Errorf(api.CodeAlreadyRunning, "locked")
	}
	home, err := os.Open(dir)
	if err != nil {
		return api.Errorf(api.CodeInternal, "%v", err)
	}
	_ = os.Remove(ramet.SocketPath(home))
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: ramet.SocketPath(home)})
	if err != nil {
		return api.Errorf(api.CodeInternal, "%v", err)
	}
	fmt.Fprintln(os.Stderr, strings.Join(os.Args[1:], " "))
	fmt.Println("null")

	// A test that is killed must not leave the stub behind.
	time.AfterFunc(time.Minute, func() { os.Exit(1) })
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/status", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(api.Status{PID: os.Getpid(), Driver: "qemu"})
	})
	mux.HandleFunc("POST /v1/stop", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusNoContent)
		_ = http.NewResponseController(w).Flush()
		unix.Exit(0)
	})
	return api.Errorf(api.CodeInternal, "%v", http.Serve(listener, mux))
}

// takeHomeLock locks a home as a daemon does, and returns the descriptor that holds the lock.
func takeHomeLock(home string) (int, error) {
	fd, err := unix.Open(filepath.Join(home, ramet.LockName), unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return 0, err
	}
	return fd, unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
}

// clientOfHome returns a client whose daemon, if it has one, is stopped when the test ends.
func clientOfHome(t *testing.T, home string) *ramet.Client {
	t.Helper()
	client, err := ramet.NewWithConfig(ramet.Config{Home: home, Binary: os.Args[0]})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _, err := client.Stop(context.Background()); err != nil {
			t.Error(err)
		}
		client.Close()
	})
	return client
}

// startIn returns `ramet start` for a home, which a shell runs after the given lines.
func startIn(t *testing.T, home, shellLines string, flags ...string) *exec.Cmd {
	args := append([]string{"-c", shellLines + "\nexec \"$0\" start \"$@\"", os.Args[0]}, flags...)
	cmd := exec.CommandContext(t.Context(), "sh", args...)
	cmd.Env = append(os.Environ(), "RAMET_HOME="+home)
	return cmd
}

func TestClientsShareOneDaemonThatTheFirstUseStarts(t *testing.T) {
	// The home's name is longer than a socket's address can be.
	home := filepath.Join(t.TempDir(), strings.Repeat("long", 40))
	wantStop := func(want bool) {
		t.Helper()
		if wasRunning, err := clientOfHome(t, home).Stop(t.Context()); wasRunning != want || err != nil {
			t.Errorf("Stop = %v, %v; want %v", wasRunning, err, want)
		}
	}
	wantStop(false)
	// The second round finds the socket file that the first daemon left.
	for range 2 {
		var clients errgroup.Group
		var statuses [3]api.Status
		for i := range statuses {
			client := clientOfHome(t, home)
			clients.Go(func() (err error) {
				statuses[i], err = client.Status(t.Context())
				return err
			})
		}
		err := clients.Wait()
		if err != nil || statuses[0].PID != statuses[1].PID || statuses[0].PID != statuses[2].PID {
			t.Errorf("got %+v, %v", statuses, err)
		}
		wantStop(true)
		wantStop(false)
	}
}

func TestStartSaysWhetherADaemonWasRunning(t *testing.T) {
	home := t.TempDir()
	clientOfHome(t, home)
	for _, step := range []struct{ flag, want string }{
		{"--json", `"was_running": false`},
		{"--json", `"was_running": true`},
		{"--driver=qemu", "The daemon is already running."},
		{"--driver=firecracker", "already running with qemu"},
	} {
		out, _ := startIn(t, home, "export RAMET_URL=ignored", step.flag).CombinedOutput()
		if !strings.Contains(string(out), step.want) {
			t.Errorf("start %s printed %q, want %q", step.flag, out, step.want)
		}
	}
	log, err := os.ReadFile(filepath.Join(home, ramet.LogName))
	if string(log) != "serve --announce --private\n" {
		t.Errorf("the log has %q, %v", log, err)
	}
}

func TestTheDaemonKeepsNothingOfItsCaller(t *testing.T) {
	home := t.TempDir()
	client := clientOfHome(t, home)
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	start := startIn(t, home, "trap '' HUP INT QUIT TERM PIPE TSTP TTIN TTOU; exec 7>&1")
	start.Stdout = writer
	start.Stderr = writer
	if err := start.Run(); err != nil {
		t.Fatal(err)
	}
	if err := writer.Close(); err != nil {
		t.Fatal(err)
	}

	if err := reader.SetReadDeadline(time.Now().Add(10 * time.Second)); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(reader); err != nil {
		t.Errorf("the daemon holds the caller's pipe: %v", err)
	}
	status, err := client.Status(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if session, err := unix.Getsid(status.PID); session != status.PID {
		t.Errorf("daemon %d is in session %d, %v", status.PID, session, err)
	}
	process, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", status.PID))
	// Only the signals from 1 to 31 count. Under make, glibc's posix_spawn has left its own two,
	// 32 and 33, ignored, and Go cannot change those.
	if !regexp.MustCompile(`SigIgn:\t\w{8}[08]0000000\n`).Match(process) {
		t.Errorf("the daemon ignores signals: %s, %v", process, err)
	}
}

func TestADaemonThatCannotStartSaysWhy(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "file"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for home, want := range map[string]api.Code{
		"refuses": api.CodeStoreRefused,
		"dies":    api.CodeUnavailable,
		"file":    api.CodeHostUnsupported,
	} {
		if _, err := clientOfHome(t, filepath.Join(dir, home)).Status(t.Context()); api.CodeOf(err) != want {
			t.Errorf("in %s: got %v, want %s", home, err, want)
		}
	}
}

func TestADaemonThatHoldsTheHomeWithoutASocketIsGivenUp(t *testing.T) {
	home := t.TempDir()
	lock, err := takeHomeLock(home)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Close(lock) }()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 45*time.Second)
		defer cancel()
		if _, err := (launcher{home: home}).ensureDaemon(ctx); api.CodeOf(err) != api.CodeUnavailable {
			t.Errorf("got %v", err)
		}
	})
}
