package machine

import (
	"context"
	"time"

	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// While a command runs, the machine looks for written pages every aheadPeriod. After each look the
// guest takes a page fault for every page that it writes again. So the looks become rarer, up to
// maxAheadPeriod, for as long as they mostly find pages that were stored already.
const (
	aheadPeriod    = 100 * time.Millisecond
	maxAheadPeriod = time.Minute
)

// storedAhead is memory that was stored since the last commit, so that the next commit has less to
// do. No page is stored ahead twice, so storing ahead at most doubles what a commit writes.
type storedAhead struct {
	// hold keeps the memory volume from collection. It is nil if nothing was stored.
	hold *store.Hold
	// pages are those that storeAhead has stored, and will not store again.
	pages []vm.Extent
	// bytes is how much the store grew, which the next commit reports as its own.
	bytes int64
}

// replace releases the memory that a holds, and takes next in its place.
func (a *storedAhead) replace(next storedAhead) {
	if a.hold != nil {
		a.hold.Release()
	}
	*a = next
}

func (a *storedAhead) drop() { a.replace(storedAhead{}) }

// editMemory returns an editor on the newest stored memory. That memory lacks only the pages in
// m.dirty and those that the VM has yet to report. The caller holds m.storing.
func (m *Machine) editMemory(w *store.Writer) (*store.Editor, error) {
	base := m.last.Memory
	if m.storedAhead.hold != nil {
		base = m.storedAhead.hold.Volume()
	}
	grown, err := w.Grow(base, m.driver.MemorySize(m.last.Shape, m.last.Added...))
	if err != nil {
		return nil, err
	}
	return w.Edit(grown), nil
}

// takeDirty asks the VM for the pages written since it was last asked, adds them to m.dirty, and
// returns them. The caller holds m.storing.
func (m *Machine) takeDirty() (dirty []vm.Extent, err error) {
	err = m.call(func(context.Context) (err error) {
		dirty, err = m.vm.TakeDirty()
		return err
	})
	m.dirty = union(m.dirty, dirty)
	return dirty, err
}

// storeAheadWhileBusy stores written pages in the background whenever a command runs. It returns
// when the machine ends.
func (m *Machine) storeAheadWhileBusy() {
	lastStored := time.Now()
	for m.Link.AwaitBusy(m.ctx) == nil && m.Err() == nil {
		select {
		case <-m.ctx.Done():
			return
		case <-time.After(aheadPeriod):
		}
		m.storing.Lock()
		if time.Since(lastStored) >= m.aheadInterval && m.vm.Written() > aheadPages {
			m.storeAhead()
			lastStored = time.Now()
		}
		m.storing.Unlock()
	}
}

// storeAhead stores the written pages that were not stored ahead before, if there are enough, and
// sets the time until the next attempt. It reports no failure: the commit will meet the same one,
// and has a caller to tell. The caller holds m.storing.
func (m *Machine) storeAhead() {
	written, err := m.takeDirty()
	fresh := subtract(m.dirty, m.storedAhead.pages)
	if err == nil && countPages(fresh) > aheadPages {
		err = m.storePages(fresh)
	}
	mostlyRewritten := countPages(written) > max(aheadPages, 2*countPages(fresh))
	if err != nil || mostlyRewritten {
		m.aheadInterval = min(2*m.aheadInterval+aheadPeriod, maxAheadPeriod)
	} else {
		m.aheadInterval = 0
	}
}

// storePages makes pages of the running guest durable, and moves them from m.dirty to
// m.storedAhead. The caller holds m.storing.
func (m *Machine) storePages(pages []vm.Extent) error {
	w := m.store.NewWriter()
	defer w.Close()
	editor, err := m.editMemory(w)
	if err != nil {
		return err
	}
	if err := m.copyTo(editor, pages); err != nil {
		return err
	}
	memory, err := editor.Finish()
	if err != nil {
		return err
	}
	if err := w.Sync(); err != nil {
		return err
	}
	m.storedAhead.replace(storedAhead{
		hold:  m.store.Hold(memory),
		pages: union(m.storedAhead.pages, pages),
		bytes: m.storedAhead.bytes + w.Stored(),
	})
	m.dirty = subtract(m.dirty, pages)
	return nil
}
