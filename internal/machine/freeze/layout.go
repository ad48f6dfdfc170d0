package freeze

import (
	"bytes"
	"strings"
)

// The kernel's image is searched between these physical addresses. It is loaded at imageStart, and
// in Debian's kernel all that this package looks for lies in the first 30 MiB.
const (
	imageStart = 16 << 20
	imageEnd   = 96 << 20
)

// Layout says where one build of the kernel keeps what Programs needs. It holds for every
// machine that descends from one boot.
type Layout struct {
	firstTask      uint64 // the address of init_task
	pageStructSize uint64

	// The remaining fields are offsets in the kernel's structs. The method members gives the
	// kernel's own name for each.
	taskThreadFlags, taskState, taskFlags, taskOnCPU, taskID, taskName, taskParent uint64
	taskProcesses, taskThreads, taskSpace, taskFiles, taskFolders                  uint64
	taskPtrace, taskTracer, taskJobControl, taskPending, taskSignal                uint64
	signalThreads, signalForks, signalPending, pendingSignals                      uint64
	forkNode, forkSignals, spacePageTable, pageList                                uint64
	filesTable, tableSize, tableSlots, fileInode, inodeDevice                      uint64
	foldersRoot, pathMount, mountVFS, mountChildren, mountSiblings                 uint64
	vfsFlags, vfsSuper, superType, typeName                                        uint64
}

// members maps each "struct.member" of the kernel to the field of l that holds its offset. A
// thread_info is the start of a task_struct, so its offsets hold for both.
func (l *Layout) members() map[string]*uint64 {
	return map[string]*uint64{
		"thread_info.flags":            &l.taskThreadFlags,
		"task_struct.__state":          &l.taskState,
		"task_struct.flags":            &l.taskFlags,
		"task_struct.on_cpu":           &l.taskOnCPU,
		"task_struct.pid":              &l.taskID,
		"task_struct.comm":             &l.taskName,
		"task_struct.real_parent":      &l.taskParent,
		"task_struct.tasks":            &l.taskProcesses,
		"task_struct.thread_node":      &l.taskThreads,
		"task_struct.mm":               &l.taskSpace,
		"task_struct.files":            &l.taskFiles,
		"task_struct.fs":               &l.taskFolders,
		"task_struct.ptrace":           &l.taskPtrace,
		"task_struct.parent":           &l.taskTracer,
		"task_struct.jobctl":           &l.taskJobControl,
		"task_struct.pending":          &l.taskPending,
		"task_struct.signal":           &l.taskSignal,
		"signal_struct.thread_head":    &l.signalThreads,
		"signal_struct.multiprocess":   &l.signalForks,
		"signal_struct.shared_pending": &l.signalPending,
		"sigpending.signal":            &l.pendingSignals,
		"multiprocess_signals.node":    &l.forkNode,
		"multiprocess_signals.signal":  &l.forkSignals,
		"mm_struct.pgd":                &l.spacePageTable,
		"ptdesc.pt_list":               &l.pageList,
		"files_struct.fdt":             &l.filesTable,
		"fdtable.max_fds":              &l.tableSize,
		"fdtable.fd":                   &l.tableSlots,
		"file.f_inode":                 &l.fileInode,
		"inode.i_rdev":                 &l.inodeDevice,
		"fs_struct.root":               &l.foldersRoot,
		"path.mnt":                     &l.pathMount,
		"mount.mnt":                    &l.mountVFS,
		"mount.mnt_mounts":             &l.mountChildren,
		"mount.mnt_child":              &l.mountSiblings,
		"vfsmount.mnt_flags":           &l.vfsFlags,
		"vfsmount.mnt_sb":              &l.vfsSuper,
		"super_block.s_type":           &l.superType,
		"file_system_type.name":        &l.typeName,
	}
}

// FindLayout finds the Layout of the kernel in a guest's memory. It reads about 30 MiB of the
// kernel's image.
func FindLayout(read ReadPage) (*Layout, error) {
	m := newMemory(read)
	records, names, end := findBTF(m)
	if m.err != nil {
		return nil, m.err
	}
	l, err := layoutFromBTF(records, names)
	if err != nil {
		return nil, err
	}
	// The first task is in the kernel's data, which follows its BTF. It is found by its name, and
	// is the only task that is its own parent.
	found := search(m, end, []byte("swapper/0\x00"), func(name uint64) bool {
		l.firstTask = kernelImage + name - l.taskName
		return l.firstTask%8 == 0 && m.u64(l.firstTask+l.taskParent) == l.firstTask
	})
	if !found {
		m.fail(unknown("its first task was not found"))
		return nil, m.err
	}
	return l, nil
}

// layoutFromBTF returns a Layout that is complete but for firstTask.
func layoutFromBTF(records, names []byte) (*Layout, error) {
	l := &Layout{}
	members := l.members()
	structs := []string{"page"}
	for name := range members {
		structName, _, _ := strings.Cut(name, ".")
		structs = append(structs, structName)
	}
	types, err := parseBTF(records, names, structs)
	if err != nil {
		return nil, err
	}
	l.pageStructSize = types.byName("page").size
	if l.pageStructSize == 0 {
		return nil, unknown("it has no struct page")
	}
	for name, field := range members {
		structName, member, _ := strings.Cut(name, ".")
		offset, found := types.offset(structName, member)
		if !found {
			return nil, unknown("it has no %s", name)
		}
		*field = offset
	}
	return l, nil
}

// findBTF returns the two sections of the kernel's BTF, and the physical address at which it ends.
// If it fails, it sets m.err.
func findBTF(m *memory) (records, names []byte, end uint64) {
	var start, recordBytes, nameBytes uint64
	found := search(m, imageStart, btfStart, func(at uint64) bool {
		header := readPhysical(m, at, btfHeaderSize)
		recordBytes = uint64(littleEndian.Uint32(header[12:]))
		namesOffset := uint64(littleEndian.Uint32(header[16:]))
		nameBytes = uint64(littleEndian.Uint32(header[20:]))
		start = at + btfHeaderSize
		end = start + recordBytes + nameBytes
		return recordBytes > 0 && namesOffset == recordBytes && end-start <= maxBTFBytes && end <= imageEnd
	})
	if !found {
		m.fail(unknown("it has no BTF"))
		return nil, nil, 0
	}
	return readPhysical(m, start, recordBytes), readPhysical(m, start+recordBytes, nameBytes), end
}

// search looks for text in the kernel's image, starting at the physical address from. It calls
// accept with the address of each match until accept returns true, and reports whether it did.
func search(m *memory, from uint64, text []byte, accept func(at uint64) bool) bool {
	const stride = 16 * pageSize
	for ; from < imageEnd && m.err == nil; from += stride {
		// The windows overlap, so that a match across their boundary is found.
		window := readPhysical(m, from, stride+uint64(len(text))-1)
		for skipped := 0; m.err == nil; skipped++ {
			index := bytes.Index(window[skipped:], text)
			if index < 0 {
				break
			}
			skipped += index
			if accept(from + uint64(skipped)) {
				return true
			}
		}
	}
	return false
}

// readPhysical returns a copy of the bytes at a physical address.
func readPhysical(m *memory, physical, size uint64) []byte {
	data := make([]byte, size)
	for done := uint64(0); done < size; {
		at := physical + done
		done += uint64(copy(data[done:], m.page(at)[at%pageSize:]))
	}
	return data
}
