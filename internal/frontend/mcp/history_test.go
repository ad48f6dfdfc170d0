package mcp

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// echoRegion answers a spawn or a fork with a branch in the region that it asked for.
func echoRegion(w http.ResponseWriter, r *http.Request) {
	var b api.Branch
	// A failure shows as a wrong region.
	_ = json.NewDecoder(r.Body).Decode(&b)
	b.ID = "br-1"
	var reply any = b
	if r.URL.Path == "/v1/forks" {
		reply = list[api.Branch]{Items: []api.Branch{b}}
	}
	_ = json.NewEncoder(w).Encode(reply)
}

// connect serves s's tools over a daemon, and returns a model's way to call them.
func connect(t *testing.T, s *session, daemon http.HandlerFunc) (call func(tool, arguments string) (text string, result *protocol.CallToolResult)) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	listener := httptest.NewServer(daemon)
	t.Cleanup(listener.Close)
	s.life = t.Context()
	var err error
	s.client, err = ramet.NewWithConfig(ramet.Config{URL: listener.URL, APIKey: "key"})
	check(err)
	s.reach = &reach{client: s.client, wholeOrg: true}
	server := protocol.NewServer(&protocol.Implementation{Name: "ramet"}, nil)
	s.addHistoryTools(server)
	s.addBranchTools(server)
	s.addDesktopTools(server)
	near, far := protocol.NewInMemoryTransports()
	_, err = server.Connect(t.Context(), far, nil)
	check(err)
	model, err := protocol.NewClient(&protocol.Implementation{Name: "model"}, nil).Connect(t.Context(), near, nil)
	check(err)
	t.Cleanup(func() { check(model.Close()) })
	return func(tool, arguments string) (string, *protocol.CallToolResult) {
		t.Helper()
		result, err := model.CallTool(t.Context(), &protocol.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
		check(err)
		return result.Content[0].(*protocol.TextContent).Text, result
	}
}

func TestSpawnAndForkTakeARegion(t *testing.T) {
	s := &session{}
	s.defaultSpawn.Region = "eu"
	call := connect(t, s, echoRegion)
	for _, c := range []struct{ tool, arguments, want string }{
		{"spawn", `{"region": "us"}`, "us"},
		{"spawn", `{}`, "eu"},
		{"spawn", `{"region": " "}`, "eu"},
		{"fork", `{"region": "us"}`, "us"},
		// The daemon takes the region from the original.
		{"fork", `{}`, ""},
	} {
		text, result := call(c.tool, c.arguments)
		_, rest, _ := strings.Cut(text, `"region":"`)
		if got, _, _ := strings.Cut(rest, `"`); result.IsError || got != c.want {
			t.Errorf("%s %s gave %s; want the region %q", c.tool, c.arguments, text, c.want)
		}
	}
}

func TestSpawnAndForkPassOnTheirChoices(t *testing.T) {
	for _, c := range []struct {
		flag                  bool
		tool, arguments, want string
	}{
		{false, "spawn", `{}`, `{}`},
		{false, "spawn", `{"gpu": true}`, `{"shape":{"gpu":true}}`},
		{true, "spawn", `{}`, `{"shape":{"gpu":true}}`},
		{true, "spawn", `{"gpu": false}`, `{}`},
		{false, "spawn", `{"desktop": true}`, `{"image":"desktop"}`},
		{true, "fork", `{"no_gpu": true}`, `{"ref":"b","count":1,"no_gpu":true}`},
	} {
		s := &session{current: "b"}
		s.defaultSpawn.Shape.GPU = c.flag
		call := connect(t, s, func(w http.ResponseWriter, r *http.Request) {
			if sent, _ := io.ReadAll(r.Body); strings.TrimSpace(string(sent)) != c.want {
				t.Errorf("%s %s sent %s; want %s", c.tool, c.arguments, sent, c.want)
			}
			_, _ = io.WriteString(w, `{"items": [{}]}`)
		})
		if text, result := call(c.tool, c.arguments); result.IsError {
			t.Errorf("%s %s gave %s", c.tool, c.arguments, text)
		}
	}
}

func TestAGPUShowsInBranchesAndSteps(t *testing.T) {
	call := connect(t, &session{current: "b"}, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"id": "b", "items": [{"disk_only": true, "shape": {"gpu": true}}, {}]}`)
	})
	for tool, want := range map[string]string{"history": `"disk_only":true`, "list_branches": `"gpu":true`} {
		if text, _ := call(tool, `{}`); strings.Count(text, want) != 1 {
			t.Errorf("%s gave %s; want %s once", tool, text, want)
		}
	}
}

func TestHistoryPagesWithSkip(t *testing.T) {
	call := connect(t, &session{current: "b"}, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"id": "b", "items": [{"id": "oldest"}, {"id": "newest"}]}`)
	})
	text, result := call("history", `{"skip": 1}`)
	if result.IsError || !strings.Contains(text, "oldest") || strings.Contains(text, "newest") {
		t.Errorf("history gave %s; want only the oldest commit", text)
	}
}
