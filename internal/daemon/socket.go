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

// homeCheckInterval is how often the daemon checks whether its home or its socket was deleted.
const homeCheckInterval = time.Second

// homeSocket is the net.Listener on the Unix socket in the home. If the socket's file is deleted,
// check binds a new one, and Accept carries on with that. Accept and Addr are safe for concurrent
// use. Only one goroutine at a time may call the other methods.
type homeSocket struct {
	lock    *homeLock
	current atomic.Pointer[net.UnixListener]
	// file identifies the file of the current listener.
	file fs.FileInfo
	// missing says that the last check found the socket or the lock file deleted.
	missing bool
}

func listenInHome(ctx context.Context, lock *homeLock) (*homeSocket, error) {
	s := &homeSocket{lock: lock}
	return s, s.bind(ctx)
}

// bind creates the socket's file, and listens on it. Connections to an earlier listener stay open.
func (s *homeSocket) bind(ctx context.Context) error {
	path := s.lock.path(ramet.SocketName)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil {
		return errUnusableHome(err)
	}
	// If the file is already gone again, the next check notices.
	s.file, _ = os.Lstat(path)
	if earlier := s.current.Swap(listener.(*net.UnixListener)); earlier != nil {
		// The path now belongs to the new listener, so closing the earlier one must not remove it.
		earlier.SetUnlinkOnClose(false)
		_ = earlier.Close()
	}
	return nil
}

// isGone reports whether the socket's file has been deleted or replaced.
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
	// A file must be missing at two checks in a row. If an `rm -r` of the home is under way, a new file
	// would make it fail.
	wasMissing := s.missing
	s.missing = s.isGone() || s.lock.fileIsGone()
	if !s.missing || !wasMissing {
		return nil
	}
	var err error
	if s.lock.fileIsGone() {
		err = s.lock.lockFile()
	}
	if err == nil && s.isGone() {
		err = s.bind(ctx)
	}
	if err != nil {
		// The machines keep running, and the next check tries again.
		log.Error("cannot make the socket or the lock file again", "error", err)
		return nil
	}
	log.Warn("the socket or the lock file was deleted, and is made again")
	s.missing = false
	return nil
}

// Accept waits for a connection. If bind replaces the listener meanwhile, it waits on the new one.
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
