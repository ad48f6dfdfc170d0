package repo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/caller"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// TemplateCache holds the templates that Ramet can make again.
type TemplateCache interface {
	// Drop removes a template, so that the next spawn makes it anew.
	Drop(ctx context.Context, id string) error
}

// Checker looks for damage in what an org has stored. It is safe for concurrent use.
type Checker struct {
	collector *Collector
	templates TemplateCache
}

// NewChecker returns the Checker of a Collector's Repo.
func NewChecker(collector *Collector, templates TemplateCache) *Checker {
	return &Checker{collector: collector, templates: templates}
}

// Check looks for damage in the org's rows, page trees and output, and with readData in every byte.
// It reads the files, and no cache. Machines run on meanwhile.
func (c *Checker) Check(ctx context.Context, readData bool) (api.Inspection, error) {
	resume, err := c.collector.Pause(ctx)
	if err != nil {
		return api.Inspection{}, err
	}
	defer resume()
	check := inspection{
		repo:      c.collector.repo,
		templates: c.templates,
		readData:  readData,
		found:     api.Inspection{Damage: []api.Damage{}},
		indexOf:   map[string]int{},
	}
	err = check.run(ctx)
	if check.outage != nil {
		err = check.outage
	}
	return check.found, err
}

// inspection is the state of one call of Check.
type inspection struct {
	repo      *Repo
	templates TemplateCache
	readData  bool

	outline catalog.Outline
	pages   *store.Inspector
	found   api.Inspection
	indexOf map[string]int // The place in found.Damage of the entry with a given detail.
	outage  error          // A failure that is no damage, such as an unreachable store. It ends the check.
}

func (c *inspection) run(ctx context.Context) (err error) {
	if c.outline, err = c.repo.Catalog.Outline(ctx); err != nil {
		return err
	}
	c.found.Commits = len(c.outline.Commits)
	if err := c.repo.sharing.Garbage.BeforeCheck(ctx); err != nil {
		return err
	}
	if err := c.checkRows(ctx); err != nil {
		return err
	}
	if err := c.repo.Catalog.DropDamagedTemplates(ctx); err != nil {
		return err
	}
	templates, err := c.repo.Catalog.Templates(ctx)
	if err != nil {
		return err
	}
	c.pages = c.repo.Store.Inspect()
	defer func() { err = errors.Join(err, c.pages.Close()) }()
	if err := c.checkPages(ctx, templates); err != nil {
		return err
	}
	return c.checkOutput(ctx)
}

// report returns the entry for some damage, which it adds if it is new. The pointer is valid until
// the next call.
func (c *inspection) report(damage error) *api.Damage {
	if api.CodeOf(damage) != "" {
		c.outage = damage
	}
	detail := damage.Error()
	if _, known := c.indexOf[detail]; !known {
		c.indexOf[detail] = len(c.found.Damage)
		c.found.Damage = append(c.found.Damage, api.Damage{Detail: detail, Commits: []string{}, Images: []string{}})
	}
	return &c.found.Damage[c.indexOf[detail]]
}

// reportCommit lists a commit as affected by some damage, unless that is nil.
func (c *inspection) reportCommit(commit string, damage error) {
	if damage != nil {
		entry := c.report(damage)
		entry.Commits = append(entry.Commits, commit)
	}
}

func (c *inspection) checkRows(ctx context.Context) error {
	damage, err := c.repo.Catalog.InspectRows(ctx)
	if err != nil {
		return err
	}
	// The catalog's file holds every org, so only the operator is told of its state.
	if caller.IsOperator(ctx) {
		inFile, err := c.repo.Catalog.InspectFile(ctx)
		if err != nil {
			return err
		}
		damage = append(damage, inFile...)
	}
	for _, b := range c.outline.Branches {
		if b.Damaged && b.State != api.StateReleased {
			damage = append(damage, fmt.Errorf("%w: the settings of branch %s", seal.ErrDamaged, b.ID))
		}
	}
	for _, each := range append(damage, c.outline.Dangling()...) {
		c.report(each)
	}
	return nil
}

// firstDamage returns nil if all of the volumes are whole.
func (c *inspection) firstDamage(ctx context.Context, volumes []store.Volume) error {
	for _, v := range volumes {
		if err := c.pages.Volume(ctx, v); err != nil {
			return err
		}
	}
	return nil
}

func (c *inspection) checkPages(ctx context.Context, templates []catalog.Template) (err error) {
	var damagedPacks []error
	if c.readData {
		if c.found.ReadBytes, damagedPacks, err = c.pages.ReadPacks(ctx); err != nil {
			return err
		}
	}
	for _, commit := range slices.Backward(c.outline.Commits) {
		c.reportCommit(commit.ID, commit.Err)
		if commit.Err == nil && c.outage == nil {
			c.reportCommit(commit.ID, c.firstDamage(ctx, commit.Volumes))
		}
	}
	for _, t := range templates {
		if err := c.checkTemplate(ctx, t); err != nil {
			return err
		}
	}
	if err := c.checkNamedVolumes(ctx); err != nil {
		return err
	}
	// A damaged pack gets an entry of its own only if no commit, image or volume has named it.
	for _, damage := range damagedPacks {
		pack, _, _ := strings.Cut(damage.Error(), ":")
		if !slices.ContainsFunc(c.found.Damage, func(d api.Damage) bool { return strings.Contains(d.Detail, pack) }) {
			c.report(damage)
		}
	}
	return context.Cause(ctx)
}

// checkTemplate reports a damaged template, and drops it if Ramet can make it again.
func (c *inspection) checkTemplate(ctx context.Context, t catalog.Template) error {
	damage := c.firstDamage(ctx, t.Volumes())
	if err := context.Cause(ctx); err != nil || damage == nil {
		return err
	}
	entry := c.report(damage)
	switch {
	case c.outage != nil:
		return c.outage
	case IsImage(t):
		entry.Images = append(entry.Images, t.Image.Name)
		return nil
	}
	return c.templates.Drop(ctx, t.ID)
}

// checkNamedVolumes reports the damaged versions of volumes. It drops a damaged volume of Ramet's own.
func (c *inspection) checkNamedVolumes(ctx context.Context) error {
	names, err := c.repo.Catalog.NamedVolumeNames(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		v, err := c.repo.Catalog.NamedVolume(ctx, name)
		// checkRows has reported a damaged row.
		if err != nil && !errors.Is(err, seal.ErrDamaged) && !errors.Is(err, catalog.ErrNotFound) {
			return err
		}
		if err := c.checkVersions(ctx, v); err != nil {
			return err
		}
	}
	return nil
}

func (c *inspection) checkVersions(ctx context.Context, v catalog.NamedVolume) error {
	for _, version := range v.Versions {
		damage := c.pages.Volume(ctx, version.Content)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if damage == nil {
			continue
		}
		entry := c.report(damage)
		if c.outage != nil {
			return c.outage
		}
		if v.IsInternal() {
			return fault.IgnoreMissing(c.repo.DropVolume(ctx, v.Name))
		}
		entry.Volumes = append(entry.Volumes, fmt.Sprintf("%s@%d", v.Name, version.Number))
	}
	return nil
}

func (c *inspection) checkOutput(ctx context.Context) error {
	lastCommitted := map[string]uint64{}
	for _, commit := range c.outline.Commits {
		if commit.Err == nil {
			lastCommitted[commit.Branch] = max(lastCommitted[commit.Branch], commit.OutputSeq)
		}
	}
	lossesOf := map[string][]output.Loss{}
	for _, b := range c.outline.Branches {
		if b.Damaged {
			// A damaged row no longer says where the branch's own output starts.
			continue
		}
		read, losses, err := c.repo.Logs.Inspect(ctx, b.ID, b.BaseSeq, lastCommitted[b.ID], c.readData)
		if err != nil {
			return err
		}
		c.found.ReadBytes += read
		lossesOf[b.ID] = losses
		for _, loss := range losses {
			c.report(loss.Err)
		}
	}
	for _, commit := range slices.Backward(c.outline.Commits) {
		for _, loss := range lossesOf[commit.Branch] {
			if loss.First <= commit.OutputSeq && loss.Last > commit.AfterSeq {
				c.reportCommit(commit.ID, loss.Err)
			}
		}
	}
	return nil
}
