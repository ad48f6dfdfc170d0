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

// A host belongs to a fleet for as long as it has a row in hosts, and that row is its lease. Deleting
// the row frees the host's branches and locks, through their foreign keys. This file needs Postgres.

// ErrLeaseLost means that the host's row is gone, and that other hosts may have its branches.
var ErrLeaseLost = api.Errorf(api.CodeUnavailable, "this host has lost its lease in Postgres").
	WithHint("Its branches are back at their last commits, and go on at another host.")

// Epoch names one lease of one host. No two leases get the same Epoch, and zero means no lease.
type Epoch int64

func (e Epoch) nullIfZero() sql.NullInt64 { return sql.NullInt64{Int64: int64(e), Valid: e != 0} }

// Epoch returns the epoch of this host's lease. It is zero until Join, and so outside a fleet.
func (c *Catalog) Epoch() Epoch { return Epoch(c.epoch.Load()) }

// Host is a row of hosts.
type Host struct {
	Epoch Epoch
	api.Host
}

// postgresNow is the time on Postgres's clock, in Unix nanoseconds. Leases are measured only with
// this clock, so the hosts' own clocks need not agree.
const postgresNow = `(extract(epoch FROM clock_timestamp()) * 1e9)::bigint`

// fleetOrg is the id of a row of orgs that is no tenant's. No valid name of an org is like it.
const fleetOrg = "*fleet"

// FleetOrg returns the pseudo-org that belongs to the fleet itself, and creates it on first use.
// Its data key is the secret that the fleet's hosts share.
func (c *Catalog) FleetOrg(ctx context.Context) (*Org, error) { return c.Org(ctx, fleetOrg) }

// hostDetail returns the detail column of hosts, which is plain JSON. The encoding cannot fail.
func hostDetail(h api.Host) string {
	text, _ := json.Marshal(h)
	return string(text)
}

// Join takes a new lease for a host, and ends any lease that a host with its id had before.
// From then on, every write of this Catalog fails with ErrLeaseLost unless the lease still stands.
func (c *Catalog) Join(ctx context.Context, h api.Host, lease time.Duration) (Epoch, error) {
	var epoch Epoch
	err := c.write(ctx, noOrg, lockShared, func(q querier) error {
		_, err := q.exec(`DELETE FROM hosts WHERE id = $1`, h.ID)
		if err != nil {
			return err
		}
		epoch, err = queryOne(q, scanValue[Epoch], `UPDATE epochs SET last = last + 1 RETURNING last`)
		if err != nil {
			return err
		}
		return q.execOne(`INSERT INTO hosts (epoch, id, expires_at, detail) VALUES ($1, $2, `+postgresNow+` + $3, $4)`,
			epoch, h.ID, int64(lease), hostDetail(h))
	})
	if err != nil {
		return 0, err
	}
	c.epoch.Store(int64(epoch))
	return epoch, nil
}

// Renew extends this host's lease and updates its description, or fails with ErrLeaseLost.
// Unlike most calls, it gives up when ctx ends.
func (c *Catalog) Renew(ctx context.Context, h api.Host, lease time.Duration) error {
	const query = `UPDATE hosts SET expires_at = ` + postgresNow + ` + $2, detail = $3 WHERE epoch = $1 RETURNING epoch`
	err := c.postgres.heartbeats.QueryRowContext(ctx, query, c.epoch.Load(), int64(lease), hostDetail(h)).Scan(new(any))
	if errors.Is(err, sql.ErrNoRows) {
		return ErrLeaseLost
	}
	return translateError(err)
}

// Leave ends this host's lease. It gives up when ctx ends.
func (c *Catalog) Leave(ctx context.Context) error {
	_, err := c.postgres.heartbeats.ExecContext(ctx, `DELETE FROM hosts WHERE epoch = $1`, c.epoch.Load())
	return translateError(err)
}

// EndExpiredLeases ends the leases that were not renewed in time, and returns the ids of their hosts.
// It passes over a lease under which a transaction is still open.
func (c *Catalog) EndExpiredLeases(ctx context.Context) ([]string, error) {
	return queryAll(c.reader(ctx), scanValue[string], `DELETE FROM hosts WHERE epoch IN (
		SELECT epoch FROM hosts WHERE expires_at < `+postgresNow+` FOR UPDATE SKIP LOCKED) RETURNING id`)
}

const selectHosts = `SELECT epoch, detail FROM hosts `

func scanHost(rows *sql.Rows) (Host, error) {
	var h Host
	var detail []byte
	if err := rows.Scan(&h.Epoch, &detail); err != nil {
		return h, err
	}
	err := json.Unmarshal(detail, &h.Host)
	return h, err
}

// Hosts returns the hosts that have a lease, sorted by id.
func (c *Catalog) Hosts(ctx context.Context) ([]Host, error) {
	hosts, err := queryAll(c.reader(ctx), scanHost, selectHosts)
	slices.SortFunc(hosts, func(a, b Host) int { return strings.Compare(a.ID, b.ID) })
	return hosts, err
}

// Host returns the host that holds a lease, or fails with ErrNotFound if the lease has ended.
func (c *Catalog) Host(ctx context.Context, epoch Epoch) (Host, error) {
	return queryOne(c.reader(ctx), scanHost, selectHosts+`WHERE epoch = $1`, epoch)
}

// HostByID returns the host with an id, or fails with ErrNotFound if it has no lease.
func (c *Catalog) HostByID(ctx context.Context, id string) (Host, error) {
	return queryOne(c.reader(ctx), scanHost, selectHosts+`WHERE id = $1`, id)
}

// EndedLeases returns the given leases that are no longer held.
func (c *Catalog) EndedLeases(ctx context.Context, epochs []Epoch) ([]Epoch, error) {
	return queryAll(c.reader(ctx), scanValue[Epoch], `SELECT unnest($1::bigint[]) EXCEPT SELECT epoch FROM hosts`, epochs)
}
