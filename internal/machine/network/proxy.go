package network

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	socks "golang.org/x/net/proxy"
)

const (
	// tunnelPatience is how long a proxy may take to open a tunnel.
	tunnelPatience = time.Minute
	// maxTunnelReply is the longest reply to a CONNECT request that is read.
	maxTunnelReply = 64 << 10
)

// proxyError is why the host's proxy gave no tunnel. Its text is shown to users, and so has nothing of
// what the proxy wrote.
type proxyError struct{ cause error }

func (e proxyError) Error() string { return "the host's proxy " + e.cause.Error() }

// proxyPorts has the usual port of each kind of proxy that Go's own clients can use.
var proxyPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// dialThrough opens a tunnel through a proxy to a host and port. It is reset when ctx ends.
func (h *Host) dialThrough(ctx context.Context, proxy *url.URL, to string) (stream, error) {
	usualPort, known := proxyPorts[proxy.Scheme]
	if !known {
		return nil, proxyError{errors.New("must be an http, https or socks5 URL")}
	}
	conn, err := h.dialAddress(ctx, net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), usualPort)))
	if err != nil {
		return nil, proxyError{fmt.Errorf("cannot be reached: %w", err)}
	}
	if proxy.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: proxy.Hostname(), RootCAs: h.Roots})
	}
	if strings.HasPrefix(proxy.Scheme, "socks") {
		err = openSOCKSTunnel(conn, proxy, to)
	} else {
		err = openTunnel(conn, connectRequest(proxy, to))
	}
	if err != nil {
		_ = conn.Close()
		return nil, proxyError{err}
	}
	return conn, nil
}

func connectRequest(proxy *url.URL, to string) []byte {
	request := "CONNECT " + to + " HTTP/1.1\r\nHost: " + to + "\r\n"
	if proxy.User != nil {
		request += "Proxy-Authorization: Basic " + encodeLogin(proxy.User) + "\r\n"
	}
	return []byte(request + "\r\n")
}

func encodeLogin(user *url.Userinfo) string {
	password, _ := user.Password()
	return base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
}

// openTunnel sends a CONNECT request, and reads the reply.
func openTunnel(proxy stream, request []byte) error {
	defer limitTime(proxy, tunnelPatience)()
	if _, err := proxy.Write(request); err != nil {
		return fmt.Errorf("cannot be reached: %w", err)
	}
	// The server's first bytes may follow the reply at once, and must stay unread.
	head := bufio.NewReader(byteByByte{io.LimitReader(proxy, maxTunnelReply)})
	reply, err := http.ReadResponse(head, nil) //nolint:bodyclose // The body is the tunnel.
	if err != nil {
		return errors.New("gave no reply in HTTP")
	}
	if reply.StatusCode/100 != 2 {
		return answered(reply.StatusCode)
	}
	return nil
}

func answered(status int) error { return fmt.Errorf("answered %d %s", status, http.StatusText(status)) }

// byteByByte keeps a buffered reader from reading ahead.
type byteByByte struct{ io.Reader }

func (r byteByByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(1, len(p))]) }

func openSOCKSTunnel(conn stream, proxy *url.URL, to string) error {
	defer limitTime(conn, tunnelPatience)()
	dialer, err := socks.FromURL(proxy, alreadyDialed{conn})
	if err == nil {
		_, err = dialer.Dial("tcp", to)
	}
	if err != nil {
		return fmt.Errorf("gave no tunnel: %w", err)
	}
	return nil
}

type alreadyDialed struct{ conn net.Conn }

func (d alreadyDialed) Dial(string, string) (net.Conn, error) { return d.conn, nil }

// limitTime sets a deadline on a connection, until the function that it returns is called.
func limitTime(conn net.Conn, limit time.Duration) (lift func()) {
	// These fail only on a closed connection, whose reads and writes fail too.
	_ = conn.SetDeadline(time.Now().Add(limit))
	return func() { _ = conn.SetDeadline(time.Time{}) }
}
