package cli

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

const actionsRoute = "POST /v1/branches/b/desktop/actions"

// desktopArgs splits a line at bars, so that a word can hold a space.
func desktopArgs(line string) []string { return strings.Split("desktop|"+line, "|") }

func servePicture(content string) func(http.ResponseWriter, *http.Request) {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, content) }
}

func TestDesktopActionsSendWhatWasTyped(t *testing.T) {
	const at = `"at":{"x":100,"y":200}`
	for line, want := range map[string]string{
		"screenshot|b\r|--wait|2s|--meta|k=v":           `"screenshot","wait_ms":2000,"metadata":{"k":"v"}`,
		"screenshot|--wait=0|b":                         `"screenshot","wait_ms":0`,
		"click|b":                                       `"click"`,
		"click|b|100,200":                               `"click",` + at,
		"click|b|100|200":                               `"click",` + at,
		"click|b|100,|200\r":                            `"click",` + at,
		"click|b|(100, 200)":                            `"click",` + at,
		"click|b|--button|Right|--clicks|2|--hold|ctrl": `"click","button":"right","clicks":2,"hold":"ctrl"`,
		"move|b|100x200":                                `"move",` + at,
		"drag|b|100|200|3,4":                            `"drag",` + at + `,"to":{"x":3,"y":4}`,
		"drag|b|0,0":                                    `"drag","to":{"x":0,"y":0}`,
		"scroll|b|-5":                                   `"scroll","dy":-5`,
		"scroll|b|100|200|5|--hold|ctrl":                `"scroll",` + at + `,"dy":5,"hold":"ctrl"`,
		"scroll|b|Up":                                   `"scroll","dy":-3`,
		"scroll|b|100,200|left|2":                       `"scroll",` + at + `,"dx":-2`,
		"scroll|b|100|200|--dx|-1|--dy=2":               `"scroll",` + at + `,"dx":-1,"dy":2`,
		"type|b|Zoë ":                                   `"type","text":"Zoë "`,
		"type|b| ":                                      `"type","text":" "`,
		"type|b|wait":                                   `"type","text":"wait"`,
		"type|b|-ok|--wait|1":                           `"type","text":"-ok","wait_ms":1000`,
		"type|b|--force=yes":                            `"type","text":"--force=yes"`,
		"type|b|--|--json":                              `"type","text":"--json"`,
		"type|b|--|-":                                   `"type","text":"-"`,
		"type|b|-":                                      `"type","text":"piped\n"`,
		"type|b":                                        `"type","text":"piped\n"`,
		"key|b|ctrl+a|Delete|-":                         `"key","keys":"ctrl+a Delete -"`,
	} {
		t.Run(line, func(t *testing.T) {
			d := newFakeDaemon(t, replies{actionsRoute: api.Commit{ID: "c1"}})
			d.runWith(strings.NewReader("piped\n"), nil, desktopArgs(line)...).want(t, transcript{stdout: "c1\n"})
			d.wantCall(actionsRoute + ` {"action":` + want + "}")
		})
	}
}

func TestBadDesktopActionsReachNoDaemon(t *testing.T) {
	d := newFakeDaemon(t, nil)
	for line, want := range map[string]string{
		"clik|b":                               "clik",
		"click":                                "BRANCH is missing",
		"click|b|100":                          `"100" is not a point`,
		"click|b|-1,5":                         `"-1,5" is not a point`,
		"click|b|1.5,2":                        "is not a point",
		"click|b|1,99999999999999999999":       "is not a point",
		"click|b|":                             "X,Y is empty",
		"click|b|1,2|3,4":                      "2 points",
		"click|b|--clicks|4":                   "cannot click 4 times",
		"click|b|--buton|left":                 "unknown flag: --buton",
		"click|b|--hold|crtl":                  "names no key",
		"click|b|--wait|2m":                    "cannot wait",
		"click|b|-o":                           "-o needs a value",
		"click|b|-o|-|--json":                  "--json does not go with -o -",
		"click|b|-o|/no/such/folder/a.png":     "cannot write",
		"move|b":                               "X,Y is missing",
		"drag|b":                               "one point or two",
		"scroll|b|100,200":                     "how far to scroll is missing",
		"scroll|b|100|200":                     "End with how far",
		"scroll|b|up|-3":                       "not both",
		"scroll|b|0":                           "cannot scroll",
		"scroll|b|-101":                        "cannot scroll",
		"type|b":                               "standard input is empty",
		"type|b|":                              "TEXT is empty",
		"type|b|two|words":                     "Put quotes",
		"type|b|--jsno|text":                   "how the flags are spelt",
		"type|b|\xff":                          "not UTF-8",
		"type|b|\x1b":                          "control character",
		"key|b":                                "KEY is missing",
		"key|b|Entr":                           "names no key",
		"screenshot|b|a.png":                   "write -o FILE",
		"screenshot|b|--peek":                  "Add -o FILE",
		"screenshot|b|--peek|-o|-|--meta|k=v":  "--meta does not go with --peek",
		"type|b|" + strings.Repeat("a", 10001): "too many",
	} {
		d.run(desktopArgs(line)...).wantFailure(t, 1, want, "[invalid_request]")
	}
	d.runWith(strings.NewReader(strings.Repeat("y\n", 1<<20)), nil, desktopArgs("type|b")...).wantFailure(t, 1, "too long")
	for _, line := range []string{"type|--help", "scroll|b|-h", "screenshot|--peek|--help"} {
		if got := d.run(desktopArgs(line)...); got.code != 0 || !strings.Contains(got.stdout, "Usage:") {
			t.Errorf("%s gave %#v", line, got)
		}
	}
}

func TestScreenshotsAreSaved(t *testing.T) {
	routes := replies{
		actionsRoute:                        api.Commit{ID: "c1"},
		"GET /v1/refs/c1/screenshot":        servePicture("after"),
		"GET /v1/refs/b~1/screenshot":       servePicture("before"),
		"GET /v1/branches/b/desktop/screen": servePicture("live"),
	}
	d, file := newFakeDaemon(t, routes), filepath.Join(t.TempDir(), "a.png")
	wantFile := func(want string) {
		t.Helper()
		if got, err := os.ReadFile(file); string(got) != want {
			t.Errorf("the file has %q, %v; want %q", got, err, want)
		}
	}
	d.run("desktop", "key", "b", "a", "-o", "-").want(t, transcript{stdout: "after", stderr: "c1\n"})
	d.run("desktop", "save", "b~1", "-").want(t, transcript{stdout: "before"})
	d.run("desktop", "screenshot", "b", "--peek", "-o", file).want(t, transcript{stdout: "Wrote 4 B to " + file + ".\n"})
	wantFile("live")
	if got := decodeJSON[api.Commit](t, d.run("--json", "desktop", "screenshot", "b", "-o", file).stdout); got.ID != "c1" {
		t.Errorf("got commit %q", got.ID)
	}
	wantFile("after")

	d = newFakeDaemon(t, replies{actionsRoute: api.Commit{ID: "c2"}, "GET /v1/refs/c2/screenshot": api.Errorf(api.CodeNotFound, "gone")})
	d.run("desktop", "click", "b", "-o", file).wantFailure(t, 1, "the action is commit c2", "ramet desktop save c2")
	wantFile("after")
}
