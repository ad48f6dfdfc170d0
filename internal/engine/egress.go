package engine

import (
	"context"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

const (
	egressSetting    catalog.Setting[api.Egress]         = "egress"
	secretSetting    catalog.Setting[network.Secret]     = "secret"
	authoritySetting catalog.Setting[*network.Authority] = "authority"

	// maxSecrets is stated in docs/limits.md.
	maxSecrets = 256
)

// readRules reads the org's part of every machine's rules.
func (o *Org) readRules(ctx context.Context) error {
	t := o.terms.Load()
	rules := network.Rules{Confined: !t.Trusted}
	rules.Reach, _, _ = network.Parse(api.Egress{Allow: t.Reach}) // they were checked when they were set
	egress, err := o.Egress(ctx)
	if err == nil {
		rules.Org, _, err = network.Parse(egress)
	}
	if err == nil {
		rules.Secrets, err = secretSetting.All(ctx, o.catalog)
	}
	if err == nil && len(rules.Secrets) > 0 {
		rules.Authority, err = authoritySetting.Only(ctx, o.catalog, network.NewAuthority)
	}
	if err == nil {
		o.rules.Store(&rules)
	}
	return err
}

// changeRules makes a change to the org's settings, and applies it to every machine.
func (o *Org) changeRules(ctx context.Context, change func() error) error {
	o.ruling.Lock()
	defer o.ruling.Unlock()
	if err := change(); err != nil {
		return err
	}
	if err := o.readRules(ctx); err != nil {
		return err
	}
	for _, a := range o.useActors() {
		a.enforce()
		a.done()
	}
	return nil
}

// rulesOf returns those of a branch, whose own were checked when they were set.
func (o *Org) rulesOf(row catalog.Branch) *network.Rules {
	rules := *o.rules.Load()
	rules.Branch, _, _ = network.Parse(row.Network)
	rules.Offline = row.Offline
	return &rules
}

// enforce gives the branch's machine the newest rules.
func (a *actor) enforce() {
	a.lock.Lock()
	defer a.lock.Unlock()
	if a.machine != nil {
		a.machine.Network().SetRules(a.rulesOf(a.row))
	}
}

// Egress returns the org's rules.
func (o *Org) Egress(ctx context.Context) (api.Egress, error) {
	all, err := egressSetting.All(ctx, o.catalog)
	return append(all, api.Egress{Mode: api.EgressOpen})[0], err
}

// SetEgress replaces the org's rules.
func (o *Org) SetEgress(ctx context.Context, egress api.Egress) (api.Egress, error) {
	_, egress, err := network.Parse(egress)
	if err != nil {
		return egress, err
	}
	defer o.broadcast(ctx)
	return egress, o.changeRules(context.WithoutCancel(ctx), func() error { return egressSetting.Put(ctx, o.catalog, "", egress) })
}

// Refusals lists the latest of a branch's VM, and so none while it is hibernated.
func (o *Org) Refusals(ctx context.Context, ref string) ([]api.Refusal, error) {
	a, err := o.living(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer a.done()
	refusals := []api.Refusal{}
	if m := a.now().machine; m != nil {
		refusals = append(refusals, m.Network().Refusals(time.Time{})...)
	}
	return refusals, nil
}

// Secrets lists the secrets, without their values.
func (o *Org) Secrets() []api.Secret {
	views := []api.Secret{}
	for _, s := range o.rules.Load().Secrets {
		views = append(views, s.Secret)
	}
	return views
}

// SetSecret adds a secret, or changes one under the placeholder that guests have.
func (o *Org) SetSecret(ctx context.Context, name string, req api.SecretRequest) (api.Secret, error) {
	secret, err := network.NewSecret(name, req)
	if err != nil {
		return api.Secret{}, err
	}
	defer o.broadcast(ctx)
	err = o.changeRules(context.WithoutCancel(ctx), func() error {
		all := o.Secrets()
		if i := slices.IndexFunc(all, func(s api.Secret) bool { return s.Name == name }); i >= 0 {
			secret.Placeholder = all[i].Placeholder
		} else if len(all) >= maxSecrets {
			return invalid("there are already %d secrets", len(all)).WithHint("Remove one with `ramet secret rm`.")
		}
		return secretSetting.Put(ctx, o.catalog, name, secret)
	})
	return secret.Secret, err
}

// RemoveSecret removes a secret.
func (o *Org) RemoveSecret(ctx context.Context, name string) error {
	defer o.broadcast(ctx)
	err := o.changeRules(context.WithoutCancel(ctx), func() error { return secretSetting.Delete(ctx, o.catalog, name) })
	return orMissing(err, api.Errorf(api.CodeNotFound, "no secret is named %.200q", name).WithHint("`ramet secret ls` lists them."))
}

// placeholders returns the variables that stand for secrets, and the certificate
// that a command must trust to use them.
func (o *Org) placeholders() (env map[string]string, trust string) {
	rules := o.rules.Load()
	env = map[string]string{}
	for _, s := range rules.Secrets {
		env[s.Name] = s.Placeholder
	}
	if rules.Authority != nil {
		trust = rules.Authority.PEM()
	}
	return env, trust
}
