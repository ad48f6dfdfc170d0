package mcp

import (
	"io"
	"net/http"
	"strings"
	"testing"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"
)

const desktopCommit = `{"id": "c1", "disk_only": true, "desktop": {"width": 4, "height": 3}}`

func TestDesktopToolsSendTheActionAndGiveThePicture(t *testing.T) {
	const at = `"at":{"x":1,"y":2}`
	for _, c := range []struct{ verb, arguments, want string }{
		{"screenshot", `{"wait_ms": 0, "metadata": {"k": "v"}}`, `,"wait_ms":0,"metadata":{"k":"v"}`},
		{"click", `{}`, ``},
		{"click", `{"at": [1, 2], "button": "right", "clicks": 2, "hold": "ctrl"}`, `,` + at + `,"button":"right","clicks":2,"hold":"ctrl"`},
		{"move", `{"at": [0, 0]}`, `,"at":{"x":0,"y":0}`},
		{"drag", `{"at": [1, 2], "to": [3, 4], "button": "middle", "hold": "alt"}`, `,` + at + `,"to":{"x":3,"y":4},"button":"middle","hold":"alt"`},
		{"scroll", `{"at": [1, 2], "dx": -1, "dy": 5, "hold": "ctrl"}`, `,` + at + `,"dx":-1,"dy":5,"hold":"ctrl"`},
		{"type", `{"text": "Zoë "}`, `,"text":"Zoë "`},
		{"key", `{"keys": "ctrl+a Delete"}`, `,"keys":"ctrl+a Delete"`},
	} {
		call := connect(t, &session{current: "b"}, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/v1/refs/c1/screenshot" {
				_, _ = io.WriteString(w, "pixels")
				return
			}
			if sent, _ := io.ReadAll(r.Body); strings.TrimSpace(string(sent)) != `{"action":"`+c.verb+`"`+c.want+`}` {
				t.Errorf("%s %s sent %s", c.verb, c.arguments, sent)
			}
			_, _ = io.WriteString(w, desktopCommit)
		})
		text, result := call("desktop_"+c.verb, c.arguments)
		if text != `{"commit":"c1","width":4,"height":3,"disk_only":true}` || len(result.Content) != 2 {
			t.Fatalf("%s %s gave %s in %d parts", c.verb, c.arguments, text, len(result.Content))
		}
		if image := result.Content[1].(*protocol.ImageContent); string(image.Data) != "pixels" || image.MIMEType != "image/png" {
			t.Errorf("%s gave the image %+v", c.verb, image)
		}
	}
}

func TestABadPointReachesNoDaemon(t *testing.T) {
	call := connect(t, &session{current: "b"}, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the daemon got %s", r.URL) })
	for _, at := range []string{`[]`, `[1]`, `[1, 2, 3]`, `[1.5, 2]`, `"1,2"`} {
		if text, result := call("desktop_click", `{"at": `+at+`}`); !result.IsError {
			t.Errorf("%s gave %s", at, text)
		}
	}
}

func TestAnActionWhosePictureIsLostHasNotFailed(t *testing.T) {
	call := connect(t, &session{current: "b"}, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			http.Error(w, `{"code": "not_found", "message": "gone"}`, http.StatusNotFound)
			return
		}
		_, _ = io.WriteString(w, desktopCommit)
	})
	if text, result := call("desktop_click", `{}`); result.IsError || len(result.Content) != 1 || !strings.Contains(text, `"c1"`) || !strings.Contains(text, "do not repeat") {
		t.Errorf("got %s in %d parts", text, len(result.Content))
	}
}
