package e2e

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/ramet-vm/ramet/api"
)

// suite is sdk/conformance/scenarios.yaml, whose README explains it.
type suite struct {
	Calls     map[string]string
	Scenarios []struct {
		Name  string
		Steps []step
	}
}

type step struct {
	Call, On, Save, Error, Do string
	With                      map[string]any
	Want, Progress            any
}

type sdkRequest struct {
	On      string         `json:"on"`
	Call    string         `json:"call"`
	Args    []any          `json:"args"`
	Options map[string]any `json:"options"`
	Save    string         `json:"save,omitempty"`
}

type sdkReply struct {
	Value    any        `json:"value"`
	Error    *api.Error `json:"error"`
	Progress []any      `json:"progress"`
}

// built returns a path in the folder where `make sdks` installs the packages.
func built(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("..", "build", path))
	if _, missing := os.Stat(path); err != nil || missing != nil {
		t.Fatalf("run `make sdks` first: %v", missing)
	}
	return path
}

func TestConformance(t *testing.T) {
	onlyInTestAll(t, "needs the SDKs, which `make sdks` builds")
	heavy(t)
	t.Parallel()
	var s suite
	text, err := os.ReadFile("../sdk/conformance/scenarios.yaml")
	check(t, err)
	check(t, yaml.Unmarshal(text, &s))
	for name, driver := range map[string]func(*testing.T) func(sdkRequest) sdkReply{
		"go": func(t *testing.T) func(sdkRequest) sdkReply {
			return (&goDriver{T: t, calls: s.Calls, saved: map[string]any{}}).call
		},
		"python": func(t *testing.T) func(sdkRequest) sdkReply {
			return startDriver(t, built(t, "venv/bin/python"), "../sdk/conformance/driver.py")
		},
		"python-async": func(t *testing.T) func(sdkRequest) sdkReply {
			return startDriver(t, built(t, "venv/bin/python"), "../sdk/conformance/driver.py", "--async")
		},
		"typescript": func(t *testing.T) func(sdkRequest) sdkReply {
			return startDriver(t, "node", built(t, "node/driver.mjs"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newFastHost(t)
			p := newFaultyProxy(h)
			folder := t.TempDir()
			check(t, os.WriteFile(filepath.Join(folder, "note"), []byte("one"), 0o644))
			saved := map[string]any{
				"url": p.URL, "home": h.home, "binary": plain, "display": display,
				"folder": folder, "absent": filepath.Join(t.TempDir(), "absent"),
			}
			r := &runner{host: h, proxy: p, calls: s.Calls, sdk: driver(t), saved: saved}
			for _, scenario := range s.Scenarios {
				for i, step := range scenario.Steps {
					if err := r.run(step); err != nil {
						t.Fatalf("%s, step %d, %s: %v", scenario.Name, i+1, step.Call, err)
					}
				}
			}
			p.wantEveryRoute()
		})
	}
}

func startDriver(t *testing.T, program string, args ...string) func(sdkRequest) sdkReply {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = t.Output()
	in, err := cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	// The end of the test has killed the driver, so its exit status says nothing.
	t.Cleanup(func() { _ = cmd.Wait() })
	replies := json.NewDecoder(bufio.NewReader(out))
	return func(r sdkRequest) (reply sdkReply) {
		check(t, json.NewEncoder(in).Encode(r))
		if err := replies.Decode(&reply); err != nil {
			t.Fatalf("the driver ended at %+v: %v", r, err)
		}
		return reply
	}
}

type runner struct {
	*host
	proxy *faultyProxy
	calls map[string]string
	sdk   func(sdkRequest) sdkReply
	saved map[string]any
}

func (r *runner) run(s step) error {
	if s.Do == "crash" {
		r.crash()
	}
	if s.Do != "" {
		r.proxy.silent.Store(s.Do == "silent")
		return nil
	}
	signature, known := r.calls[s.Call]
	if !known {
		return fmt.Errorf("it is not among the calls")
	}
	req := sdkRequest{On: s.On, Call: s.Call, Save: s.Save, Args: []any{}, Options: r.expand(s.With, true).(map[string]any)}
	if req.On == "" {
		req.On = "client"
	}
	positional, _, _ := strings.Cut(signature, "/")
	for name := range strings.FieldsSeq(positional) {
		if value, given := req.Options[name]; given {
			req.Args = append(req.Args, value)
			delete(req.Options, name)
		}
	}
	reply := r.sdk(req)
	r.saved[s.Save] = reply.Value
	if reply.Error != nil || s.Error != "" {
		if reply.Error == nil || string(reply.Error.Code) != s.Error {
			return fmt.Errorf("got %.500s; want the error %q", recode[json.RawMessage](r, reply), s.Error)
		}
		reply.Value = recode[any](r, reply.Error)
	}
	return errors.Join(r.compare(reply.Value, s.Want), r.compare(reply.Progress, s.Progress))
}

// compare fails unless a value holds what a step wants, which is nil for anything.
func (r *runner) compare(got, wanted any) error {
	if want := recode[any](r, r.expand(wanted, false)); want != nil && !holds(got, want) {
		return fmt.Errorf("\ngot  %s\nwant %s", recode[json.RawMessage](r, got), recode[json.RawMessage](r, want))
	}
	return nil
}

// recode returns what a value is as a T, by way of JSON.
func recode[T any](t testing.TB, value any) (out T) {
	text, err := json.Marshal(value)
	check(t, err)
	check(t, json.Unmarshal(text, &out))
	return out
}

// expand fills in what was saved. In an argument, an object stays the driver's own.
func (r *runner) expand(value any, argument bool) any {
	switch value := value.(type) {
	case []any:
		items := []any{}
		for _, item := range value {
			items = append(items, r.expand(item, argument))
		}
		return items
	case map[string]any:
		fields := map[string]any{}
		for name, field := range value {
			fields[name] = r.expand(field, argument)
		}
		if text, ok := fields["$bytes"].(string); ok {
			fields["$bytes"] = base64.StdEncoding.EncodeToString([]byte(text))
			if !argument {
				return fields["$bytes"]
			}
		} else if encoded, ok := fields["$base64"]; ok {
			return map[string]any{"$bytes": encoded}
		}
		return fields
	case string:
		if path, ok := strings.CutPrefix(value, "$"); ok {
			return r.lookUp(path, argument)
		}
	}
	return value
}

func (r *runner) lookUp(path string, argument bool) any {
	found := any(r.saved)
	ref := []any{}
	for name := range strings.SplitSeq(path, ".") {
		if i, err := strconv.Atoi(name); err == nil {
			found = found.([]any)[i]
			ref = append(ref, i)
			continue
		}
		found = found.(map[string]any)[name]
		ref = append(ref, name)
		if found == nil {
			r.Fatalf("nothing is saved as %s", path)
		}
	}
	if _, object := found.(map[string]any); object && argument {
		return map[string]any{"$ref": ref}
	}
	return found
}

func holds(got, want any) bool {
	switch want := want.(type) {
	case []any:
		items, ok := got.([]any)
		for i := 0; i < len(want) && ok; i++ {
			ok = i < len(items) && holds(items[i], want[i])
		}
		return ok && len(items) == len(want)
	case map[string]any:
		for name, field := range want {
			fields, _ := got.(map[string]any)
			ok := holds(fields[name], field)
			printed, events := gather(got)
			switch name {
			case "$not":
				ok = got != nil && got != "" && !holds(got, field)
			case "$has":
				items, _ := got.([]any)
				ok = slices.ContainsFunc(items, func(item any) bool { return holds(item, field) })
			case "$png":
				encoded, _ := got.(string)
				picture, err := png.Decode(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
				ok = err == nil && fmt.Sprintf("%dx%d", picture.Bounds().Dx(), picture.Bounds().Dy()) == field
			case "$printed":
				ok = printed == field
			case "$events":
				ok = holds(events, field)
			}
			if !ok {
				return false
			}
		}
		return true
	}
	return reflect.DeepEqual(got, want)
}

// gather reads a list of frames or notices.
func gather(list any) (printed string, events []any) {
	items, _ := list.([]any)
	for _, item := range items {
		fields, _ := item.(map[string]any)
		if event, ok := fields["event"].(map[string]any); ok {
			events = append(events, event["type"])
		}
		if frame, ok := fields["frame"].(map[string]any); ok {
			fields = frame
		}
		encoded, _ := fields["data"].(string)
		data, _ := base64.StdEncoding.DecodeString(encoded)
		printed += string(data)
	}
	return printed, events
}
