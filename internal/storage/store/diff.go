package store

import "context"

// Diff calls each, in order, for the pages in which to may differ from from. from must not be the
// larger volume. A call gives either one page with its data, which must not be changed, or a run of
// count zero pages with nil data. Diff does not read the subtrees that the two volumes share.
func (s *Store) Diff(ctx context.Context, from, to Volume, each func(first, count int64, data []byte) error) error {
	d := differ{store: s, pageCount: to.Pages(), each: each}
	return d.compare(ctx, from.tree(), to.tree(), 0)
}

// differ is the state of one call of Diff.
type differ struct {
	store *Store
	// pageCount is the length of the newer volume.
	pageCount int64
	each      func(first, count int64, data []byte) error
}

// compare reports how newer differs from older. Both start at the page first. older may be the
// lower tree, if the volume has grown.
func (d differ) compare(ctx context.Context, older, newer subtree, first int64) error {
	switch {
	case older.ref == newer.ref && (newer.ref == 0 || older.level == newer.level):
		return nil
	case newer.ref == 0:
		return d.each(first, min(pagesPerEntry(newer.level+1), d.pageCount-first), nil)
	case newer.isPage():
		page, err := d.store.load(d.store.pages, newer.ref)
		if err != nil {
			return err
		}
		return d.each(first, 1, page.data)
	}
	newerNode, err := d.store.load(d.store.nodes, newer.ref)
	if err != nil {
		return err
	}
	olderNode, err := d.nodeAtLevel(older, newer.level)
	if err != nil {
		return err
	}
	for i := range fanout {
		olderChild := subtree{ref: entry(olderNode, i), level: min(older.level, newer.level-1)}
		newerChild := subtree{ref: entry(newerNode.data, i), level: newer.level - 1}
		if err := d.compare(ctx, olderChild, newerChild, first+int64(i)*pagesPerEntry(newer.level)); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// nodeAtLevel returns the root node of a tree. If the tree is lower than level, it returns the node
// that would stand above the tree, which has the tree as its first entry.
func (d differ) nodeAtLevel(tree subtree, level int) ([]byte, error) {
	if tree.level != level {
		return nodeAbove(tree.ref), nil
	}
	node, err := d.store.load(d.store.nodes, tree.ref)
	if err != nil {
		return nil, err
	}
	return node.data, nil
}
