package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// checker is one call of Check.
type checker struct {
	*Org
	readData bool
	outline  catalog.Outline
	pages    *store.Inspector
	found    api.Inspection
	byDetail map[string]int // where each is in found.Damage
	outage   error          // a fault that is no damage, and ends the check
}

// Check looks for damage in the org's rows, trees and output, and with readData
// in every byte. It reads the files, and no cache. Machines run on meanwhile.
func (o *Org) Check(ctx context.Context, readData bool) (_ api.Inspection, err error) {
	resume, err := o.pauseGC(ctx)
	if err != nil {
		return api.Inspection{}, err
	}
	defer resume()
	c := checker{Org: o, readData: readData, found: api.Inspection{Damage: []api.Damage{}}, byDetail: map[string]int{}}
	if c.outline, err = o.catalog.Outline(ctx); err != nil {
		return c.found, err
	}
	if o.fleet != nil {
		if err := cmp.Or(o.awaitUploads(ctx), o.flush(ctx)); err != nil {
			return c.found, err
		}
		o.fleet.Bucket.Forget(SharedFolder(o.ID()))
	}
	if err = c.checkRows(ctx); err == nil {
		err = o.catalog.DropDamagedTemplates(ctx)
	}
	if err != nil {
		return c.found, err
	}
	templates, err := o.catalog.Templates(ctx)
	if err != nil {
		return c.found, err
	}
	c.pages = o.store.Inspect()
	defer func() { err = errors.Join(err, c.pages.Close()) }()
	if err = c.checkPages(ctx, templates); err == nil {
		err = c.checkOutput(ctx)
	}
	c.found.Commits = len(c.outline.Commits)
	return c.found, cmp.Or(c.outage, err)
}

// note returns the entry for a fault, which is good until the next call.
func (c *checker) note(fault error) *api.Damage {
	if api.CodeOf(fault) != "" {
		c.outage = fault
	}
	detail := fault.Error()
	if _, known := c.byDetail[detail]; !known {
		c.byDetail[detail] = len(c.found.Damage)
		c.found.Damage = append(c.found.Damage, api.Damage{Detail: detail, Commits: []string{}, Images: []string{}})
	}
	return &c.found.Damage[c.byDetail[detail]]
}

func (c *checker) affect(commit string, fault error) {
	if fault != nil {
		d := c.note(fault)
		d.Commits = append(d.Commits, commit)
	}
}

func (c *checker) checkRows(ctx context.Context) error {
	faults, err := c.catalog.InspectRows(ctx)
	if err == nil && CallerOf(ctx).Key.ID == "" { // the file is every org's
		var more []error
		more, err = c.catalog.InspectFile(ctx)
		faults = append(faults, more...)
	}
	for _, b := range c.outline.Branches {
		if b.Damaged && b.State != api.StateReleased {
			faults = append(faults, fmt.Errorf("%w: the settings of branch %s", seal.ErrDamaged, b.ID))
		}
	}
	for _, fault := range append(faults, c.outline.Dangling()...) {
		c.note(fault)
	}
	return err
}

func (c *checker) firstFault(ctx context.Context, volumes []store.Volume) (err error) {
	for i := 0; i < len(volumes) && err == nil; i++ {
		err = c.pages.Volume(ctx, volumes[i])
	}
	return err
}

func (c *checker) checkPages(ctx context.Context, templates []catalog.Template) (err error) {
	var packs []error
	if c.readData {
		if c.found.ReadBytes, packs, err = c.pages.ReadPacks(ctx); err != nil {
			return err
		}
	}
	for _, n := range slices.Backward(c.outline.Commits) {
		if c.affect(n.ID, n.Err); n.Err == nil && c.outage == nil {
			c.affect(n.ID, c.firstFault(ctx, n.Volumes))
		}
	}
	for _, t := range templates {
		fault := c.firstFault(ctx, t.Volumes())
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if fault == nil {
			continue
		}
		if d := c.note(fault); c.outage != nil {
			return c.outage
		} else if isImage(t) {
			d.Images = append(d.Images, t.Image.Name)
		} else if err := c.dropCached(ctx, t.ID); err != nil {
			return err
		}
	}
	for _, fault := range packs { // unless a commit or an image has told of that pack
		name, _, _ := strings.Cut(fault.Error(), ":")
		if !slices.ContainsFunc(c.found.Damage, func(d api.Damage) bool { return strings.Contains(d.Detail, name) }) {
			c.note(fault)
		}
	}
	return context.Cause(ctx)
}

// dropCached has the next spawn make a template anew.
func (o *Org) dropCached(ctx context.Context, id string) error {
	o.rooting.Lock()
	defer o.rooting.Unlock()
	return o.dropTemplate(ctx, id)
}

func (c *checker) checkOutput(ctx context.Context) error {
	last, losses := map[string]uint64{}, map[string][]output.Loss{}
	for _, n := range c.outline.Commits {
		if n.Err == nil {
			last[n.Branch] = max(last[n.Branch], n.OutputSeq)
		}
	}
	for _, b := range c.outline.Branches {
		if b.Damaged { // where its own output starts is lost
			continue
		}
		read, lost, err := c.logs.Inspect(ctx, b.ID, b.BaseSeq, last[b.ID], c.readData)
		if c.found.ReadBytes, losses[b.ID] = c.found.ReadBytes+read, lost; err != nil {
			return err
		}
		for _, loss := range lost {
			c.note(loss.Err)
		}
	}
	for _, n := range slices.Backward(c.outline.Commits) {
		for _, loss := range losses[n.Branch] {
			if loss.First <= n.OutputSeq && loss.Last > n.AfterSeq {
				c.affect(n.ID, loss.Err)
			}
		}
	}
	return nil
}
