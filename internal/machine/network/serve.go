package network

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
)

// discardLog silences net/http. Its errors go to the guest, and do not belong in the daemon's log.
var discardLog = log.New(io.Discard, "", 0)

// serveHTTP answers the requests in one connection, in HTTP/1 or HTTP/2, until the connection or ctx
// ends. The connection has no TLS, or is already decrypted.
func serveHTTP(ctx context.Context, guest stream, handler http.HandlerFunc) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	web := &http.Server{
		Handler:                      handler,
		ErrorLog:                     discardLog,
		BaseContext:                  func(net.Listener) context.Context { return ctx },
		Protocols:                    new(http.Protocols),
		DisableGeneralOptionsHandler: true,
	}
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetUnencryptedHTTP2(true)
	// Serve always returns an error, here once the connection has ended.
	_ = web.Serve(&oneConnListener{conn: closeWatcher{guest, cancel}, addr: guest.LocalAddr(), done: ctx.Done()})
}

// closeWatcher is a connection that calls closed after each Close.
type closeWatcher struct {
	stream
	closed func()
}

func (c closeWatcher) Close() error {
	defer c.closed()
	return c.stream.Close()
}

// oneConnListener is a listener that yields one connection. The next Accept waits for done, and
// then fails.
type oneConnListener struct {
	conn net.Conn
	addr net.Addr
	done <-chan struct{}
}

func (l *oneConnListener) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *oneConnListener) Close() error   { return nil }
func (l *oneConnListener) Addr() net.Addr { return l.addr }
