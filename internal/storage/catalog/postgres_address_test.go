package catalog

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/ramet-vm/ramet/api"
)

// passwordSentTo runs connect against a server that has no TLS and asks for a password. It returns
// the password that the server got, if any, and connect's error.
func passwordSentTo(t *testing.T, connect func(port int) error) (password string, err error) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	askForPassword := func(conn net.Conn) {
		defer conn.Close()
		backend := pgproto3.NewBackend(conn, conn)
		first, _ := backend.ReceiveStartupMessage()
		if _, isStartup := first.(*pgproto3.StartupMessage); !isStartup {
			_, _ = io.WriteString(conn, "N")
			return
		}
		backend.Send(&pgproto3.AuthenticationCleartextPassword{})
		_ = errors.Join(backend.Flush(), backend.SetAuthType(pgproto3.AuthTypeCleartextPassword))
		answer, _ := backend.Receive()
		if answer, ok := answer.(*pgproto3.PasswordMessage); ok {
			password = answer.Password
		}
	}
	var server sync.WaitGroup
	server.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			askForPassword(conn)
		}
	})
	err = connect(listener.Addr().(*net.TCPAddr).Port)
	_ = listener.Close()
	server.Wait()
	return password, err
}

func TestPostgresGetsItsPasswordInTheClearOnlyOnTheLoopback(t *testing.T) {
	// 0.0.0.0 leads to the test's server, and does not count as the loopback.
	for _, c := range []struct {
		host, query   string
		allow, isSent bool
	}{
		{host: "0.0.0.0"},
		{host: "0.0.0.0", query: "sslmode=prefer"},
		{host: "0.0.0.0", query: "sslmode=allow"},
		{host: "0.0.0.0", query: "sslmode=disable"},
		{host: "0.0.0.0", allow: true, isSent: true},
		{host: "0.0.0.0", query: "sslmode=disable", allow: true, isSent: true},
		{host: "127.0.0.1", isSent: true},
	} {
		for name, open := range map[string]func(PostgresAddress) error{
			"open": func(a PostgresAddress) error { _, err := OpenPostgres(t.Context(), a); return err },
			"peek": func(a PostgresAddress) error { _, err := PeekPostgres(t.Context(), a); return err },
		} {
			password, err := passwordSentTo(t, func(port int) error {
				url := fmt.Sprintf("postgres://ramet:hunter2@%s:%d/ramet?%s", c.host, port, c.query)
				return open(PostgresAddress{URL: url, AllowPlaintext: c.allow})
			})
			if (password == "hunter2") != c.isSent {
				t.Errorf("%s %+v: the server got the password %q", name, c, password)
			}
			refusal, _ := errors.AsType[*api.Error](err)
			if namesTheWayOut := refusal != nil && strings.Contains(refusal.Hint, "--allow-plaintext"); namesTheWayOut == c.isSent {
				t.Errorf("%s %+v: %v", name, c, err)
			}
		}
	}
}
