package engine

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/catalog"
	"github.com/ramet-vm/ramet/internal/network"
)

// defaultRate is stated in docs/limits.md.
const defaultRate = 1000

// terms is what the operator has set for an org. Its JSON is stored.
type terms struct {
	Quotas    api.Quotas    `json:"quotas"`
	Trusted   bool          `json:"trusted,omitempty"`
	Reach     []string      `json:"reach,omitempty"`
	KeepEnded time.Duration `json:"keep_ended_ns,omitempty"`
	Removed   bool          `json:"removed,omitempty"` // but perhaps not yet erased
}

const termsSetting catalog.Setting[terms] = "terms"

func firstTerms(org string) terms {
	return terms{Quotas: api.Quotas{RequestsPerSecond: defaultRate}, Trusted: org == api.DefaultOrg}
}

func readTerms(ctx context.Context, rows *catalog.Org) (terms, error) {
	all, err := termsSetting.All(ctx, rows)
	return append(all, firstTerms(rows.ID))[0], err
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

// administer calls do with an org, which cannot be removed meanwhile.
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

// CreateOrg makes an org, with a data key of its own.
func (e *Engine) CreateOrg(ctx context.Context, req api.OrgRequest) (api.Org, error) {
	ctx, id := context.WithoutCancel(ctx), plainOrg(req.ID)
	if err := CheckOrg(id); err != nil {
		return api.Org{}, err
	}
	t, err := firstTerms(id).with(req.OrgSettings)
	if err != nil {
		return api.Org{}, err
	}
	defer e.broadcast(ctx)
	e.admin.Lock()
	defer e.admin.Unlock()
	taken := e.orgs[id] != nil // which changes only under admin
	if e.fleet != nil && !taken {
		if err := e.finishRemovals(ctx); err != nil {
			return api.Org{}, err
		}
		all, err := e.cfg.Catalog.Orgs(ctx)
		if taken = slices.ContainsFunc(all, func(rows *catalog.Org) bool { return rows.ID == id }); err != nil {
			return api.Org{}, err
		}
	}
	if taken {
		return api.Org{}, api.Errorf(api.CodeNameTaken, "there is already an org %s", id).WithHint("Choose another name, or change it with `ramet org set`.")
	}
	rows, err := e.cfg.Catalog.Org(ctx, id)
	if err == nil {
		err = termsSetting.Put(ctx, rows, "", t)
	}
	if err != nil {
		return api.Org{}, err
	}
	o, err := e.open(ctx, rows)
	if err != nil {
		return api.Org{}, err
	}
	return o.Describe(), nil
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

// RemoveOrg destroys an org, with all that it stores. Without force, it must have
// no living branch and no tag.
func (e *Engine) RemoveOrg(ctx context.Context, id string, force bool) error {
	return e.administer(id, func(o *Org) error {
		branches, err := o.catalog.Branches(ctx, false)
		tags, tagsErr := o.catalog.Tags(ctx)
		switch {
		case err != nil || tagsErr != nil:
			return cmp.Or(err, tagsErr)
		case o.ID() == api.DefaultOrg:
			return invalid("the org %s cannot be removed", o.ID()).WithHint("Revoke its keys instead.")
		case !force && len(branches)+len(tags) > 0:
			return api.Errorf(api.CodeOrgNotEmpty, "the org %s has branches (%d) or tags (%d)", o.ID(), len(branches), len(tags)).
				WithHint("Release them first, or destroy them all with --force.")
		}
		resume, err := o.pauseGC(ctx) // a backup may be reading its files
		if err != nil {
			return err
		}
		defer resume()
		if err := termsSetting.Put(ctx, o.catalog, "", terms{Removed: true}); err != nil {
			return err
		}
		e.broadcast(ctx)
		return errors.Join(e.shut(o), e.erase(context.WithoutCancel(ctx), o.catalog))
	})
}

func (e *Engine) erase(ctx context.Context, rows *catalog.Org) error {
	var err error
	if e.fleet != nil {
		err = e.fleet.Bucket.RemoveAll(ctx, SharedFolder(rows.ID))
	} else {
		err = os.RemoveAll(filepath.Join(e.cfg.Dir, rows.ID))
	}
	if err != nil {
		return err
	}
	return rows.Delete(ctx)
}
