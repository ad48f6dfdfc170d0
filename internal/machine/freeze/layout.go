package freeze

import (
	"bytes"
	"strings"
)

// The kernel is loaded at imageStart. In Debian's, all that is looked for lies in the first 30 MiB.
const (
	imageStart = 16 << 20
	imageEnd   = 96 << 20
)

// Layout says where one build of the kernel keeps what Programs needs. It holds for every
// machine that descends from one boot.
type Layout struct {
	firstTask      uint64 // the address of init_task
	pageStructSize uint64

	// The rest are offsets in structs. The method members gives the kernel's name for each.
	taskThreadFlags, taskState, taskFlags, taskOnCPU, taskID, taskName, taskParent uint64
	taskProcesses, taskThreads, taskSpace, taskFiles, taskFolders                  uint64
	taskPtrace, taskTracer, taskJobControl, taskPending, taskSignal                uint64
	signalThreads, signalForks, signalPending, pendingSignals                      uint64
	forkNode, forkSignals, spacePageTable, pageList                                uint64
	filesTable, tableSize, tableSlots, fileInode, inodeDevice                      uint64
	foldersRoot, pathMount, mountPublic, mountChildren, mountSiblings              uint64
	publicFlags, publicSuper, superType, typeName                                  uint64
}

func (l *Layout) members() map[string]*uint64 {
	return map[string]*uint64{
		"thread_info.flags":            &l.taskThreadFlags, // a thread_info is the start of a task_struct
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
		"mount.mnt":                    &l.mountPublic,
		"mount.mnt_mounts":             &l.mountChildren,
		"mount.mnt_child":              &l.mountSiblings,
		"vfsmount.mnt_flags":           &l.publicFlags,
		"vfsmount.mnt_sb":              &l.publicSuper,
		"super_block.s_type":           &l.superType,
		"file_system_type.name":        &l.typeName,
	}
}

// FindLayout searches the kernel's image in a guest's memory, of which it reads about 30 MiB.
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
	// The first task is in the kernel's data, which follows its BTF. Only it is its own parent.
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

// layoutFromBTF returns all of a Layout but firstTask.
func layoutFromBTF(records, names []byte) (*Layout, error) {
	l := &Layout{}
	members, structs := l.members(), []string{"page"}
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

// findBTF returns the two parts of the BTF, and the physical address at which it ends.
// Its failure is in m.err.
func findBTF(m *memory) (records, names []byte, end uint64) {
	var start, recordBytes, nameBytes uint64
	found := search(m, imageStart, btfStart, func(at uint64) bool {
		header := copyOut(m, at, btfHeaderSize)
		start, recordBytes, nameBytes = at+btfHeaderSize, uint64(le.Uint32(header[12:])), uint64(le.Uint32(header[20:]))
		end = start + recordBytes + nameBytes
		namesFollow := uint64(le.Uint32(header[16:])) == recordBytes
		return recordBytes > 0 && namesFollow && end-start <= maxBTFBytes && end <= imageEnd
	})
	if !found {
		m.fail(unknown("it has no BTF"))
		return nil, nil, 0
	}
	return copyOut(m, start, recordBytes), copyOut(m, start+recordBytes, nameBytes), end
}

// search offers accept each physical address in the kernel's image, from one on, at which
// there is the given text. It reports whether one was accepted.
func search(m *memory, from uint64, text []byte, accept func(at uint64) bool) bool {
	const stride = 16 * pageSize
	for ; from < imageEnd && m.err == nil; from += stride {
		window := copyOut(m, from, stride+uint64(len(text))-1)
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

// copyOut returns the bytes at a physical address.
func copyOut(m *memory, physical, size uint64) []byte {
	data := make([]byte, size)
	for done := uint64(0); done < size; {
		at := physical + done
		done += uint64(copy(data[done:], m.page(at)[at%pageSize:]))
	}
	return data
}
