package engine

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// defaultRate is stated in docs/limits.md.
const defaultRate = 1000

// terms is what the operator has set for an org. Its JSON is stored.
type terms struct {
	Quotas    api.Quotas    `json:"quotas"`
	Trusted   bool          `json:"trusted,omitempty"`
	Reach     []string      `json:"reach,omitempty"`
	KeepEnded time.Duration `json:"keep_ended_ns,omitempty"`
	// Removed says that the org was removed, and its data is not yet erased. readTerms sets it from
	// the catalog's column `removed`. The JSON has it only in catalogs that predate that column.
	Removed bool `json:"removed,omitempty"`
}

const termsSetting catalog.Setting[terms] = "terms"

func firstTerms(org string) terms {
	return terms{Quotas: api.Quotas{RequestsPerSecond: defaultRate}, Trusted: org == api.DefaultOrg}
}

func readTerms(ctx context.Context, rows *catalog.Org) (terms, error) {
	all, err := termsSetting.All(ctx, rows)
	t := append(all, firstTerms(rows.ID))[0]
	t.Removed = t.Removed || rows.Removed
	return t, err
}

func (t terms) with(s api.OrgSettings) (terms, error) {
	q := &t.Quotas
	q.VCPU, q.MemoryBytes, q.StoredBytes = *cmp.Or(s.VCPU, &q.VCPU), *cmp.Or(s.MemoryBytes, &q.MemoryBytes), *cmp.Or(s.StoredBytes, &q.StoredBytes)
	q.RequestsPerSecond, t.Trusted, t.Reach = *cmp.Or(s.RequestsPerSecond, &q.RequestsPerSecond), *cmp.Or(s.Trusted, &t.Trusted), *cmp.Or(s.Reach, &t.Reach)
	if s.KeepEndedMS != nil {
		t.KeepEnded = time.Duration(*s.KeepEndedMS) * time.Millisecond
	}
	_, _, err := network.Parse(api.Egress{Allow: t.Reach})
	return t, err
}

// setTerms puts all but the network's into effect.
func (o *Org) setTerms(t terms) {
	o.terms.Store(&t)
	o.capacity.limit(&o.budget, t.Quotas.Resources)
	pace := rate.Limit(t.Quotas.RequestsPerSecond)
	o.pace.SetBurst(2 * t.Quotas.RequestsPerSecond)
	o.pace.SetLimit(cmp.Or(pace, rate.Inf))
}

// Describe returns the org's quotas, and what it uses of them.
func (o *Org) Describe() api.Org {
	_ = o.countElsewhere(o.life) // or it is as last counted
	t := o.terms.Load()
	_, used := o.capacity.spent(&o.budget)
	used.StoredBytes = o.files.Bytes()
	return api.Org{ID: o.ID(), Quotas: t.Quotas, Used: used, Trusted: t.Trusted, Reach: append([]string{}, t.Reach...), KeepEndedMS: t.KeepEnded.Milliseconds(), CreatedAt: o.catalog.CreatedAt}
}

// Orgs lists the orgs.
func (e *Engine) Orgs() (orgs []api.Org) {
	for _, o := range e.everyOrg() {
		orgs = append(orgs, o.Describe())
	}
	return orgs
}

func plainOrg(id string) string { return strings.ToLower(strings.TrimSpace(id)) }

// lookupOrg is called under mu.
func (e *Engine) lookupOrg(id string) (*Org, error) {
	if o := e.orgs[plainOrg(id)]; o != nil {
		return o, nil
	}
	return nil, api.Errorf(api.CodeNotFound, "no org is named %.200q", id).WithHint("`ramet org ls` lists them.")
}

// administer is Administer for one org, which this host cannot remove meanwhile.
func (e *Engine) administer(id string, do func(*Org) error) error {
	e.admin.Lock()
	defer e.admin.Unlock()
	e.mu.Lock()
	o, err := e.lookupOrg(id)
	e.mu.Unlock()
	if err != nil {
		return err
	}
	return do(o)
}

var orgPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`)

// CheckOrg refuses an id that no org can have.
func CheckOrg(id string) error {
	if !orgPattern.MatchString(id) {
		return invalid("%.200q cannot name an org", id).WithHint("Use up to 63 letters, digits and hyphens.")
	}
	return nil
}

// CreateOrg makes an org, with a data key of its own. If an earlier org of that name was
// removed and is not yet erased, it erases that first.
func (e *Engine) CreateOrg(ctx context.Context, req api.OrgRequest) (api.Org, error) {
	id := plainOrg(req.ID)
	if err := CheckOrg(id); err != nil {
		return api.Org{}, err
	}
	t, err := firstTerms(id).with(req.OrgSettings)
	if err != nil {
		return api.Org{}, err
	}
	if _, err := e.finishRemoval(ctx, id); err != nil {
		return api.Org{}, err
	}
	if err := e.checkNoStrayFiles(ctx, id); err != nil {
		return api.Org{}, err
	}
	ctx = context.WithoutCancel(ctx)
	defer e.broadcast(ctx)
	e.admin.Lock()
	defer e.admin.Unlock()
	rows, err := catalog.CreateOrg(ctx, e.cfg.Catalog, id, termsSetting, t)
	if errors.Is(err, catalog.ErrNameTaken) {
		return api.Org{}, api.Errorf(api.CodeNameTaken, "there is already an org %s", id).WithHint("Choose another name, or change it with `ramet org set`.")
	}
	if err != nil {
		return api.Org{}, err
	}
	if earlier := e.orgs[id]; earlier != nil { // another host has removed it, and this one has yet to refresh
		e.shut(earlier)
	}
	o, err := e.open(ctx, rows)
	if err != nil {
		return api.Org{}, errors.Join(err, rows.MarkRemoved(ctx, false)) // so that the name can be tried again
	}
	if o == nil { // another host has removed it already
		return api.Org{}, catalog.ErrOrgRemoved
	}
	return o.Describe(), nil
}

// checkNoStrayFiles refuses a name that has stored files and no org. They belong to a catalog
// that was lost or replaced, and a new org's first collection would take them for garbage.
func (e *Engine) checkNoStrayFiles(ctx context.Context, id string) error {
	var used bool
	var err error
	folder := filepath.Join(e.cfg.Dir, id)
	if e.fleet != nil {
		folder = SharedFolder(id)
		used, err = e.fleet.Bucket.HasFiles(ctx, folder)
	} else {
		used, err = vfs.HasFiles(folder)
	}
	if err != nil || !used {
		return err
	}
	if _, err := e.cfg.Catalog.FindOrg(ctx, id); !errors.Is(err, catalog.ErrNotFound) {
		return err // nil for an org that exists, whose name is refused as taken
	}
	return api.Errorf(api.CodeStoreRefused, "the store has files in %s, but the catalog has no org %s", folder, id).
		WithHint("Bring back the catalog that they belong to, or choose another name. If they are not needed, delete that folder.")
}

// UpdateOrg changes what it is given. A lower quota stops no machine but for storage.
func (e *Engine) UpdateOrg(ctx context.Context, id string, settings api.OrgSettings) (view api.Org, err error) {
	if settings != (api.OrgSettings{}) {
		if e.fleet != nil {
			_ = e.refresh(ctx) // or a change that another host has just made could be undone
		}
		defer e.broadcast(ctx)
	}
	err = e.administer(id, func(o *Org) error {
		defer func() { view = o.Describe() }()
		t, err := o.terms.Load().with(settings)
		if err != nil || settings == (api.OrgSettings{}) {
			return err
		}
		return o.changeRules(context.WithoutCancel(ctx), func() error {
			err := termsSetting.Put(ctx, o.catalog, "", t)
			if err == nil {
				o.setTerms(t)
			}
			return err
		})
	})
	return view, err
}
