package catalog

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/plaintext"
)

// PostgresAddress says where Postgres is, and how to sign in.
type PostgresAddress struct {
	URL string
	// AllowPlaintext leaves TLS to the URL's sslmode. Without it, every connection beyond the loopback
	// has TLS, because it carries the password and the rows that say who may use the fleet.
	AllowPlaintext bool
}

// Config returns the driver's settings for the address. It does not contact the server.
func (a PostgresAddress) Config() (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(a.URL)
	if err != nil {
		// The parser's own message is left out, because it can contain the password.
		return nil, api.Errorf(api.CodeInvalidRequest, "the database's address cannot be read").
			WithHint("Write postgres://USER:PASSWORD@HOST/DATABASE, with the password percent-encoded.")
	}
	if a.AllowPlaintext {
		return config, nil
	}
	// The driver has turned sslmode into a list of attempts. The default mode, prefer, gives each host
	// an attempt with TLS and then an attempt without.
	first := &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}
	attempts := slices.DeleteFunc(append([]*pgconn.FallbackConfig{first}, config.Fallbacks...), isExposed)
	if len(attempts) == 0 {
		return nil, plaintext.Refusal("sslmode=disable would send the database's password to "+config.Host+" in the clear",
			"Use sslmode=verify-full, or leave sslmode out.")
	}
	config.Host = attempts[0].Host
	config.Port = attempts[0].Port
	config.TLSConfig = attempts[0].TLSConfig
	config.Fallbacks = attempts[1:]
	return config, nil
}

// isExposed reports whether an attempt to connect would cross a network unencrypted.
func isExposed(attempt *pgconn.FallbackConfig) bool {
	network, _ := pgconn.NetworkAddress(attempt.Host, attempt.Port)
	return attempt.TLSConfig == nil && network != "unix" && !plaintext.IsLoopback(attempt.Host)
}

// ExplainMissingTLS returns the error for the user if err comes from a server that has no TLS and needs
// it. It returns any other error, and nil, unchanged.
func (a PostgresAddress) ExplainMissingTLS(err error) error {
	// The driver has no type for this error.
	if err == nil || a.AllowPlaintext || !strings.Contains(err.Error(), "server refused TLS connection") {
		return err
	}
	config, configErr := a.Config()
	if configErr != nil || plaintext.IsLoopback(config.Host) {
		return err
	}
	return plaintext.Refusal("Postgres at "+config.Host+" has no TLS, so its password would cross the network in the clear",
		"Turn on ssl in Postgres.")
}
