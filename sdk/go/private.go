package ramet

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// Files in the private daemon's home.
const (
	SocketName = "ramet.sock"
	LockName   = "lock"
	LogName    = "daemon.log"
)

// Home returns the private daemon's state folder as an absolute path: dir if
// it is not empty, then RAMET_HOME, then ramet under the XDG state folder.
func Home(dir string) (string, error) {
	switch {
	case dir != "":
	case os.Getenv("RAMET_HOME") != "":
		dir = os.Getenv("RAMET_HOME")
	case os.Getenv("XDG_STATE_HOME") != "":
		dir = filepath.Join(os.Getenv("XDG_STATE_HOME"), "ramet")
	default:
		user, err := os.UserHomeDir()
		if err != nil {
			return "", api.Errorf(api.CodeInvalidRequest, "no state folder: %v", err).WithHint("Set RAMET_HOME.")
		}
		dir = filepath.Join(user, ".local", "state", "ramet")
	}
	return filepath.Abs(dir)
}

// SocketPath names the socket in an open home folder. The name is short, where
// the folder's own may exceed the 107 bytes that a socket address holds.
func SocketPath(home *os.File) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", home.Fd(), SocketName)
}

// socketPatience is how long a daemon may hold a home and not listen. One that is starting or
// ending does so for a moment, and one whose socket was deleted for about two seconds.
const socketPatience = 30 * time.Second

// privateDaemon finds or starts the daemon of one home.
type privateDaemon struct {
	home, binary string
	starting     sync.Mutex
}

func (p *privateDaemon) dial(ctx context.Context) (net.Conn, error) {
	home, err := os.Open(p.home)
	if err != nil {
		return nil, err
	}
	defer home.Close()
	return new(net.Dialer).DialContext(ctx, "unix", SocketPath(home))
}

func (p *privateDaemon) dialOrStart(ctx context.Context, _, _ string) (net.Conn, error) {
	if conn, err := p.dial(ctx); err == nil {
		return conn, nil
	}
	deadline := time.Now().Add(socketPatience)
	p.starting.Lock()
	defer p.starting.Unlock()
	for {
		conn, err := p.dial(ctx)
		if err == nil || ctx.Err() != nil {
			return conn, err
		}
		if time.Now().After(deadline) {
			return nil, api.Errorf(api.CodeUnavailable, "the daemon of %s does not answer: %v", p.home, err).
				WithHint("If it is starting, try again. Otherwise send it SIGTERM, which loses nothing. %s has its pid.", filepath.Join(p.home, LogName))
		}
		if p.running() {
			time.Sleep(20 * time.Millisecond)
		} else if err := p.start(); err != nil && api.CodeOf(err) != api.CodeAlreadyRunning {
			return nil, err
		}
	}
}

// running reports whether a daemon holds the home's lock.
func (p *privateDaemon) running() bool {
	f, err := os.Open(filepath.Join(p.home, LockName))
	if err != nil {
		return false
	}
	defer f.Close()
	const getOFDLock = 36 // F_OFD_GETLK, which asks without taking the lock
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	return syscall.FcntlFlock(f.Fd(), getOFDLock, &lock) == nil && lock.Type != syscall.F_UNLCK
}

// start runs the daemon, which writes one JSON value to its standard output:
// null once it listens, or the error that stopped it.
func (p *privateDaemon) start() error {
	logPath := filepath.Join(p.home, LogName)
	var log *os.File
	err := os.MkdirAll(p.home, 0o700)
	if err == nil {
		log, err = os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	}
	if err != nil {
		return api.Errorf(api.CodeHostUnsupported, "cannot use the state folder: %v", err).
			WithHint("Set RAMET_HOME to a folder that you can write.")
	}
	defer log.Close()
	// The daemon outlives the call that starts it.
	cmd := exec.CommandContext(context.Background(), p.binary, "serve", "--announce", "--private")
	cmd.Env = append(os.Environ(), "RAMET_HOME="+p.home)
	cmd.Stderr = log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	announce, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return api.Errorf(api.CodeMissingTool, "cannot start the daemon: %v", err).
			WithHint("Install ramet on PATH, or set RAMET_BIN or RAMET_URL.")
	}
	var failure *api.Error
	err = json.NewDecoder(io.LimitReader(announce, 1<<20)).Decode(&failure)
	go func() { _ = cmd.Wait() }() // reaps the daemon, whenever it ends
	if err != nil {
		return api.Errorf(api.CodeUnavailable, "the daemon ended while it started").WithHint("Read %s.", logPath)
	}
	if failure != nil {
		return failure
	}
	return nil
}
