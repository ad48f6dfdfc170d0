package machine

import (
	"context"
	"time"

	"github.com/ramet-vm/ramet/internal/machine/pagefs"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

const (
	// aheadPages is the number of written pages above which they are worth storing while the guest
	// runs on, so that the pause of a commit stays short.
	aheadPages = 8 << 20 / vm.PageSize
	// copyRounds is how often a commit does that before it pauses the guest regardless.
	copyRounds = 3
	// pausePages is the most pages that a commit copies aside during its pause, to store them after
	// the pause. If there are more, the guest stays paused while they are stored.
	pausePages = 32 << 20 / vm.PageSize
)

// Commit is a machine's state at one instant. Its pages are durable.
type Commit struct {
	Machine catalog.Machine
	// Screen holds CommitOptions.Screenshot, if there was one.
	Screen store.Volume
	// OutputSeq is the last frame of output that belongs to the commit.
	OutputSeq uint64
	// StoredBytes is how much the store has grown for this machine since its previous commit.
	StoredBytes int64
	// Pause is how long the vCPUs stood still for the commit.
	Pause time.Duration
}

// CommitOptions say what a commit is for.
type CommitOptions struct {
	// Ends is the id of the command whose end the commit records, or empty.
	Ends string
	// Last leaves the machine suspended after a successful commit. The caller then kills or resumes
	// it.
	Last bool
	// Screenshot, unless it is nil, is stored with the commit.
	Screenshot []byte
}

// Commit stores the machine's memory, disk and devices as of one instant, and syncs them. It then
// calls record, which must make the commit's volumes safe from collection, as a row in the catalog
// does.
//
// If storing or recording fails, the machine lives on, and the next commit includes this one's
// writes.
func (m *Machine) Commit(opts CommitOptions, record func(Commit) error) error {
	if err := m.prepareCommit(); err != nil {
		return err
	}
	cut, end := m.startStoring()
	defer end()
	return m.commit(cut, opts, func(c Commit) error {
		if err := record(c); err != nil {
			return err
		}
		m.last = c.Machine
		m.storedAhead.drop()
		return nil
	})
}

// Copy stores the machine as Commit does, but the result does not become the machine's last commit.
// The copy's volumes are safe from collection only during the call of keep, so keep must hold them.
func (m *Machine) Copy(keep func(Commit)) error {
	if err := m.prepareCommit(); err != nil {
		return err
	}
	cut, end := m.startStoring()
	defer end()
	return m.storeWhole(cut, keep)
}

// startStoring takes m.storing and starts a cut of the disk. The caller must call end, which
// releases both.
func (m *Machine) startStoring() (cut *pagefs.Cut, end func()) {
	m.storing.Lock()
	cut = m.disk.StartCut()
	return cut, func() {
		defer m.storing.Unlock()
		cut.End()
	}
}

// storeWhole stores the whole machine, keeps its memory as stored ahead for the next commit, and
// calls stored. The caller holds m.storing.
func (m *Machine) storeWhole(cut *pagefs.Cut, stored func(Commit)) error {
	return m.commit(cut, CommitOptions{}, func(c Commit) error {
		// If the machine has ended, nobody may be left to release a new hold.
		if err := m.Err(); err != nil {
			return err
		}
		m.storedAhead.replace(storedAhead{hold: m.store.Hold(c.Machine.Memory), bytes: c.StoredBytes})
		stored(c)
		return nil
	})
}

// commit stores the machine and calls record. If record succeeds, it must have put the stored
// memory in m.last or m.storedAhead, because commit then forgets which pages were dirty. The caller
// holds m.storing.
func (m *Machine) commit(cut *pagefs.Cut, opts CommitOptions, record func(Commit) error) error {
	w := m.store.NewWriter()
	defer w.Close()
	wasSuspended := m.suspended
	if opts.Last {
		m.suspended = true
	}

	c := committer{machine: m, cut: cut, writer: w, result: Commit{Machine: m.last}}
	err := c.run(opts)
	if err == nil {
		err = record(c.result)
	}
	if err != nil {
		m.suspended = wasSuspended
		if m.Err() == nil {
			// If this fails it ends the machine, and Err reports that.
			_ = m.unpause()
		}
		return err
	}
	cut.Keep()
	m.dirty = nil
	m.aheadInterval = 0
	// If this fails it ends the machine, but the commit stands.
	_ = m.call(func(context.Context) error { return m.vm.Stored() })
	return nil
}

// committer is the state of one commit while it is being stored.
type committer struct {
	machine *Machine
	cut     *pagefs.Cut
	writer  *store.Writer
	// memory is nil for a machine that stores only its disk.
	memory   *store.Editor
	pausedAt time.Time
	// result starts as the machine's last commit, and each step replaces its part.
	result Commit
}

// run stores the commit's pages, and syncs them. After a failure the VM may still be paused.
func (c *committer) run(opts CommitOptions) (err error) {
	if opts.Screenshot != nil {
		c.result.Screen, err = c.writer.WriteAll(store.Volume{}, opts.Screenshot)
		if err != nil {
			return err
		}
	}
	if c.machine.diskOnly {
		err = c.captureDiskOnly()
	} else {
		err = c.captureAll(opts.Ends)
	}
	if err != nil {
		return err
	}
	return c.storeDiskAndSync()
}

// captureAll pauses the VM to take its state at one instant, and stores all of that but the disk,
// whose cut it only seals. ends is CommitOptions.Ends.
func (c *committer) captureAll(ends string) (err error) {
	m := c.machine
	c.memory, err = m.editMemory(c.writer)
	if err != nil {
		return err
	}
	unstored, err := c.precopy()
	if err != nil {
		return err
	}
	snapshot, err := c.pauseAndSnapshot()
	if err != nil {
		return err
	}
	c.cut.Seal()
	connections := m.Network.Capture()
	link, err := c.captureLink(ends)
	if err != nil {
		return err
	}
	if err := c.unpauseAndStorePages(union(unstored, snapshot.Dirty)); err != nil {
		return err
	}
	return c.storeState(snapshot.Devices, link, connections.Encode())
}

// precopy stores written pages while the guest still runs, if there are many and the VMM can report
// them without a pause. It returns the pages of m.dirty that it has not stored.
func (c *committer) precopy() (unstored []vm.Extent, err error) {
	m := c.machine
	unstored = m.dirty
	if m.suspended || m.info.Tracking != vm.SinceSnapshot {
		return unstored, nil
	}
	for round := 0; round < copyRounds && m.vm.Written()+countPages(unstored) > aheadPages; round++ {
		written, err := m.takeDirty()
		if err != nil {
			return nil, err
		}
		if err := m.copyTo(c.memory, union(unstored, written)); err != nil {
			return nil, err
		}
		unstored = nil
	}
	return unstored, nil
}

// pauseAndSnapshot pauses the VM, and returns its device state and its newly written pages.
func (c *committer) pauseAndSnapshot() (snapshot vm.Snapshot, err error) {
	m := c.machine
	if err := c.pause(); err != nil {
		return vm.Snapshot{}, err
	}
	err = m.call(func(ctx context.Context) (err error) {
		snapshot, err = m.vm.Snapshot(ctx)
		return err
	})
	// The VM may not report these pages again, so they are remembered in case the commit fails.
	m.dirty = union(m.dirty, snapshot.Dirty)
	return snapshot, err
}

// captureLink returns the state of the link to the guest, and notes how much of the output belongs
// to the commit. The VM must be paused.
func (c *committer) captureLink(ends string) (state []byte, err error) {
	m := c.machine
	m.Link.Wrote(m.disk.Spilled())
	state, c.result.OutputSeq, err = m.Link.Capture(ends)
	return state, err
}

// unpauseAndStorePages stores the dirty pages as they are in the pause, and ends the pause as early
// as that allows.
func (c *committer) unpauseAndStorePages(dirty []vm.Extent) error {
	m := c.machine
	switch {
	case m.info.Tracking == vm.Copied:
		// The VMM has its own copy of the pages.
		if err := c.unpause(); err != nil {
			return err
		}
		return m.copyTo(c.memory, dirty)

	case !m.suspended && countPages(dirty) <= pausePages:
		// Copying is much faster than storing, so the pages are copied now and stored after the
		// pause.
		copied, err := m.copyAside(dirty)
		defer freeChunks(copied)
		if err != nil {
			return err
		}
		if err := c.unpause(); err != nil {
			return err
		}
		for _, chunk := range copied {
			if err := c.memory.Put(chunk.pages); err != nil {
				return err
			}
		}
		return nil

	default:
		// The guest stays paused anyway, or a copy would take too much of the host's memory.
		if err := m.copyTo(c.memory, dirty); err != nil {
			return err
		}
		return c.unpause()
	}
}

func (c *committer) pause() error {
	c.pausedAt = time.Now()
	return c.machine.pause()
}

// unpause resumes the VM unless it is suspended, and notes how long the pause was.
func (c *committer) unpause() error {
	err := c.machine.unpause()
	c.result.Pause = time.Since(c.pausedAt)
	return err
}

// storeState finishes the memory's volume, and stores the state of the devices, the link and the
// network.
func (c *committer) storeState(devices, link, connections []byte) (err error) {
	next := &c.result.Machine
	if next.Memory, err = c.memory.Finish(); err != nil {
		return err
	}
	if next.Devices, err = c.writer.WriteAll(next.Devices, devices); err != nil {
		return err
	}
	if next.Link, err = c.writer.WriteAll(next.Link, link); err != nil {
		return err
	}
	next.Network, err = c.writer.WriteAll(next.Network, connections)
	return err
}

// storeDiskAndSync is the last step of every commit. It stores the sealed disk, and then syncs the
// writer, which makes all the commit's pages durable.
func (c *committer) storeDiskAndSync() (err error) {
	m := c.machine
	next := &c.result.Machine
	if next.Disk, err = c.cut.Write(c.writer); err != nil {
		return err
	}
	// The VMM is this host's, but the agent is still the one that the machine booted with.
	protocol := next.Fingerprint.Protocol
	next.Fingerprint = m.info.Fingerprint
	next.Fingerprint.Protocol = protocol
	c.result.StoredBytes = c.writer.Stored() + m.disk.Spilled() + m.storedAhead.bytes
	return c.writer.Sync()
}
