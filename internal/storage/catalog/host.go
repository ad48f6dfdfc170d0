package catalog

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// ErrLeaseLost means that the host's row is gone, and others may have its branches.
var ErrLeaseLost = api.Errorf(api.CodeUnavailable, "this host has lost its lease in Postgres").
	WithHint("Its branches are back at their last commits, and go on at another host.")

// Epoch names one lease of one host. Zero is none.
type Epoch int64

// Host is a row of hosts.
type Host struct {
	Epoch Epoch
	api.Host
}

// now is Postgres's clock, the only one that hosts compare with a stored time.
const now = `(extract(epoch FROM clock_timestamp()) * 1e9)::bigint`

// fleetOrg is no org's id. Its data key is the secret that a fleet's hosts share.
const fleetOrg = "*fleet"

// Fleet returns the row with that secret, which it makes on first use.
func (c *Catalog) Fleet(ctx context.Context) (*Org, error) { return c.Org(ctx, fleetOrg) }

func describeHost(h api.Host) string {
	text, _ := json.Marshal(h) // its fields all can be
	return string(text)
}

// Join takes a lease in place of any that the host had, and has every later write depend on it.
func (c *Catalog) Join(ctx context.Context, h api.Host, lease time.Duration) (epoch Epoch, err error) {
	err = c.write(ctx, "", beside, func(t tx) (err error) {
		if _, err = t.exec(`DELETE FROM hosts WHERE id = $1`, h.ID); err == nil {
			epoch, err = first(list(t, scanValue[Epoch], `UPDATE epochs SET last = last + 1 RETURNING last`))
		}
		if err != nil {
			return err
		}
		return t.execOne(`INSERT INTO hosts (epoch, id, expires_at, detail) VALUES ($1, $2, `+now+` + $3, $4)`, epoch, h.ID, int64(lease), describeHost(h))
	})
	if err == nil {
		c.epoch.Store(int64(epoch))
	}
	return epoch, err
}

// Renew extends the lease, or fails with ErrLeaseLost. Unlike other calls, it ends with ctx.
func (c *Catalog) Renew(ctx context.Context, h api.Host, lease time.Duration) error {
	err := c.postgres.heart.QueryRowContext(ctx, `UPDATE hosts SET expires_at = `+now+` + $2, detail = $3 WHERE epoch = $1 RETURNING epoch`,
		c.epoch.Load(), int64(lease), describeHost(h)).Scan(new(any))
	if errors.Is(err, sql.ErrNoRows) {
		return ErrLeaseLost
	}
	return plain(err)
}

// Leave ends the lease, or gives up when ctx ends.
func (c *Catalog) Leave(ctx context.Context) error {
	_, err := c.postgres.heart.ExecContext(ctx, `DELETE FROM hosts WHERE epoch = $1`, c.epoch.Load())
	return plain(err)
}

// EndExpired ends the leases that were not renewed in time, and returns their hosts.
func (c *Catalog) EndExpired(ctx context.Context) ([]string, error) {
	return list(c.read(ctx), scanValue[string], `DELETE FROM hosts WHERE epoch IN (
		SELECT epoch FROM hosts WHERE expires_at < `+now+` FOR UPDATE SKIP LOCKED) RETURNING id`)
}

func scanHost(rows *sql.Rows) (h Host, err error) {
	var detail []byte
	if err = rows.Scan(&h.Epoch, &detail); err == nil {
		err = json.Unmarshal(detail, &h.Host)
	}
	return h, err
}

// Hosts returns those with a lease, by id.
func (c *Catalog) Hosts(ctx context.Context) ([]Host, error) {
	hosts, err := list(c.read(ctx), scanHost, `SELECT epoch, detail FROM hosts`)
	slices.SortFunc(hosts, func(a, b Host) int { return strings.Compare(a.ID, b.ID) })
	return hosts, err
}

// Host returns the holder of a lease.
func (c *Catalog) Host(ctx context.Context, epoch Epoch) (Host, error) {
	return first(list(c.read(ctx), scanHost, `SELECT epoch, detail FROM hosts WHERE epoch = $1`, epoch))
}

// HostByID returns a host, if it has a lease.
func (c *Catalog) HostByID(ctx context.Context, id string) (Host, error) {
	return first(list(c.read(ctx), scanHost, `SELECT epoch, detail FROM hosts WHERE id = $1`, id))
}

// Ended returns those of some leases that have.
func (c *Catalog) Ended(ctx context.Context, epochs []Epoch) ([]Epoch, error) {
	return list(c.read(ctx), scanValue[Epoch], `SELECT unnest($1::bigint[]) EXCEPT SELECT epoch FROM hosts`, epochs)
}
