package boot

import (
	"context"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file drops the templates that no spawn will ask for again, as after an upgrade.

// OtherHosts knows which templates the other hosts still need. They may run other releases or VMMs.
type OtherHosts interface {
	// StaleElsewhere returns, for each other host, what Templates.Stale returns there. A host that
	// does not answer has an empty list.
	StaleElsewhere(context.Context) ([][]string, error)
}

// SingleHost is the OtherHosts of a host that has none.
type SingleHost struct{}

// StaleElsewhere returns no lists.
func (SingleHost) StaleElsewhere(context.Context) ([][]string, error) { return nil, nil }

// Drop removes a template, so that the next spawn makes it anew.
func (t *Templates) Drop(ctx context.Context, id string) error {
	t.inUse.Lock()
	defer t.inUse.Unlock()
	return t.repo.DropTemplate(ctx, id)
}

// DropStale removes the templates that no host needs. While a spawn uses a template, it leaves that
// to the next call.
func (t *Templates) DropStale(ctx context.Context) error {
	if !t.inUse.TryLock() {
		return nil
	}
	defer t.inUse.Unlock()
	stale, err := t.findStale(ctx)
	if err != nil || len(stale) == 0 {
		return err
	}
	elsewhere, err := t.otherHosts.StaleElsewhere(ctx)
	if err != nil {
		return err
	}
	for _, id := range stale {
		neededElsewhere := slices.ContainsFunc(elsewhere, func(theirs []string) bool { return !slices.Contains(theirs, id) })
		if neededElsewhere {
			continue
		}
		if err := t.repo.DropTemplate(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// Stale returns the ids of the templates that this host does not need. While a spawn uses a template,
// it returns none.
func (t *Templates) Stale(ctx context.Context) ([]string, error) {
	if !t.inUse.TryLock() {
		return nil, nil
	}
	defer t.inUse.Unlock()
	return t.findStale(ctx)
}

func (t *Templates) findStale(ctx context.Context) (stale []string, err error) {
	built, err := cachedImages(t.booter.builds, image.Names())
	if err != nil {
		return nil, err
	}
	all, err := t.repo.Catalog.Templates(ctx)
	if err != nil {
		return nil, err
	}
	// One build may be stored under several names, each with settings of its own.
	settingsByBuild := map[string][]catalog.Image{}
	for name, img := range built {
		settingsByBuild[img.ID] = append(settingsByBuild[img.ID], settingsOfBuilt(name, img.Config))
	}
	for _, template := range all {
		if repo.IsImage(template) {
			settingsByBuild[template.Build] = append(settingsByBuild[template.Build], template.Image)
		}
	}
	for _, template := range all {
		if !t.isNeeded(template, settingsByBuild[template.Build], built.kernel()) {
			stale = append(stale, template.ID)
		}
	}
	return stale, nil
}

// isNeeded reports whether a spawn on this host could ask for a template, given the images that have
// its build. kernel is nil if the default image is not built.
func (t *Templates) isNeeded(template catalog.Template, images []catalog.Image, kernel *image.Image) bool {
	if repo.IsImage(template) {
		return true
	}
	if kernel == nil || len(images) == 0 || t.hasOutdatedService(template, images) {
		return false
	}
	isDisk := template.Agent == ""
	return isDisk || strings.HasPrefix(template.ID, t.bootedID(kernel, template.Build, template.Shape))
}

// hasOutdatedService reports whether a template runs a service with settings that no spawn of its
// images would give it now.
func (t *Templates) hasOutdatedService(template catalog.Template, images []catalog.Image) bool {
	return strings.Contains(template.ID, startedMark) && !slices.ContainsFunc(images, func(img catalog.Image) bool {
		return img.Started && strings.HasSuffix(template.ID, t.serviceSuffix(img))
	})
}
