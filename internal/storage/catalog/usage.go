package catalog

import (
	"context"
	"database/sql"
	"encoding/json"
)

// Usage is what a branch took while it had a VM.
type Usage struct{ Seconds, VCPUSeconds, GiBSeconds float64 }

// BranchUsage is a row of branch_usage.
type BranchUsage struct {
	Branch, Name string
	Labels       map[string]string
	Usage
}

func (o *Org) addUsage(t tx, b Branch, u Usage) error {
	if u.Seconds <= 0 {
		return nil
	}
	labels, _ := json.Marshal(b.Labels) // strings always can be
	return t.execOne(`INSERT INTO branch_usage AS old (org, branch, name, labels, created_at, seconds, vcpu_seconds, gib_seconds)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (branch) DO UPDATE SET seconds = old.seconds + excluded.seconds,
		vcpu_seconds = old.vcpu_seconds + excluded.vcpu_seconds, gib_seconds = old.gib_seconds + excluded.gib_seconds`,
		o.ID, b.ID, b.Name, string(labels), b.CreatedAt.UnixNano(), u.Seconds, u.VCPUSeconds, u.GiBSeconds)
}

// Usage returns that of every branch that ever ran, oldest first.
func (o *Org) Usage(ctx context.Context) ([]BranchUsage, error) {
	return list(o.read(ctx), func(rows *sql.Rows) (u BranchUsage, err error) {
		var labels []byte
		if err = rows.Scan(&u.Branch, &u.Name, &labels, &u.Seconds, &u.VCPUSeconds, &u.GiBSeconds); err == nil {
			err = json.Unmarshal(labels, &u.Labels)
		}
		return u, err
	}, `SELECT branch, name, labels, seconds, vcpu_seconds, gib_seconds FROM branch_usage WHERE org = $1 ORDER BY created_at, branch`, o.ID)
}
