package ramet

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/ramet-vm/ramet/internal/folder"
)

// This file holds the lender to sdk/conformance/lending.yaml, whose README explains these fields.

type lendingCase struct {
	Name, Folder string
	ReadOnly     bool `yaml:"read_only"`
	Steps        []lendingStep
	Changes      caseTree
}

type lendingStep struct {
	Put   caseTree
	Piece *struct {
		Offset int64
		Data   latin1
	}

	Op           folder.Op
	Path, Target latin1
	Paths        []string
	Mode, Digest string
	Size         int64
	StampOf      string `yaml:"stamp_of"`

	Fails, Summary string
	Pieces         [][2]int64
	Names          []latin1
	Entry, Answer  map[string]latin1
}

// latin1 is a text of a case, each of whose characters is one byte.
type latin1 string

func (l *latin1) UnmarshalYAML(node *yaml.Node) error {
	var bytes []byte
	for _, character := range node.Value {
		bytes = append(bytes, byte(character))
	}
	*l = latin1(bytes)
	return nil
}

// caseTree has the description of each path.
type caseTree map[latin1]latin1

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// octal returns 0 for a mode that a step leaves out.
func octal(mode string) uint32 {
	value, _ := strconv.ParseUint(mode, 8, 32)
	return uint32(value)
}

func (tree caseTree) put(t *testing.T) {
	for _, key := range slices.Sorted(maps.Keys(tree)) {
		path, words := string(key), strings.SplitN(string(tree[key]), " ", 3)
		switch {
		case words[0] == "symlink":
			noError(t, os.Symlink(words[1], path))
			continue
		case words[1] == "folder":
			noError(t, os.MkdirAll(path, 0o700))
		default:
			noError(t, os.WriteFile(path, []byte(words[2]), 0o600))
		}
		noError(t, syscall.Chmod(path, octal(words[0])))
	}
}

func describePath(path string, info fs.FileInfo) (string, error) {
	const sparseBytes = 1 << 20
	stat := info.Sys().(*syscall.Stat_t)
	mode := fmt.Sprintf("%o", stat.Mode&0o7777)
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(path)
		return "symlink " + target, err
	case info.IsDir():
		return mode + " folder", nil
	case stat.Size-stat.Blocks*512 >= sparseBytes:
		return mode + " sparse file", nil
	}
	content, err := os.ReadFile(path)
	return mode + " file " + string(content), err
}

func readCaseTree(t *testing.T) caseTree {
	tree := caseTree{}
	noError(t, filepath.Walk(".", func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == "." {
			return err
		}
		description, err := describePath(path, info)
		tree[latin1(path)] = latin1(description)
		return err
	}))
	return tree
}

// askLender returns a request's answer, and the offset and length of each piece.
func askLender(t *testing.T, l *folder.Lender, req folder.Request) (answer folder.Answer, pieces [][2]int64) {
	noError(t, l.Serve(req, func(a folder.Answer) error {
		if a.IsPiece() {
			pieces = append(pieces, [2]int64{a.Piece.Offset, int64(len(a.Piece.Data))})
		}
		answer = a
		return nil
	}))
	return answer, pieces
}

func stampsOf(t *testing.T, tree caseTree) map[string]string {
	stamps := map[string]string{}
	for path := range tree {
		above, _ := filepath.Split(string(path))
		answer, _ := askLender(t, &folder.Lender{Path: "."}, folder.Request{Op: folder.OpList, Path: strings.TrimSuffix(above, "/")})
		for _, e := range answer.Entries {
			stamps[above+e.Name] = e.Stamp
		}
	}
	return stamps
}

func hasFields(got map[string]any, want map[string]latin1) bool {
	for name, value := range want {
		if fmt.Sprint(got[name]) != string(value) {
			return false
		}
	}
	return true
}

// accepts reports whether the replies are as the step wants, and adds any summary to those seen.
func (s lendingStep) accepts(answer folder.Answer, pieces [][2]int64, seen map[string]bool) bool {
	fails := ""
	if answer.Failure != "" {
		fails = cmp.Or(string(answer.Reason), "other")
	}
	var names []latin1
	hasEntry := s.Entry == nil
	for _, e := range answer.Entries {
		names = append(names, latin1(e.Name))
		hasEntry = hasEntry || hasFields(map[string]any{
			"name": e.Name, "type": e.Type, "mode": fmt.Sprintf("%o", e.Mode), "size": e.Size, "target": e.Target, "stamp": e.Stamp,
		}, s.Entry)
	}
	slices.Sort(names)
	wasSeen := seen[answer.Digest]
	seen[answer.Digest] = true
	return fails == s.Fails && slices.Equal(pieces, s.Pieces) && hasEntry &&
		hasFields(map[string]any{"size": answer.Size, "digest": answer.Digest}, s.Answer) &&
		(s.Names == nil || slices.Equal(names, s.Names)) &&
		(s.Summary == "" || wasSeen == (s.Summary == "seen"))
}

func (c lendingCase) run(t *testing.T, tree caseTree) {
	t.Chdir(t.TempDir())
	tree.put(t)
	stamps := stampsOf(t, tree)
	summaries := map[string]bool{}
	lender := &folder.Lender{Path: cmp.Or(c.Folder, "lent"), Writable: !c.ReadOnly}
	for i, s := range c.Steps {
		switch {
		case s.Put != nil:
			s.Put.put(t)
			maps.Copy(tree, s.Put)
		case s.Piece != nil:
			piece := folder.Piece{Offset: s.Piece.Offset, Data: []byte(s.Piece.Data)}
			askLender(t, lender, folder.Request{Op: folder.OpPiece, Piece: piece})
		default:
			answer, pieces := askLender(t, lender, folder.Request{
				Op: s.Op, Path: string(s.Path), Paths: s.Paths, Target: string(s.Target),
				Mode: octal(s.Mode), Size: s.Size, Stamp: stamps[s.StampOf], Digest: s.Digest,
			})
			if !s.accepts(answer, pieces, summaries) {
				t.Errorf("step %d got %+v, after the pieces %v", i+1, answer, pieces)
			}
		}
	}
	lender.Close()
	maps.Copy(tree, c.Changes)
	maps.DeleteFunc(tree, func(_, description latin1) bool { return description == "" })
	if got := readCaseTree(t); !maps.Equal(got, tree) {
		t.Errorf("the tree is\n%q, and should be\n%q", got, tree)
	}
}

func TestTheLenderPassesTheSharedCases(t *testing.T) {
	var suite struct {
		Tree  caseTree
		Cases []lendingCase
	}
	text, err := os.ReadFile("../conformance/lending.yaml")
	noError(t, err)
	noError(t, yaml.Unmarshal(text, &suite))
	defer syscall.Umask(syscall.Umask(0o022))
	for _, c := range suite.Cases {
		t.Run(c.Name, func(t *testing.T) { c.run(t, maps.Clone(suite.Tree)) })
	}
}
