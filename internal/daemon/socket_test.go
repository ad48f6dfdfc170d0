package daemon

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

var quiet = slog.New(slog.DiscardHandler)

func TestADeletedSocketAndLockAreMadeAgain(t *testing.T) {
	home := homeWith(t, files{formatName: format1})
	lock, err := lockHome(home)
	must(t, err)
	defer lock.Close()
	socket, err := listenInHome(t.Context(), lock)
	must(t, err)
	defer socket.Close()
	accepted := make(chan error, 1)
	go func() {
		conn, err := socket.Accept()
		if err == nil {
			err = conn.Close()
		}
		accepted <- err
	}()

	must(t, os.Remove(filepath.Join(home, ramet.SocketName)))
	must(t, os.Remove(filepath.Join(home, ramet.LockName)))
	_, err = lockHome(home)
	wantRefusal(t, err, api.CodeAlreadyRunning, home)
	for range 2 {
		must(t, socket.check(t.Context(), quiet))
	}
	conn, err := new(net.Dialer).DialContext(t.Context(), "unix", lock.path(ramet.SocketName))
	must(t, err)
	defer conn.Close()
	must(t, <-accepted)
	if !exists(filepath.Join(home, ramet.LockName)) {
		t.Error("the lock file is still gone")
	}

	must(t, os.RemoveAll(home))
	if socket.check(t.Context(), quiet) == nil {
		t.Error("the daemon would outlive its home")
	}
}

func TestAStalledByteStreamDoesNotKeepAServerFromEnding(t *testing.T) {
	requests, endRequests := context.WithCancel(t.Context())
	hijacked := make(chan struct{})
	server := newHTTPServer(requests, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		close(hijacked)
		for err == nil {
			_, err = conn.Write(make([]byte, 1<<20))
		}
	}), quiet)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = server.Serve(listener) }()
	client, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	must(t, err)
	defer client.Close()
	_, err = client.Write([]byte("GET / HTTP/1.1\r\nHost: ramet\r\n\r\n"))
	must(t, err)
	<-hijacked
	endRequests()
	server.stop()
}
