package freeze

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
)

// kernel is a guest's memory with the structures of a small Linux in it. The tests on VMs
// show that a real kernel has them so, and stops.
type kernel struct {
	pages    map[int64][]byte
	layout   *Layout
	next     uint64 // the address of the next free page
	tables   uint64 // the head of the ring of page tables
	pageRoot uint64 // the table that maps the struct pages
	root     uint64 // a mount
}

const (
	structPageSize = 64
	btfAddress     = imageStart + 16*pageSize - 5 // across two windows of a search
)

func newKernel() *kernel {
	k := &kernel{pages: map[int64][]byte{}, layout: &Layout{pageStructSize: structPageSize}, next: directMap + imageEnd}
	k.describeTypes()
	k.layout.firstTask = kernelImage + imageStart + 1<<20
	k.write(k.layout.firstTask+k.layout.taskName, []byte("swapper/0\x00"))
	k.put(k.layout.firstTask+k.layout.taskParent, k.layout.firstTask)
	k.tables = k.layout.firstTask + pageSize

	k.pageRoot = k.allocate()
	middle := k.allocate()
	k.put(k.pageRoot, middle-directMap|entryPresent)
	k.put(middle, 1<<30|entryHuge|entryPresent)
	k.root = k.mount(0, "ext4")
	return k
}

// describeTypes writes BTF that gives each member a place, inside an unnamed struct.
func (k *kernel) describeTypes() {
	names := []byte{0}
	var records []byte
	record := func(name string, second, third uint32) {
		offset := 0
		if name != "" {
			offset, names = len(names), append(names, name+"\x00"...)
		}
		records = appendUint32s(records, uint32(offset), second, third)
	}
	fields, members := k.layout.members(), map[string][]string{}
	for i, name := range slices.Sorted(maps.Keys(fields)) {
		*fields[name] = uint64(16 * (i + 1))
		structName, member, _ := strings.Cut(name, ".")
		members[structName] = append(members[structName], member)
	}
	k.layout.pageList = 16
	record("page", kindStruct<<24, structPageSize)
	for i, structName := range slices.Sorted(maps.Keys(members)) {
		record("", kindUnion<<24|uint32(len(members[structName])), 0)
		for _, member := range members[structName] {
			record(member, 0, uint32(*fields[structName+"."+member]-8)*8)
		}
		record(structName, kindStruct<<24|1, 0)
		record("", uint32(2+2*i), 8*8)
	}
	k.write(kernelImage+btfAddress, encodeBTF(records, names))
}

func (k *kernel) allocate() uint64 {
	k.next += 2 * pageSize
	return k.next
}

func physicalOf(address uint64) uint64 {
	switch {
	case address >= kernelImage:
		return address - kernelImage
	case address >= pageStructs:
		return address - pageStructs + 1<<30
	}
	return address - directMap
}

func (k *kernel) read(number int64) ([]byte, error) {
	if page := k.pages[number]; page != nil || number > 2<<30/pageSize {
		return page, nil
	}
	return zeros, nil
}

func (k *kernel) write(address uint64, data []byte) {
	for i, b := range data {
		at := physicalOf(address + uint64(i))
		if k.pages[int64(at/pageSize)] == nil {
			k.pages[int64(at/pageSize)] = make([]byte, pageSize)
		}
		k.pages[int64(at/pageSize)][at%pageSize] = b
	}
}

func (k *kernel) put(address, value uint64) { k.write(address, littleEndian.AppendUint64(nil, value)) }

func (k *kernel) get(address uint64) uint64 {
	page, _ := k.read(int64(physicalOf(address) / pageSize))
	return littleEndian.Uint64(page[address%pageSize:])
}

// allocateAt allocates a page, stores its address at pointer, and returns that address.
func (k *kernel) allocateAt(pointer uint64) uint64 {
	k.put(pointer, k.allocate())
	return k.get(pointer)
}

func (k *kernel) addToList(head, node uint64) {
	last := head
	for k.get(last) != head && k.get(last) != 0 {
		last = k.get(last)
	}
	k.put(last, node)
	k.put(node, head)
}

func (k *kernel) mount(parent uint64, kind string) uint64 {
	mount := k.allocate()
	super := k.allocateAt(mount + k.layout.mountVFS + k.layout.vfsSuper)
	fileSystem := k.allocateAt(super + k.layout.superType)
	k.write(k.allocateAt(fileSystem+k.layout.typeName), []byte(kind))
	if parent != 0 {
		k.addToList(parent+k.layout.mountChildren, mount+k.layout.mountSiblings)
	}
	return mount
}

// process adds a running process with one thread, and returns that thread.
func (k *kernel) process(id uint64) (task uint64) {
	task = k.allocate()
	k.put(task+k.layout.taskID, id)
	k.addToList(k.layout.firstTask+k.layout.taskProcesses, task+k.layout.taskProcesses)
	k.addToList(k.allocateAt(task+k.layout.taskSignal)+k.layout.signalThreads, task+k.layout.taskThreads)
	k.put(k.allocateAt(task+k.layout.taskFolders)+k.layout.foldersRoot+k.layout.pathMount, k.root+k.layout.mountVFS)
	table := k.allocateAt(k.allocateAt(task+k.layout.taskSpace) + k.layout.spacePageTable)
	k.put(table, entryPresent)
	k.put(table+pageStructs>>39%512*8, physicalOf(k.pageRoot)|entryPresent)
	k.addToList(k.tables, pageStructs+physicalOf(table)/pageSize*structPageSize+k.layout.pageList)
	return task
}

func (k *kernel) tableOf(task uint64) uint64 {
	return k.get(k.get(task+k.layout.taskSpace) + k.layout.spacePageTable)
}

// freeze applies a plan to the memory.
func (k *kernel) freeze(hasInit bool) (Plan, error) {
	layout, err := FindLayout(k.read)
	if err != nil {
		return Plan{}, err
	}
	plan, err := Programs(k.read, layout, hasInit)
	maps.Copy(k.pages, plan.Pages)
	return plan, err
}

func (k *kernel) wantStopped(t *testing.T, name string, task uint64, want bool) {
	t.Helper()
	marked := k.get(task+k.layout.taskJobControl) == trapFreeze && k.get(task+k.layout.taskThreadFlags) == signalPending
	if barred := k.get(k.tableOf(task))&entryNoExecute != 0; marked != want || barred != want {
		t.Errorf("%s: marked %v and barred from executing %v, want %v", name, marked, barred, want)
	}
}

func TestAllButTheAgentAndServersOfFUSEAreStopped(t *testing.T) {
	for _, hasInit := range []bool{false, true} {
		k := newKernel()
		first, second, sleeper, server := k.process(1), k.process(2), k.process(3), k.process(4)
		k.put(sleeper+k.layout.taskState, 1)
		descriptors := k.allocateAt(k.allocateAt(server+k.layout.taskFiles) + k.layout.filesTable)
		k.put(descriptors+k.layout.tableSize, 8)
		file := k.allocateAt(k.allocateAt(descriptors+k.layout.tableSlots) + 5*8)
		k.put(k.allocateAt(file+k.layout.fileInode)+k.layout.inodeDevice, fuseDeviceCode)
		plan, err := k.freeze(hasInit)
		if err != nil || len(plan.Busy) != 1 {
			t.Fatalf("busy are %v: %v", plan.Busy, err)
		}
		k.wantStopped(t, "process 1", first, hasInit)
		k.wantStopped(t, "the second process", second, !hasInit)
		k.wantStopped(t, "one that sleeps", sleeper, true)
		k.wantStopped(t, "the server", server, false)
	}
}

func TestWhatIsAboutToStartCanDoNothing(t *testing.T) {
	k := newKernel()
	k.process(1)
	fork := k.allocate()
	k.addToList(k.get(k.process(2)+k.layout.taskSignal)+k.layout.signalForks, fork+k.layout.forkNode)
	devices := k.mount(k.root, "devtmpfs")
	shared := k.mount(devices, "tmpfs")
	if _, err := k.freeze(false); err != nil {
		t.Fatal(err)
	}
	if k.get(fork+k.layout.forkSignals) == 0 {
		t.Error("the child of a fork under way would run")
	}
	for mount, want := range map[uint64]uint64{k.root: mountNoExec | mountReadOnly, devices: 0, shared: mountNoExec | mountReadOnly} {
		if got := k.get(mount + k.layout.mountVFS + k.layout.vfsFlags); got != want {
			t.Errorf("a mount has the flags %#x, want %#x", got, want)
		}
	}
}

// FuzzHostileMemory points one word of the kernel's structures at another, or at nothing.
func FuzzHostileMemory(f *testing.F) {
	sound := newKernel()
	sound.process(1)
	sound.process(2)
	sound.mount(sound.root, "tmpfs")
	var words, values []uint64
	for _, number := range slices.Sorted(maps.Keys(sound.pages)) {
		for at := uint64(0); at < pageSize; at += 8 {
			if value := littleEndian.Uint64(sound.pages[number][at:]); value != 0 {
				words, values = append(words, uint64(number)*pageSize+at), append(values, value, value+1)
			}
		}
	}
	for i := range uint16(40) {
		f.Add(uint16(len(words))-1-i, uint16(len(values))-1-3*i)
	}
	f.Fuzz(func(t *testing.T, word, value uint16) {
		k := &kernel{pages: maps.Clone(sound.pages)}
		at := words[int(word)%len(words)]
		k.pages[int64(at/pageSize)] = slices.Clone(k.pages[int64(at/pageSize)])
		k.put(directMap+at, values[int(value)%len(values)])
		if _, err := k.freeze(false); err != nil && !errors.Is(err, ErrUnknownKernel) {
			t.Fatal(err)
		}
	})
}
