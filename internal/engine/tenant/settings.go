// Package tenant holds what belongs to an org beside its branches: the operator's terms for it, its
// API and SSH keys, its egress rules and secrets, its usage and its metrics. Package webhook, below
// this one, sends its events.
package tenant

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// defaultRate is how many requests a second an org's keys may make, unless the operator says otherwise.
const defaultRate = 1000

// Terms is what the operator has set for an org. Its JSON is stored.
type Terms struct {
	Quotas  api.Quotas `json:"quotas"`
	Trusted bool       `json:"trusted,omitempty"`
	// Reach lists the private addresses that the org's machines may reach although it is not trusted.
	Reach []string `json:"reach,omitempty"`
	// KeepEnded is how long a retired branch is kept, or zero for ever.
	KeepEnded time.Duration `json:"keep_ended_ns,omitempty"`
	// Removed says that the org was removed, and its data is not yet erased. ReadTerms sets it from
	// the catalog's column `removed`. The JSON has it only in catalogs that predate that column.
	Removed bool `json:"removed,omitempty"`
}

const termsSetting catalog.Setting[Terms] = "terms"

// DefaultTerms returns the terms of an org for which the operator has set nothing.
func DefaultTerms(org string) Terms {
	return Terms{Quotas: api.Quotas{RequestsPerSecond: defaultRate}, Trusted: org == api.DefaultOrg}
}

// ReadTerms returns an org's stored terms.
func ReadTerms(ctx context.Context, rows *catalog.Org) (Terms, error) {
	stored, err := termsSetting.All(ctx, rows)
	if err != nil {
		return Terms{}, err
	}
	terms := DefaultTerms(rows.ID)
	if len(stored) > 0 {
		terms = stored[0]
	}
	terms.Removed = terms.Removed || rows.Removed
	return terms, nil
}

// CreateRows adds an org with its terms to the catalog. It fails with catalog.ErrNameTaken if the org exists.
func CreateRows(ctx context.Context, all *catalog.Catalog, id string, terms Terms) (*catalog.Org, error) {
	return catalog.CreateOrg(ctx, all, id, termsSetting, terms)
}

// With returns the terms with each setting changed that is not nil.
func (t Terms) With(s api.OrgSettings) (Terms, error) {
	setIfGiven(&t.Quotas.VCPU, s.VCPU)
	setIfGiven(&t.Quotas.MemoryBytes, s.MemoryBytes)
	setIfGiven(&t.Quotas.StoredBytes, s.StoredBytes)
	setIfGiven(&t.Quotas.RequestsPerSecond, s.RequestsPerSecond)
	setIfGiven(&t.Trusted, s.Trusted)
	setIfGiven(&t.Reach, s.Reach)
	if s.KeepEndedMS != nil {
		t.KeepEnded = time.Duration(*s.KeepEndedMS) * time.Millisecond
	}
	_, _, err := network.Parse(api.Egress{Allow: t.Reach})
	return t, err
}

func setIfGiven[T any](field, given *T) {
	if given != nil {
		*field = *given
	}
}

// maxCalls is how many calls and streams an org's keys may have open at once.
const maxCalls = 4096

// Account keeps an org's terms in effect, and limits the calls that its keys make. It is safe for
// concurrent use.
type Account struct {
	catalog *catalog.Org
	budget  *admission.Budget

	terms     atomic.Pointer[Terms]
	pace      atomic.Pointer[rate.Limiter]
	openCalls atomic.Int64
}

// NewAccount returns an Account whose terms are in effect, with their quotas set in budget.
func NewAccount(rows *catalog.Org, budget *admission.Budget, terms Terms) *Account {
	a := &Account{catalog: rows, budget: budget}
	a.apply(terms)
	return a
}

// Terms returns the terms that are in effect.
func (a *Account) Terms() Terms { return *a.terms.Load() }

// IsTrusted reports whether the operator trusts the org with the host's own network and addresses.
func (a *Account) IsTrusted() bool { return a.terms.Load().Trusted }

// apply puts terms into effect, except for the network's, which are the job of Rules.
func (a *Account) apply(terms Terms) {
	earlier := a.terms.Swap(&terms)
	a.budget.SetQuota(terms.Quotas.Resources)
	// A new limiter starts with its whole burst, so an org's first calls are never refused.
	perSecond := terms.Quotas.RequestsPerSecond
	if earlier == nil || earlier.Quotas.RequestsPerSecond != perSecond {
		a.pace.Store(rate.NewLimiter(cmp.Or(rate.Limit(perSecond), rate.Inf), 2*perSecond))
	}
}

// Describe returns the org's quotas, and what it uses of them.
func (a *Account) Describe(ctx context.Context) api.Org {
	terms := a.Terms()
	return api.Org{
		ID:          a.catalog.ID,
		Quotas:      terms.Quotas,
		Used:        a.budget.Used(ctx),
		Trusted:     terms.Trusted,
		Reach:       append([]string{}, terms.Reach...),
		KeepEndedMS: terms.KeepEnded.Milliseconds(),
		CreatedAt:   a.catalog.CreatedAt,
	}
}

// BeginCall counts a call that a key makes until end is called, or refuses it for the org's limits.
// Calls of BeginCall must not overlap, or a few more than the limit could be let in.
func (a *Account) BeginCall() (end func(), err error) {
	if a.openCalls.Load() >= maxCalls {
		return nil, api.Errorf(api.CodeRateLimited, "the org has %d calls and streams open", maxCalls).
			WithHint("Follow many branches on one WebSocket.")
	}
	if pace := a.pace.Load(); !pace.Allow() {
		return nil, api.Errorf(api.CodeRateLimited, "the org makes more than %v requests a second", pace.Limit()).
			WithHint("Wait a second, or ask the operator for more.")
	}
	a.openCalls.Add(1)
	return func() { a.openCalls.Add(-1) }, nil
}
