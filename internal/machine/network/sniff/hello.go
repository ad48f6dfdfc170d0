package sniff

import (
	"crypto/tls"
	"io"
	"net"
)

// Hello is a TLS client's first message.
type Hello struct {
	// Name is the server's name as the client wrote it, and may be empty.
	Name string
	// Protocols are those that the client offers to speak inside TLS, such as "h2".
	Protocols []string
}

// Hello looks at the next message, which Recognize has found to be TLS.
func (v *Valve) Hello() (Hello, error) {
	var hello *Hello
	// crypto/tls parses the hello. The callback takes it, and then fails the handshake on purpose.
	config := &tls.Config{GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
		hello = &Hello{Name: info.ServerName, Protocols: info.SupportedProtos}
		return nil, io.ErrClosedPipe
	}}
	message := &lookAhead{valve: v}
	_, _ = tls.Server(readOnly{from: message}, config).Read(make([]byte, 1))
	if hello == nil {
		return Hello{}, message.failure()
	}
	return *hello, nil
}

// readOnly is a connection whose writes fail. Its other methods are never called.
type readOnly struct {
	net.Conn
	from io.Reader
}

func (r readOnly) Read(p []byte) (int, error) { return r.from.Read(p) }
func (readOnly) Write([]byte) (int, error)    { return 0, io.ErrClosedPipe }
