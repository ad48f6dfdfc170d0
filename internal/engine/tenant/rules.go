package tenant

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/pki"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

const (
	egressSetting    catalog.Setting[api.Egress]     = "egress"
	secretSetting    catalog.Setting[network.Secret] = "secret"
	authoritySetting catalog.Setting[*pki.Authority] = "authority"
)

// maxSecrets is how many secrets an org may have.
const maxSecrets = 256

// Rules is the org's part of what its machines may do on the network: its egress rules, its secrets,
// and what its terms allow. It is safe for concurrent use.
type Rules struct {
	catalog *catalog.Org
	account *Account
	// announce tells the other hosts that the org's settings have changed.
	announce func(context.Context)
	// enforce gives the current rules to every machine on this host.
	enforce func()

	// changing is held while a change is stored and enforced. Readers never wait for it.
	changing sync.Mutex
	current  atomic.Pointer[network.Rules]
}

// OpenRules reads an org's rules. announce is called after each change, to tell the other hosts.
func OpenRules(ctx context.Context, account *Account, announce func(context.Context)) (*Rules, error) {
	r := &Rules{catalog: account.catalog, account: account, announce: announce, enforce: func() {}}
	return r, r.read(ctx)
}

// OnChange sets the function that gives changed rules to running machines. It must be called
// before the first change.
func (r *Rules) OnChange(enforce func()) { r.enforce = enforce }

// Current returns the rules without those of any branch. The caller must not change them.
func (r *Rules) Current() *network.Rules { return r.current.Load() }

// ForBranch returns the whole rules of a branch's machine.
func (r *Rules) ForBranch(row catalog.Branch) *network.Rules {
	rules := r.With(row.Network)
	rules.Offline = row.Offline
	return rules
}

// With returns the whole rules of a machine that has some rules of its own, which were checked before.
func (r *Rules) With(own api.Egress) *network.Rules {
	rules := *r.Current()
	rules.Branch, _, _ = network.Parse(own)
	return &rules
}

// read makes the stored rules the current ones.
func (r *Rules) read(ctx context.Context) error {
	terms := r.account.Terms()
	rules := network.Rules{Confined: !terms.Trusted}
	// The terms were checked when they were set.
	rules.Reach, _, _ = network.Parse(api.Egress{Allow: terms.Reach})
	egress, err := r.Egress(ctx)
	if err != nil {
		return err
	}
	if rules.Org, _, err = network.Parse(egress); err != nil {
		return err
	}
	if rules.Secrets, err = secretSetting.All(ctx, r.catalog); err != nil {
		return err
	}
	// The authority is older than any secret, so that programs which run already trust it.
	if rules.Authority, err = authoritySetting.GetOrCreate(ctx, r.catalog, pki.NewAuthority); err != nil {
		return err
	}
	r.current.Store(&rules)
	return nil
}

// change calls store, which changes a setting, and then applies the rules to every machine. Once
// the setting is stored, that happens even if the caller leaves.
func (r *Rules) change(ctx context.Context, store func() error) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	if err := store(); err != nil {
		return err
	}
	if err := r.read(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	r.enforce()
	return nil
}

// SetTerms stores new terms, and puts them into effect on this host. It is a method of Rules because
// the terms decide what machines may reach.
func (r *Rules) SetTerms(ctx context.Context, terms Terms) error {
	return r.change(ctx, func() error {
		if err := termsSetting.Put(ctx, r.catalog, "", terms); err != nil {
			return err
		}
		r.account.apply(terms)
		return nil
	})
}

// Reload puts into effect the terms that another host has stored, and the rules as they are stored now.
func (r *Rules) Reload(ctx context.Context, terms Terms) error {
	return r.change(ctx, func() error {
		r.account.apply(terms)
		return nil
	})
}

// Egress returns the org's egress rules.
func (r *Rules) Egress(ctx context.Context) (api.Egress, error) {
	stored, err := egressSetting.All(ctx, r.catalog)
	if err != nil || len(stored) == 0 {
		return api.Egress{Mode: api.EgressOpen}, err
	}
	return stored[0], nil
}

// SetEgress replaces the org's egress rules, and returns them in their plain form.
func (r *Rules) SetEgress(ctx context.Context, egress api.Egress) (api.Egress, error) {
	_, egress, err := network.Parse(egress)
	if err != nil {
		return egress, err
	}
	defer r.announce(ctx)
	return egress, r.change(ctx, func() error { return egressSetting.Put(ctx, r.catalog, "", egress) })
}

// Secrets lists the secrets, without their values.
func (r *Rules) Secrets() []api.Secret {
	views := []api.Secret{}
	for _, secret := range r.Current().Secrets {
		views = append(views, secret.Secret)
	}
	return views
}

// SetSecret adds or changes a secret. A changed secret keeps its placeholder, which guests already have.
func (r *Rules) SetSecret(ctx context.Context, name string, req api.SecretRequest) (api.Secret, error) {
	secret, err := network.NewSecret(name, req)
	if err != nil {
		return api.Secret{}, err
	}
	defer r.announce(ctx)
	err = r.change(ctx, func() error {
		all := r.Secrets()
		if i := slices.IndexFunc(all, func(s api.Secret) bool { return s.Name == name }); i >= 0 {
			secret.Placeholder = all[i].Placeholder
		} else if len(all) >= maxSecrets {
			return fault.Invalid("there are already %d secrets", len(all)).WithHint("Remove one with `ramet secret rm`.")
		}
		return secretSetting.Put(ctx, r.catalog, name, secret)
	})
	return secret.Secret, err
}

// RemoveSecret removes a secret.
func (r *Rules) RemoveSecret(ctx context.Context, name string) error {
	defer r.announce(ctx)
	err := r.change(ctx, func() error { return secretSetting.Delete(ctx, r.catalog, name) })
	return fault.OrMissing(err, api.Errorf(api.CodeNotFound, "no secret is named %.200q", name).
		WithHint("`ramet secret ls` lists them."))
}

// Placeholders returns the variables that stand for secrets in a guest.
func (r *Rules) Placeholders() map[string]string {
	env := map[string]string{}
	for _, secret := range r.Current().Secrets {
		env[secret.Name] = secret.Placeholder
	}
	return env
}
