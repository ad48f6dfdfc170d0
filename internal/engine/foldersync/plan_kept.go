package foldersync

import "slices"

// This file is the part of planning that concerns the receiver's own changes, which a pass keeps.

// keep plans for a path that only the receiver has changed.
func (p *planner) keep(c pair) {
	switch {
	case c.from == nil:
		// The entry is the receiver's own.
	case c.from.version.kind != subfolder:
		p.kept = append(p.kept, c.path)
	case c.to == nil:
		p.keepRemoval(c)
	case p.hasChanged(c.from):
		p.held[c.path] = true
		p.conflict(c.path, "it changed inside %s, and is no folder %s", p.receiver.other().where(), p.receiver.where())
	default:
		p.held[c.path] = true
		p.kept = append(p.kept, c.path)
	}
}

// keepRemoval plans for a folder that the receiver has removed. It is made again only for what is
// new in it.
func (p *planner) keepRemoval(c pair) {
	steps, creations, kept := p.steps(), len(p.creations), len(p.kept)
	p.compareChildren(c.from, nil)
	if p.steps() == steps {
		p.kept = append(p.kept[:kept], c.path)
		return
	}
	p.makeFolder(c, creations)
	p.lockFolder(c)
}

// hasChanged reports whether anything in a sender's folder is not as the record has it.
func (p *planner) hasChanged(from *node) bool {
	return slices.ContainsFunc(from.children, func(n *node) bool {
		return !n.leftOut && (n.version != p.old[n.path].agreed || p.hasChanged(n))
	})
}
