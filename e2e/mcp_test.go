package e2e

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ramet-vm/ramet/api"
)

// arguments is the input of an MCP tool.
type arguments map[string]any

// model is the client of one `ramet mcp`.
type model struct {
	*host
	session *protocol.ClientSession
}

// toolResult has the fields that the tests read from any tool's result.
type toolResult struct {
	Branch, Commit string
	Items          []toolResult
}

// startMCP starts `ramet mcp` with flags. The end of the test ends it, unless quit has.
func (h *host) startMCP(flags ...string) *model {
	transport := &protocol.CommandTransport{Command: h.command(append([]string{"mcp"}, flags...)...)}
	session, err := protocol.NewClient(&protocol.Implementation{Name: "model"}, nil).Connect(h.Context(), transport, nil)
	check(h.T, err)
	h.Cleanup(func() { _ = session.Close() }) // The test's end has killed the server.
	return &model{host: h, session: session}
}

func (m *model) quit() { check(m.T, m.session.Close()) }

func (m *model) attempt(tool string, in arguments) (text string, failed bool) {
	m.Helper()
	result, err := m.session.CallTool(m.Context(), &protocol.CallToolParams{Name: tool, Arguments: in})
	check(m.T, err)
	return result.Content[0].(*protocol.TextContent).Text, result.IsError
}

func (m *model) call(tool string, in arguments) (out toolResult) {
	m.Helper()
	text, failed := m.attempt(tool, in)
	if failed {
		m.Fatalf("%s %v failed: %s", tool, in, text)
	}
	check(m.T, json.Unmarshal([]byte(text), &out))
	return out
}

// outOfReach checks that a call is refused, with the flag that would allow it.
func (m *model) outOfReach(tool string, in arguments) {
	m.Helper()
	if text, failed := m.attempt(tool, in); !failed || !strings.Contains(text, "--branch") {
		m.Errorf("%s %v gave %.200s; want it to be out of reach", tool, in, text)
	}
}

func (m *model) listed() (ids []string) {
	m.Helper()
	for _, item := range m.call("list_branches", nil).Items {
		ids = append(ids, item.Branch)
	}
	return ids
}

// inputSchema is what the tests read of a tool's schema.
type inputSchema struct {
	Properties map[string]struct{ Type any }
	Required   []string
}

// leastInput returns a value for each field that the schema requires.
func (s inputSchema) leastInput() arguments {
	values := arguments{"at": []int{1, 1}, "to": []int{1, 1}, "commands": []string{"true"}, "id": "ex-0"}
	in := arguments{}
	for _, field := range s.Required {
		in[field] = "true"
		if value, isSpecial := values[field]; isSpecial {
			in[field] = value
		}
	}
	return in
}

func TestNoMCPToolReachesTheUsersBranches(t *testing.T) {
	h := newFakeHost(t)
	h.ok("spawn", "--name", "private")
	// The model is given a fork, so that the user's commits are in the same graph as its own.
	given := h.ok("fork", "private")
	h.sh("private", "true")
	h.sh("private", "true")
	h.ok("tag", "private", "v1")
	private := h.show("private")
	branches := []string{"private", private.ID, private.ID[:10], " private "}
	refs := append([]string{
		private.Head, private.Head[:8], private.Head + "^", "private~1", "private~9", "v1", private.SandboxID,
	}, branches...)
	names := map[string][]string{"branch": branches, "commit": refs, "from": refs, "good": refs, "id": refs}
	// A new text field must be added here or above, so that none is left unchecked.
	namesNoBranch := strings.Fields("button check command content cwd exec_id hold keys matching path region text")

	m := h.startMCP("--branch", given)
	equal(t, "listed", strings.Join(m.listed(), " "), given)
	for tool, err := range m.session.Tools(t.Context(), nil) {
		check(t, err)
		var schema inputSchema
		check(t, json.Unmarshal(must(json.Marshal(tool.InputSchema)), &schema))
		for field, property := range schema.Properties {
			if property.Type == "string" && names[field] == nil && !slices.Contains(namesNoBranch, field) {
				t.Errorf("%s has the new field %s: can it name a branch or a commit?", tool.Name, field)
			}
			for _, name := range names[field] {
				in := schema.leastInput()
				maps.Copy(in, arguments{field: name})
				m.outOfReach(tool.Name, in)
			}
		}
	}
	// The server chooses whose settings a machine takes, so the model may not name a branch for that.
	for _, ref := range []string{api.RefVia("private", private.Base), given + "~0}@{" + private.Head} {
		text, _ := m.attempt("fork", arguments{"commit": ref})
		equal(t, text, strings.Contains(text, string(api.CodeInvalidRequest)), true)
	}
	after := h.show(private.ID)
	equal(t, "the user's branch", after.Head+string(after.State), private.Head+string(private.State))
	equal(t, "branches", len(asJSON[[]api.Branch](h, "ls")), 2)

	all := h.startMCP("--all-branches")
	equal(t, "listed with the flag", len(all.listed()), 2)
	all.call("fork", arguments{"commit": "v1"})
	all.call("release", arguments{"branch": "private"})
}

func TestMCPReachesTheHistoryOfItsBranches(t *testing.T) {
	h := newFakeHost(t)
	jail := jailedFork(h)
	m := h.startMCP("--branch", "jail")
	lost := m.call("race", arguments{"commands": []string{"false"}}).Items[0].Commit
	for _, ref := range []string{jail.Base, jail.Base[:8], jail.Head, "jail~1", jail.Head + "^", lost} {
		m.call("read_output", arguments{"id": ref})
		fork := m.call("fork", arguments{"commit": ref}).Items[0].Branch
		wantJailed(t, "a fork of "+ref, h.show(fork))
		m.call("release", arguments{"branch": fork})
	}
	text, _ := m.attempt("undo", arguments{"commit": "jail~9"})
	equal(t, text, strings.Contains(text, "past the root"), true)

	// The second of these undoes the first.
	for _, commit := range []string{jail.Base, jail.Head} {
		undone := h.show(m.call("undo", arguments{"commit": commit}).Branch)
		wantJailed(t, "an undo", undone)
		equal(t, "its sandbox", undone.SandboxID, jail.SandboxID)
	}
}

func TestMCPStartsFromATagWithTheTagsSettings(t *testing.T) {
	h := newFakeHost(t)
	jailedFork(h)
	h.ok("tag", "jail~1", "jailed")
	m := h.startMCP("--all-branches")
	wantJailed(t, "a fork of the tag", h.show(m.call("fork", arguments{"commit": "jailed"}).Items[0].Branch))

	h.ok("tag", "jail~1", "desktop")
	m = h.startMCP("--branch", "open")
	spawned := h.show(m.call("spawn", arguments{"desktop": true}).Branch)
	equal(t, "a spawn of the tag", spawned.Network.Mode, api.EgressNone)

	// A tag's branch does not bring into reach a commit that the branch never had.
	h.ok("tag", api.RefVia("open", h.show("jail").Head), "foreign")
	m.outOfReach("fork", arguments{"commit": "foreign"})
}

func TestAMachineThatMCPSpawnsHasNoMoreNetworkThanItWasGiven(t *testing.T) {
	h := newFakeHost(t)
	jailedFork(h)
	h.ok("tag", "jail~1", "jailed")
	h.ok("tag", "open", "desktop")
	for flags, want := range map[string]api.EgressMode{
		"--branch jail":                 api.EgressNone,
		"--branch open --branch jail":   api.EgressNone,
		"--branch open --image jailed":  api.EgressNone,
		"--image jailed":                api.EgressNone,
		"--branch open":                 api.EgressOpen,
		"--branch jail --allow pypi.io": api.EgressAllowlist,
	} {
		m := h.startMCP(strings.Fields(flags)...)
		for _, desktop := range []bool{false, true} {
			spawned := m.call("spawn", arguments{"desktop": desktop}).Branch
			equal(t, flags, h.show(spawned).Network.Mode, want)
			m.call("release", arguments{"branch": spawned})
		}
		m.quit()
	}
}

func TestAnMCPSessionKeepsItsBranchesOverARestart(t *testing.T) {
	h := newFakeHost(t)
	first := h.startMCP("--session", "work")
	spawned := first.call("run", arguments{"command": "true"}).Branch
	first.call("fork", arguments{"count": 2})
	first.call("undo", nil)
	made := first.listed()
	equal(t, "made", len(made), 4)
	first.quit()
	usersFork := h.ok("fork", spawned)

	for _, flags := range [][]string{nil, {"--session", "wor"}} {
		other := h.startMCP(flags...)
		equal(t, "another server's list", len(other.listed()), 0)
		other.outOfReach("switch", arguments{"branch": spawned})
	}
	again := h.startMCP("--session", "work")
	equal(t, "listed again", slices.Equal(again.listed(), made), true)
	again.outOfReach("release", arguments{"branch": usersFork})
	again.call("run", arguments{"branch": spawned, "command": "true"})
	again.quit()
	equal(t, "after the second end", h.show(spawned).State, api.StateHibernated)

	h.refused(api.CodeInvalidRequest, "session", "mcp", "--session", "a/b")
}
