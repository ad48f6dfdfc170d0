package catalog

import (
	"context"
	"database/sql"
	"encoding/json"
)

// Usage is what a branch used while it had a VM: the time, and that time multiplied by the VM's
// vCPUs and by its GiB of memory.
type Usage struct{ Seconds, VCPUSeconds, GiBSeconds float64 }

// BranchUsage is a row of branch_usage. It outlives its branch, so it repeats the name and the labels.
type BranchUsage struct {
	Branch, Name string
	Labels       map[string]string
	Usage
}

// addUsage adds to a branch's totals.
func (o *Org) addUsage(q querier, b Branch, u Usage) error {
	if u.Seconds <= 0 {
		return nil
	}
	return q.execOne(`INSERT INTO branch_usage AS old
		(org, branch, name, labels, created_at, seconds, vcpu_seconds, gib_seconds)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
		ON CONFLICT (branch) DO UPDATE SET
			seconds = old.seconds + excluded.seconds,
			vcpu_seconds = old.vcpu_seconds + excluded.vcpu_seconds,
			gib_seconds = old.gib_seconds + excluded.gib_seconds`,
		o.ID, b.ID, b.Name, b.labelsColumn(), b.CreatedAt.UnixNano(), u.Seconds, u.VCPUSeconds, u.GiBSeconds)
}

func scanUsage(rows *sql.Rows) (BranchUsage, error) {
	var u BranchUsage
	var labels []byte
	if err := rows.Scan(&u.Branch, &u.Name, &labels, &u.Seconds, &u.VCPUSeconds, &u.GiBSeconds); err != nil {
		return u, err
	}
	err := json.Unmarshal(labels, &u.Labels)
	return u, err
}

// Usage returns the totals of every branch that has ever had a VM, oldest branch first.
func (o *Org) Usage(ctx context.Context) ([]BranchUsage, error) {
	const query = `SELECT branch, name, labels, seconds, vcpu_seconds, gib_seconds FROM branch_usage
		WHERE org = $1 ORDER BY created_at, branch`
	return queryAll(o.reader(ctx), scanUsage, query, o.ID)
}
