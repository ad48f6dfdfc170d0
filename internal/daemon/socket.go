package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"sync/atomic"
	"time"

	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// homeCheck is how often the daemon looks whether its home or its socket was deleted.
const homeCheck = time.Second

// homeSocket is the operator's net.Listener. It goes on accepting when its file is made anew.
// Only Accept and Addr may be called beside its other methods.
type homeSocket struct {
	lock    *homeLock
	current atomic.Pointer[net.UnixListener]
	file    fs.FileInfo // of current
	missed  bool        // the last check found a file gone
}

func listenInHome(ctx context.Context, lock *homeLock) (*homeSocket, error) {
	s := &homeSocket{lock: lock}
	return s, s.bind(ctx)
}

// bind makes the socket's file. Connections that came through an earlier one stay open.
func (s *homeSocket) bind(ctx context.Context) error {
	path := s.lock.path(ramet.SocketName)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil {
		return unusableHome(err)
	}
	s.file, _ = os.Lstat(path) // if it is gone already, the next check finds that
	if earlier := s.current.Swap(listener.(*net.UnixListener)); earlier != nil {
		earlier.SetUnlinkOnClose(false)
		_ = earlier.Close() // nobody could reach it
	}
	return nil
}

func (s *homeSocket) isGone() bool {
	found, err := os.Lstat(s.lock.path(ramet.SocketName))
	return err != nil || !os.SameFile(found, s.file)
}

// check makes the socket and the lock file again if they were deleted, as a cleaner of /tmp
// does. It fails once the whole home is deleted, since the daemon's VMs would then run for ever.
func (s *homeSocket) check(ctx context.Context, log *slog.Logger) error {
	if s.lock.homeIsGone() {
		return fmt.Errorf("%s was deleted", s.lock.home)
	}
	// A file must be gone at two checks, or a new one could fail an `rm -r` of the home.
	missedBefore := s.missed
	s.missed = s.isGone() || s.lock.fileIsGone()
	if !s.missed || !missedBefore {
		return nil
	}
	var err error
	if s.lock.fileIsGone() {
		err = s.lock.lockFile()
	}
	if err == nil && s.isGone() {
		err = s.bind(ctx)
	}
	if err != nil { // the machines run on, and the next check tries again
		log.Error("cannot make the socket or the lock file again", "error", err)
		return nil
	}
	log.Warn("the socket or the lock file was deleted, and is made again")
	s.missed = false
	return nil
}

func (s *homeSocket) Accept() (net.Conn, error) {
	for {
		listener := s.current.Load()
		conn, err := listener.Accept()
		if err == nil || listener == s.current.Load() {
			return conn, err
		}
	}
}

func (s *homeSocket) Addr() net.Addr { return s.current.Load().Addr() }
func (s *homeSocket) Close() error   { return s.current.Load().Close() }
