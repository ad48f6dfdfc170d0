package cli

import (
	"cmp"
	"slices"

	"github.com/ramet-vm/ramet/api"
)

// graphNode is a commit in a drawing of the history.
type graphNode struct {
	commit   api.Commit
	children []*graphNode
	// heads are the branches whose head this commit is.
	heads []api.Branch
	// size counts this commit and all of its descendants.
	size int
}

// graph draws commits from the root down, with their commands cut to width. One child of each commit
// carries on in the commit's column, and the other children step to the right.
func (p palette) graph(graph api.Graph, width int) string {
	drawing := graphDrawing{style: p, commandWidth: width, rows: [][]string{p.commitHeader()}}
	for _, root := range buildTrees(graph) {
		drawing.addColumn(root, "", "", 0)
	}
	return columns(drawing.rows)
}

// graphDrawing collects the rows of a drawing.
type graphDrawing struct {
	style        palette
	commandWidth int
	rows         [][]string
}

// addColumn draws a node and its descendants. The node's own row starts with prefix, which joins it to
// its parent, and the later rows start with indent. level counts the columns to the left of this one.
func (d *graphDrawing) addColumn(node *graphNode, prefix, indent string, level int) {
	for node != nil {
		row := d.style.commitRow(node.commit, d.commandWidth)
		row[0] = prefix + "● " + row[0]
		d.rows = append(d.rows, row)

		next := node.successor(level)
		for i, branch := range node.heads {
			arrow := "├─▶ "
			if next == nil && i == len(node.heads)-1 {
				arrow = "└─▶ "
			}
			d.rows = append(d.rows, []string{indent + arrow + d.style.branchLabel(branch)})
		}
		for _, child := range node.children {
			if child != next {
				d.addColumn(child, indent+"├─", indent+"│ ", level+1)
			}
		}
		node = next
		prefix = indent
	}
}

func (p palette) branchLabel(branch api.Branch) string {
	text := p.strong.Render(branch.ID)
	if branch.Name != "" {
		text += " " + p.strong.Render(escape(branch.Name))
	}
	stateStyle := p.faint
	if branch.State == api.StateRunning {
		stateStyle = p.good
	}
	return text + " " + stateStyle.Render("("+string(branch.State)+")")
}

// buildTrees links a graph's commits and branches, and returns the roots. It relies on the graph
// listing each commit after its parent.
func buildTrees(graph api.Graph) (roots []*graphNode) {
	nodes := make(map[string]*graphNode, len(graph.Commits))
	for _, commit := range graph.Commits {
		node := &graphNode{commit: commit, size: 1}
		nodes[commit.ID] = node
		if commit.Parent != nil && nodes[*commit.Parent] != nil {
			parent := nodes[*commit.Parent]
			parent.children = append(parent.children, node)
		} else {
			roots = append(roots, node)
		}
	}
	for _, commit := range slices.Backward(graph.Commits) {
		node := nodes[commit.ID]
		for _, child := range node.children {
			node.size += child.size
		}
	}
	for _, branch := range graph.Branches {
		if node := nodes[branch.Head]; node != nil {
			node.heads = append(node.heads, branch)
		}
	}
	return roots
}

// successor returns the child that stays in the node's column, or nil if the node has no children. In
// the first few columns that is the next commit of the same branch. Further right it is the child with
// the most descendants, so that a long chain of restores stays narrow.
func (n *graphNode) successor(level int) *graphNode {
	const columnsThatFollowBranches = 3
	if len(n.children) == 0 {
		return nil
	}
	if level < columnsThatFollowBranches {
		for _, child := range n.children {
			if child.commit.Branch == n.commit.Branch {
				return child
			}
		}
	}
	return slices.MaxFunc(n.children, func(a, b *graphNode) int { return cmp.Compare(a.size, b.size) })
}
