package catalog

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

var (
	// ErrNotFound means that the org has no such row.
	ErrNotFound = errors.New("not found")
	// ErrNameTaken means that a living branch or a tag has the name, or that the org already exists.
	ErrNameTaken = errors.New("name taken")
	// ErrExpired means that retention has dropped a commit's machine.
	ErrExpired = errors.New("expired")
	// ErrIDTaken means that some org already has a commit with the id.
	ErrIDTaken = errors.New("id taken")
	// ErrFileDamaged means that the database itself is damaged, and not just one row's detail.
	ErrFileDamaged = fmt.Errorf("%w: the catalog", seal.ErrDamaged)
	// ErrWrongKey means that no master key opens an org's data key.
	ErrWrongKey = errors.New("the master key is not this catalog's")

	// errUnreachable means that Postgres cannot serve a request now, but may do so soon.
	errUnreachable = api.Errorf(api.CodeUnavailable, "cannot use Postgres").WithHint("Try again once it is back.")
)

// explain translates the error of a statement. Once the catalog's lifetime has ended, every
// statement fails because of that, so explain returns the cause of the end instead.
func (c *Catalog) explain(err error) error {
	if err != nil && c.lifetime.Err() != nil {
		return context.Cause(c.lifetime)
	}
	return translateError(err)
}

// translateError turns the drivers' errors that callers act on into errors that they can match
// without knowing the database. It returns any other error, and nil, unchanged.
func translateError(err error) error {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		// The low byte of SQLite's extended result code is its primary code.
		const primaryCodeMask = 0xff
		switch code := e.Code(); {
		case code == sqlite3.SQLITE_FULL, code == sqlite3.SQLITE_IOERR_SHMSIZE:
			return fmt.Errorf("write catalog: %w", syscall.ENOSPC)
		case code&primaryCodeMask == sqlite3.SQLITE_CORRUPT, code == sqlite3.SQLITE_NOTADB:
			return fmt.Errorf("%w: %w", ErrFileDamaged, err)
		}
	}
	switch {
	case api.CodeOf(err) != "":
		return err
	case isAccessDenied(err):
		reply, _ := errors.AsType[*pgconn.PgError](err)
		return api.Errorf(api.CodeStoreRefused, "Postgres refuses: %s", reply.Message).
			WithHint("Give --database one that exists, and a user who may make tables in it.")
	case isTemporary(err):
		oneLine := strings.Join(strings.Fields(err.Error()), " ")
		return fmt.Errorf("%w: %s", errUnreachable, oneLine)
	}
	return err
}

// These are SQLSTATE codes of Postgres. A code of two characters stands for its whole class.
var (
	accessDeniedCodes = []string{
		"28",    // invalid_authorization_specification
		"3D000", // invalid_catalog_name
		"42501", // insufficient_privilege
	}
	temporaryCodes = []string{
		"08",    // connection_exception
		"53",    // insufficient_resources
		"57",    // operator_intervention
		"25P03", // idle_in_transaction_session_timeout
		"25006", // read_only_sql_transaction
		"40P01", // deadlock_detected
	}
)

func hasCode(reply *pgconn.PgError, codes []string) bool {
	return slices.ContainsFunc(codes, func(code string) bool { return strings.HasPrefix(reply.Code, code) })
}

// isAccessDenied reports whether Postgres refused the user, or has no such database.
func isAccessDenied(err error) bool {
	reply, ok := errors.AsType[*pgconn.PgError](err)
	return ok && hasCode(reply, accessDeniedCodes)
}

// isTemporary reports whether a request to Postgres failed in a way that another try may not.
func isTemporary(err error) bool {
	if reply, ok := errors.AsType[*pgconn.PgError](err); ok {
		return hasCode(reply, temporaryCodes)
	}
	_, cannotConnect := errors.AsType[*pgconn.ConnectError](err)
	_, networkFailed := errors.AsType[*net.OpError](err)
	return cannotConnect || networkFailed ||
		errors.Is(err, driver.ErrBadConn) || errors.Is(err, pgconn.ErrConnClosed) ||
		errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
}
