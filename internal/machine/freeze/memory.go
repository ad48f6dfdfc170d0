package freeze

import (
	"bytes"
	"encoding/binary"
)

const pageSize = 4096

// The kernel's virtual addresses. Ramet boots an unpacked kernel, which randomises none of
// them and has four levels of page tables.
const (
	directMap   = 0xffff_8880_0000_0000 // all of physical memory
	directEnd   = 0xffff_c880_0000_0000
	pageStructs = 0xffff_ea00_0000_0000 // an array with a struct page for each physical page
	kernelImage = 0xffff_ffff_8000_0000 // physical memory again, as far as the kernel's image is in it
	modules     = kernelImage + 1<<30

	pagingLevels = 4
)

const (
	entryPresent   = 1 << 0
	entryHuge      = 1 << 7
	entryNoExecute = 1 << 63
	entryAddress   = 0x000f_ffff_ffff_f000

	// These bound the work and the memory that a guest can ask of the host.
	maxReads        = 64 << 20
	maxFetches      = 1 << 19 // the reads that the cache does not answer
	maxListNodes    = 1 << 20
	maxChangedPages = 1 << 15 // 128 MiB, at about three pages for a process. docs/limits.md states it.
	maxCachedPages  = 1 << 12
)

var le = binary.LittleEndian

// ReadPage returns the page of a guest's memory with a guest-physical number, which nobody
// may change. It returns nil for a number that is outside the memory.
type ReadPage func(number int64) ([]byte, error)

// memory reads a guest's memory by the kernel's virtual addresses, and collects changes to
// it. Reads never see the changes. After the first failure, which err keeps, they give zeros.
type memory struct {
	read      ReadPage
	pageTable uint64 // the physical address of a top-level table
	cached    map[int64][]byte
	changed   map[int64][]byte
	reads     int
	fetches   int
	listNodes int
	err       error
}

func newMemory(read ReadPage) *memory {
	return &memory{read: read, cached: map[int64][]byte{}, changed: map[int64][]byte{}}
}

func (m *memory) fail(err error) {
	if m.err == nil {
		m.err = err
	}
}

// usePageTable takes the address of any process's top-level table. Until it is called, only
// the kernel's image and its direct map can be read.
func (m *memory) usePageTable(table uint64) { m.pageTable = m.physical(table) }

var zeros = make([]byte, pageSize)

// page returns the page that holds a physical address.
func (m *memory) page(physical uint64) []byte {
	m.reads++
	if m.reads > maxReads {
		m.fail(unknown("its structures are too large"))
	}
	if m.err != nil {
		return zeros
	}
	number := int64(physical / pageSize)
	if page := m.cached[number]; page != nil {
		return page
	}
	m.fetches++
	if m.fetches > maxFetches {
		m.fail(unknown("its structures are spread over too many pages"))
		return zeros
	}
	page, err := m.read(number)
	if err == nil && page == nil {
		err = unknown("%#x is outside its memory", physical)
	}
	if err != nil {
		m.fail(err)
		return zeros
	}
	if len(m.cached) == maxCachedPages {
		clear(m.cached)
	}
	m.cached[number] = page
	return page
}

func (m *memory) physical(address uint64) uint64 {
	switch {
	case kernelImage <= address && address < modules:
		return address - kernelImage
	case directMap <= address && address < directEnd:
		return address - directMap
	}
	next := m.pageTable &^ (pageSize - 1)
	for level := pagingLevels; level > 0; level-- {
		shift := 3 + 9*level
		entry := le.Uint64(m.page(next)[address>>shift%512*8:])
		if entry&entryPresent == 0 {
			break
		}
		next = entry & entryAddress
		if level == 1 || entry&entryHuge != 0 {
			within := uint64(1)<<shift - 1
			return next&^within | address&within
		}
	}
	m.fail(unknown("%#x is not mapped", address))
	return 0
}

// locate returns the physical address of a number, which must be aligned and so is on one page.
func (m *memory) locate(address, size uint64) uint64 {
	if address%size != 0 {
		m.fail(unknown("%#x is not aligned", address))
		return 0
	}
	return m.physical(address)
}

func (m *memory) bytesAt(address, size uint64) []byte {
	at := m.locate(address, size)
	return m.page(at)[at%pageSize:][:size]
}

func (m *memory) u32(address uint64) uint32 { return le.Uint32(m.bytesAt(address, 4)) }
func (m *memory) u64(address uint64) uint64 { return le.Uint64(m.bytesAt(address, 8)) }

// isText reports whether the C string at an address is text.
func (m *memory) isText(address uint64, text string) bool {
	for i, want := range []byte(text + "\x00") {
		if m.bytesAt(address+uint64(i), 1)[0] != want {
			return false
		}
	}
	return true
}

// set turns on bits in the 64-bit word at an address.
func (m *memory) set(address, bits uint64) {
	at := m.locate(address, 8)
	number := int64(at / pageSize)
	if m.changed[number] == nil {
		if len(m.changed) == maxChangedPages {
			m.fail(unknown("it has too many threads"))
			return
		}
		m.changed[number] = bytes.Clone(m.page(at))
	}
	word := m.changed[number][at%pageSize:]
	le.PutUint64(word, le.Uint64(word)|bits)
}

// list returns the nodes of a list_head or an hlist_head. It follows only forward links, which
// the kernel changes with one store, so they are whole even if a vCPU was paused in a change.
func (m *memory) list(head uint64) (nodes []uint64) {
	for node := m.u64(head); node != head && node != 0; node = m.u64(node) {
		m.listNodes++
		if m.listNodes > maxListNodes {
			m.fail(unknown("a list has no end"))
		}
		nodes = append(nodes, node)
	}
	if m.err != nil {
		return nil
	}
	return nodes
}
