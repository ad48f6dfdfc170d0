package machine

import (
	"context"
	"time"

	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// While a command runs, its written pages are looked for this often. Each look
// costs the guest a fault for every page that it writes again, so they thin out
// for as long as they find little else.
const (
	aheadPeriod    = 100 * time.Millisecond
	maxAheadPeriod = time.Minute
)

// ahead is the memory that was stored since the last commit, for the next one. No
// page is stored ahead twice, so this at most doubles what a commit writes.
type ahead struct {
	hold  *store.Hold // nil if there is none
	pages []vm.Extent
	bytes int64
}

func (a *ahead) drop() {
	if a.hold != nil {
		a.hold.Release()
	}
	*a = ahead{}
}

// editMemory starts from all that is stored, and so lacks only m.dirty and what the VM knows.
func (m *Machine) editMemory(w *store.Writer) (*store.Editor, error) {
	base := m.last.Memory
	if m.ahead.hold != nil {
		base = m.ahead.hold.Volume()
	}
	grown, err := w.Grow(base, m.driver.MemorySize(m.last.Shape, m.last.Added...))
	return w.Edit(grown), err
}

// takeDirty adds the VM's written pages to m.dirty, and returns them.
func (m *Machine) takeDirty() (dirty []vm.Extent, err error) {
	err = m.call(func(context.Context) (err error) {
		dirty, err = m.vm.TakeDirty()
		return err
	})
	m.dirty = union(m.dirty, dirty)
	return dirty, err
}

// workAhead stores pages while commands run, until the machine ends.
func (m *Machine) workAhead() {
	for due := time.Now(); m.Link.AwaitBusy(m.life) == nil && m.Err() == nil; {
		select {
		case <-m.life.Done():
		case <-time.After(aheadPeriod):
			m.storing.Lock()
			if time.Since(due) >= m.rest && m.vm.Written() > aheadPages {
				m.storeAhead()
				due = time.Now()
			}
			m.storing.Unlock()
		}
	}
}

// storeAhead leaves a failure to the commit, which has someone to tell.
func (m *Machine) storeAhead() {
	written, err := m.takeDirty()
	fresh := without(m.dirty, m.ahead.pages)
	if err == nil && countPages(fresh) > aheadPages {
		err = m.storePages(fresh)
	}
	if err != nil || countPages(written) > max(aheadPages, 2*countPages(fresh)) {
		m.rest = min(2*m.rest+aheadPeriod, maxAheadPeriod)
	} else {
		m.rest = 0
	}
}

func (m *Machine) storePages(pages []vm.Extent) error {
	w := m.store.NewWriter()
	defer w.Close()
	e, err := m.editMemory(w)
	if err == nil {
		err = m.copyTo(e, pages)
	}
	if err != nil {
		return err
	}
	memory, err := e.Finish()
	if err == nil {
		err = w.Sync()
	}
	if err != nil {
		return err
	}
	next := ahead{hold: m.store.Hold(memory), pages: union(m.ahead.pages, pages), bytes: m.ahead.bytes + w.Stored()}
	m.ahead.drop()
	m.ahead, m.dirty = next, without(m.dirty, pages)
	return nil
}
