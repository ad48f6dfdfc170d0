package foldersync

import (
	"context"
	"path"
	"slices"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/lent"
	"github.com/ramet-vm/ramet/internal/folder"
)

// node is an entry of a folder, as a scan found it. A nil node is a path at which nothing is.
type node struct {
	path    string
	entry   folder.Entry
	version version
	// children is sorted by name. It has the entries of a folder that was entered, the ignored too.
	children []*node
	// leftOut says that the sync does not concern the entry.
	leftOut bool
	// err says why the entry could not be listed or read.
	err error
	// stampHolds says that a file has the content in version for as long as it has its stamp.
	stampHolds bool
	// sum is the file's whole SHA-256 in hex, if that was computed in this pass.
	sum string
}

func (n *node) state() version {
	if n == nil {
		return version{}
	}
	return n.version
}

func (n *node) entries() []*node {
	if n == nil {
		return nil
	}
	return n.children
}

// lastingStamp returns the stamp that a record may keep for the entry.
func (n *node) lastingStamp() stamp {
	if n == nil || !n.stampHolds {
		return 0
	}
	return stampOf(n.entry.Stamp)
}

// tree is what a scan found of one side.
type tree struct {
	root *node
	// nodes has every entry that is not left out, by its path.
	nodes map[string]*node
	// folders has the paths that were entered, with each before those inside it.
	folders []string
	rules   rules
	// ruleFiles has the bytes of each ignore file, by its path.
	ruleFiles map[string][]byte
	// size is about the memory that the nodes take.
	size int
}

// isEmpty reports whether the folder has nothing but what a new file system has.
func (t *tree) isEmpty() bool {
	return !slices.ContainsFunc(t.root.children, func(n *node) bool { return n.entry.Name != "lost+found" })
}

// scan lists a folder level by level, and reads its ignore files. It neither enters nor reads an entry
// for which leaveOut returns true. The files' digests are still to be added.
func scan(ctx context.Context, from *lent.Folder, outer []api.IgnoreFile, leaveOut func(*tree, *node) bool) (*tree, error) {
	root := &node{version: version{content: content{kind: subfolder}}}
	t := &tree{root: root, nodes: map[string]*node{}, rules: newRules(outer), ruleFiles: map[string][]byte{}}
	for level := []*node{root}; len(level) > 0; {
		if err := t.list(ctx, from, level); err != nil {
			return nil, err
		}
		if err := t.readRules(ctx, from, level); err != nil {
			return nil, err
		}
		var below []*node
		for _, parent := range level {
			for _, n := range parent.children {
				// With enough rules, one level can take hours.
				if ctx.Err() != nil {
					return nil, context.Cause(ctx)
				}
				n.leftOut = leaveOut(t, n)
				if n.leftOut {
					continue
				}
				t.nodes[n.path] = n
				if n.version.kind == subfolder {
					below = append(below, n)
				}
			}
		}
		level = below
	}
	return t, nil
}

// scanSender scans the side whose changes are carried.
func scanSender(ctx context.Context, from *lent.Folder, outer []api.IgnoreFile) (*tree, error) {
	return scan(ctx, from, outer, func(t *tree, n *node) bool { return t.ignores(n.path, n.version.kind == subfolder) })
}

// scanReceiver scans only what the sender has or once had, since a pass touches nothing else.
func scanReceiver(ctx context.Context, from *lent.Folder, outer []api.IgnoreFile, sender *tree, record notes) (*tree, error) {
	return scan(ctx, from, outer, func(own *tree, n *node) bool {
		isFolder := n.version.kind == subfolder
		if sent := sender.nodes[n.path]; sent != nil {
			// Where the two differ in kind, the sender's rules may ignore what the receiver has.
			return sent.version.kind != n.version.kind && sender.ignores(n.path, isFolder)
		}
		_, wasSynced := record[n.path]
		return !wasSynced || sender.ignores(n.path, isFolder) || own.ignores(n.path, isFolder)
	})
}

func pathsOf(nodes []*node) []string {
	paths := make([]string, len(nodes))
	for i, n := range nodes {
		paths[i] = n.path
	}
	return paths
}

// list gives some folders their children.
func (t *tree) list(ctx context.Context, from *lent.Folder, folders []*node) error {
	listings, err := from.List(ctx, pathsOf(folders))
	if err != nil {
		return err
	}
	for i, parent := range folders {
		t.folders = append(t.folders, parent.path)
		parent.err = listings[i].Err
		for _, e := range listings[i].Entries {
			n := &node{path: path.Join(parent.path, e.Name), entry: e, version: versionOf(e)}
			parent.children = append(parent.children, n)
			t.size += e.Bytes() + len(n.path)
			if t.size > lent.MaxListedBytes {
				return lent.ErrTooManyNames
			}
		}
	}
	return nil
}
