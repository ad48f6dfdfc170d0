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
	// More than aheadPages are first stored while the guest runs on, up to copyRounds times.
	aheadPages = 8 << 20 / vm.PageSize
	copyRounds = 3
	// pausePages is the most that is copied aside in a pause, to be stored after it.
	pausePages = 32 << 20 / vm.PageSize
)

// Commit is a machine's state at one instant, whose pages are durable.
type Commit struct {
	Machine     catalog.Machine
	Screen      store.Volume
	OutputSeq   uint64
	StoredBytes int64
	Pause       time.Duration // how long the vCPUs stood still for it
}

// CommitOptions say what a commit is for.
type CommitOptions struct {
	Ends       string // the command whose end it records, if any
	Last       bool   // the machine stays paused, to be killed or else resumed
	Screenshot []byte // to be stored with it
}

// Commit stores the machine, and calls record to make the commit a root. If
// storing or recording fails, the machine lives on, and the next commit holds
// this one's writes too.
func (m *Machine) Commit(opts CommitOptions, record func(Commit) error) error {
	if err := m.prepareCommit(); err != nil {
		return err
	}
	cut, end := m.startStoring()
	defer end()
	return m.commit(cut, opts, func(c Commit) error {
		err := record(c)
		if err == nil {
			m.last = c.Machine
			m.ahead.drop()
		}
		return err
	})
}

// startStoring waits until nothing else stores the machine, and starts a cut of its disk.
func (m *Machine) startStoring() (cut *pagefs.Cut, end func()) {
	m.storing.Lock()
	cut = m.disk.StartCut()
	return cut, func() {
		defer m.storing.Unlock()
		cut.End()
	}
}

// Copy is Commit for a copy, which the machine does not go on from. keep must hold its volumes.
func (m *Machine) Copy(keep func(Commit)) error {
	if err := m.prepareCommit(); err != nil {
		return err
	}
	cut, end := m.startStoring()
	defer end()
	return m.storeWhole(cut, keep)
}

// storeWhole stores the whole machine ahead of its next commit.
func (m *Machine) storeWhole(cut *pagefs.Cut, stored func(Commit)) error {
	return m.commit(cut, CommitOptions{}, func(c Commit) error {
		if err := m.Err(); err != nil { // then nobody would release the hold
			return err
		}
		next := ahead{hold: m.store.Hold(c.Machine.Memory), bytes: c.StoredBytes}
		m.ahead.drop()
		m.ahead = next
		stored(c)
		return nil
	})
}

// commit needs record to keep the memory, as m.last or m.ahead.
func (m *Machine) commit(cut *pagefs.Cut, opts CommitOptions, record func(Commit) error) error {
	w := m.store.NewWriter()
	defer w.Close()
	wasSuspended := m.suspended
	m.suspended = m.suspended || opts.Last

	c := committer{m: m, cut: cut, w: w, Commit: Commit{Machine: m.last}}
	var err error
	if opts.Screenshot != nil {
		c.Screen, err = w.WriteAll(store.Volume{}, opts.Screenshot)
	}
	if err == nil && m.diskOnly {
		err = c.runDiskOnly()
	} else if err == nil {
		err = c.run(opts.Ends)
	}
	if err == nil {
		err = record(c.Commit)
	}
	if err != nil {
		m.suspended = wasSuspended
		if m.Err() == nil {
			_ = m.unpause() // its failure ends the machine, which is reported by itself
		}
		return err
	}
	cut.Keep()
	m.dirty, m.rest = nil, 0
	_ = m.call(func(context.Context) error { return m.vm.Stored() }) // as above, and the commit stands
	return nil
}

// committer is one commit under way.
type committer struct {
	Commit
	m      *Machine
	cut    *pagefs.Cut
	w      *store.Writer
	memory *store.Editor
	began  time.Time // the pause
}

func (c *committer) run(ends string) (err error) {
	m := c.m
	if c.memory, err = m.editMemory(c.w); err != nil {
		return err
	}
	devices, dirty, err := c.converge()
	if err != nil {
		return err
	}
	c.cut.Seal()
	connections := m.Network.Capture()
	m.Link.Wrote(m.disk.Spilled())
	link, seq, err := m.Link.Capture(ends)
	if err != nil {
		return err
	}
	var aside []*chunk
	defer func() { freeChunks(aside) }()
	switch {
	case m.info.Tracking == vm.Copied:
	case !m.suspended && countPages(dirty) <= pausePages:
		aside, err = m.copyAside(dirty)
	default:
		err = m.copyTo(c.memory, dirty)
	}
	if err == nil {
		err = c.unpause()
	}
	if err == nil && m.info.Tracking == vm.Copied {
		err = m.copyTo(c.memory, dirty)
	}
	for i := 0; i < len(aside) && err == nil; i++ {
		err = c.memory.Put(aside[i].pages)
	}
	if err != nil {
		return err
	}
	c.OutputSeq = seq
	return c.finish(devices, link, connections.Encode())
}

// converge returns with the VM paused, and all of its memory stored but dirty.
func (c *committer) converge() (devices []byte, dirty []vm.Extent, err error) {
	m, unstored := c.m, c.m.dirty
	for round := 0; round < copyRounds && !m.suspended && m.info.Tracking == vm.SinceSnapshot && m.vm.Written()+countPages(unstored) > aheadPages; round++ {
		if dirty, err = m.takeDirty(); err == nil {
			err = m.copyTo(c.memory, union(unstored, dirty))
		}
		if unstored = nil; err != nil {
			return nil, nil, err
		}
	}
	c.began = time.Now()
	var snapshot vm.Snapshot
	if err = m.pause(); err == nil {
		err = m.call(func(ctx context.Context) (err error) {
			snapshot, err = m.vm.Snapshot(ctx)
			return err
		})
	}
	m.dirty = union(m.dirty, snapshot.Dirty)
	return snapshot.Devices, union(unstored, snapshot.Dirty), err
}

func (c *committer) unpause() error {
	err := c.m.unpause()
	c.Pause = time.Since(c.began)
	return err
}

// finish stores the rest, and syncs.
func (c *committer) finish(devices, link, connections []byte) (err error) {
	next := &c.Machine
	if next.Memory, err = c.memory.Finish(); err != nil {
		return err
	}
	if next.Devices, err = c.w.WriteAll(next.Devices, devices); err != nil {
		return err
	}
	if next.Link, err = c.w.WriteAll(next.Link, link); err != nil {
		return err
	}
	if next.Network, err = c.w.WriteAll(next.Network, connections); err != nil {
		return err
	}
	return c.finishDisk()
}

func (c *committer) finishDisk() (err error) {
	next := &c.Machine
	if next.Disk, err = c.cut.Write(c.w); err != nil {
		return err
	}
	protocol := next.Fingerprint.Protocol // the agent is the one that booted
	next.Fingerprint = c.m.info.Fingerprint
	next.Fingerprint.Protocol = protocol
	c.StoredBytes = c.w.Stored() + c.m.disk.Spilled() + c.m.ahead.bytes
	return c.w.Sync()
}
