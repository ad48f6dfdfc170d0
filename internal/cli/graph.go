package cli

import (
	"cmp"
	"slices"

	"github.com/ramet-vm/ramet/api"
)

// node is a commit in a drawing.
type node struct {
	commit   api.Commit
	children []*node
	heads    []api.Branch // the branches that end here
	size     int          // of the subtree, in commits
}

// graph draws commits from the root down, with their commands cut to width.
// One child of each commit carries on in its column, and the others step right.
func (p palette) graph(g api.Graph, width int) string {
	rows := [][]string{p.commitHeader()}
	var draw func(n *node, first, indent string, level int)
	draw = func(n *node, first, indent string, level int) {
		for lead := first; n != nil; lead = indent {
			row := p.commitRow(n.commit, width)
			row[0] = lead + "● " + row[0]
			rows = append(rows, row)
			next := n.successor(level)
			for i, head := range n.heads {
				joint := "├─▶ "
				if next == nil && i == len(n.heads)-1 {
					joint = "└─▶ "
				}
				rows = append(rows, []string{indent + joint + p.head(head)})
			}
			for _, child := range n.children {
				if child != next {
					draw(child, indent+"├─", indent+"│ ", level+1)
				}
			}
			n = next
		}
	}
	for _, root := range roots(g) {
		draw(root, "", "", 0)
	}
	return columns(rows)
}

func (p palette) head(b api.Branch) string {
	text := p.strong.Render(b.ID)
	if b.Name != "" {
		text += " " + p.strong.Render(escape(b.Name))
	}
	state := p.faint
	if b.State == api.StateRunning {
		state = p.good
	}
	return text + " " + state.Render("("+string(b.State)+")")
}

// roots links a graph's commits and branches into trees.
func roots(g api.Graph) []*node {
	var roots []*node
	nodes := make(map[string]*node, len(g.Commits))
	for _, c := range g.Commits {
		n := &node{commit: c, size: 1}
		nodes[c.ID] = n
		if c.Parent != nil && nodes[*c.Parent] != nil {
			nodes[*c.Parent].children = append(nodes[*c.Parent].children, n)
		} else {
			roots = append(roots, n)
		}
	}
	for _, c := range slices.Backward(g.Commits) {
		for _, child := range nodes[c.ID].children {
			nodes[c.ID].size += child.size
		}
	}
	for _, b := range g.Branches {
		if n := nodes[b.Head]; n != nil {
			n.heads = append(n.heads, b)
		}
	}
	return roots
}

// successor picks the child that stays in n's column, or nil if n has none.
// Near the margin that is the next commit of n's own branch. Further in it is
// the largest subtree, so that a long chain of restores stays narrow.
func (n *node) successor(level int) *node {
	const shallow = 3
	if len(n.children) == 0 {
		return nil
	}
	own := slices.IndexFunc(n.children, func(c *node) bool { return c.commit.Branch == n.commit.Branch })
	if own >= 0 && level < shallow {
		return n.children[own]
	}
	return slices.MaxFunc(n.children, func(a, b *node) int { return cmp.Compare(a.size, b.size) })
}
