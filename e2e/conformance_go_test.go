package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// goDriver is the Go SDK's driver, as sdk/conformance/README.md describes them.
type goDriver struct {
	*testing.T
	calls map[string]string
	saved map[string]any
	// progress has the messages of the call that is under way.
	progress []any
}

// goExecution is an execution with its one writer of input.
type goExecution struct {
	ramet.Execution
	input io.WriteCloser
}

func (d *goDriver) call(r sdkRequest) sdkReply {
	names := slices.DeleteFunc(strings.Fields(d.calls[r.Call]), func(name string) bool { return name == "/" })
	fields := recode[map[string]any](d, r.Options)
	for i, arg := range recode[[]any](d, r.Args) {
		fields[names[i]] = arg
	}
	nameArgv(fields)
	// The Go SDK takes these two commits by id.
	for _, name := range []string{"from", "good"} {
		if commit, ok := d.native(fields[name]).(api.Commit); ok {
			fields[name] = commit.ID
		}
	}
	fields["shell"] = r.Call == "exec" && len(r.Args) == 1
	for name, value := range maps.Clone(fields) {
		// Structs without JSON tags match a name only without its underscores.
		fields[strings.ReplaceAll(name, "_", "")] = value
	}
	key, _ := fields["idempotency_key"].(string)
	ctx := ramet.WithMetadata(ramet.WithKey(d.Context(), key), recode[map[string]string](d, fields["metadata"]))
	d.progress = nil
	value, err := d.dispatch(ctx, r, names, fields)
	if e, ok := errors.AsType[*api.Error](err); ok {
		return sdkReply{Error: e, Progress: d.progress}
	}
	check(d, err)
	if e, ok := value.(ramet.Execution); ok {
		value = goExecution{e, e.Input(d.Context())}
	}
	d.saved[r.Save] = value
	return sdkReply{Value: d.plain(value), Progress: d.progress}
}

func nameArgv(fields map[string]any) {
	if argv, ok := fields["command"].([]any); ok {
		fields["argv"] = argv
		fields["command"] = nil
	}
}

// command joins a shell line, a list, or an object that has either, with a call's options.
func (d *goDriver) command(given any, options map[string]any) api.ExecRequest {
	fields := maps.Clone(options)
	if own, ok := given.(map[string]any); ok {
		maps.Copy(fields, own)
	} else {
		fields["command"] = given
	}
	nameArgv(fields)
	return recode[api.ExecRequest](d, fields)
}

func (d *goDriver) plain(value any) any {
	switch value := value.(type) {
	case ramet.Result:
		fields := recode[map[string]any](d, value.Exec)
		fields["stdout"] = string(value.Stdout)
		fields["stderr"] = string(value.Stderr)
		fields["stdout_bytes"] = value.Stdout
		return recode[any](d, fields)
	case *ramet.Client, *ramet.Watcher, ramet.Conn, func() []string:
		return nil
	}
	text := recode[json.RawMessage](d, value)
	return recode[any](d, json.RawMessage(bytes.ReplaceAll(text, []byte(`"sandbox":`), []byte(`"sandbox_id":`))))
}

func (d *goDriver) native(value any) any {
	fields, _ := value.(map[string]any)
	if encoded, ok := fields["$bytes"].(string); ok {
		data, err := base64.StdEncoding.DecodeString(encoded)
		check(d, err)
		return bytes.NewReader(data)
	}
	if ref, ok := fields["$at"]; ok {
		return ramet.At(d.native(ref))
	}
	path, ok := fields["$ref"].([]any)
	if !ok {
		return value
	}
	value = d.saved[path[0].(string)]
	for _, index := range path[1:] {
		value = reflect.ValueOf(value).Index(int(index.(float64))).Interface()
	}
	if e, ok := value.(goExecution); ok {
		return e.Execution
	}
	return value
}

func (d *goDriver) dispatch(ctx context.Context, r sdkRequest, names []string, fields map[string]any) (any, error) {
	on := d.saved[r.On]
	number := func(name string) int { return recode[int](d, fields[name]) }
	data, _ := d.native(fields["data"]).(io.Reader)
	switch r.Call {
	case "connect":
		cfg := recode[ramet.Config](d, fields)
		cfg.Silence = time.Duration(number("silence_ms")) * time.Millisecond
		cfg.Patience = time.Duration(number("patience_ms")) * time.Millisecond
		return ramet.NewWithConfig(cfg)
	case "leave":
		// Go has no `with` block. A program there defers one of these calls.
		r.Call = "hibernate"
		if fields["release"] == true {
			r.Call = "release"
		}
	case "read_tree":
		if fields["sparse"] == true {
			r.Call = "read_sparse_tree"
		}
	case "write_file":
		if fields["mode"] == nil {
			fields["mode"] = ramet.KeepMode
		}
	case "take_screenshot", "click", "move_pointer", "drag", "scroll", "type_text", "press_keys":
		verbs := map[string]string{
			"take_screenshot": "screenshot", "move_pointer": "move", "type_text": "type",
			"press_keys": "key",
		}
		fields["action"] = cmp.Or(verbs[r.Call], r.Call)
		r.Call = "act"
	case "get_screenshot", "get_screen":
		r.Call = strings.TrimPrefix(r.Call, "get_")
	case "create_volume":
		if folder, isFolder := fields["source"].(string); isFolder {
			return on.(*ramet.Client).UploadVolume(ctx, fields["name"].(string), folder, fields["keep_owners"] == true,
				func(sent int64) { d.progress = append(d.progress, d.plain(sent)) })
		}
	case "attach_volume":
		fields["name"] = fields["volume"]
	case "find_commits":
		return on.(*ramet.Client).FindCommits(ctx, d.native(fields["ref"]), recode[map[string]string](d, fields["metadata"]))
	case "build":
		return on.(*ramet.Client).Build(ctx, fields["folder"].(string), recode[api.BuildRequest](d, fields),
			func(p api.BuildProgress) { d.progress = append(d.progress, d.plain(p)) })
	case "bisect":
		fields["check"] = d.command(fields["check"], fields)
	case "dry_run":
		return on.(*ramet.Client).DryRun(ctx, d.native(fields["branch"]), recode[api.ExecRequest](d, fields),
			ramet.AllowNetwork(fields["allow_network"] == true))
	case "race":
		var commands []api.ExecRequest
		for _, command := range fields["commands"].([]any) {
			commands = append(commands, d.command(command, fields))
		}
		return on.(*ramet.Client).Race(ctx, d.native(fields["branch"]), commands...)
	case "write":
		return io.Copy(on.(goExecution).input, data)
	case "close_stdin":
		return nil, on.(goExecution).input.Close()
	case "talk":
		return talk(on.(ramet.Conn), data)
	case "take":
		return take(on.(*ramet.Watcher), number("count"))
	case "follow":
		return d.follow(on.(goExecution), number("count")), nil
	case "join":
		return on.(func() []string)(), nil
	}
	return d.invoke(ctx, on, r.Call, names, fields)
}

// invoke calls a method. A struct takes the fields that it has, and any other
// parameter the next of names.
func (d *goDriver) invoke(
	ctx context.Context, on any, call string, names []string, fields map[string]any,
) (value any, err error) {
	var method reflect.Value
	for m, bound := range reflect.ValueOf(on).Methods() {
		if strings.EqualFold(m.Name, strings.ReplaceAll(call, "_", "")) {
			method = bound
		}
	}
	var args []reflect.Value
	var frames *[]api.Frame
	for kind := range method.Type().Ins() {
		arg := reflect.New(kind)
		switch {
		case kind == reflect.TypeFor[context.Context]():
			arg.Elem().Set(reflect.ValueOf(ctx))
		case kind.Kind() == reflect.Func:
			frames = &[]api.Frame{}
			arg.Elem().Set(reflect.ValueOf(func(f api.Frame) error {
				*frames = append(*frames, f)
				return nil
			}))
		case kind.Kind() == reflect.Struct:
			check(d, json.Unmarshal(recode[json.RawMessage](d, fields), arg.Interface()))
		case kind.Kind() == reflect.Interface:
			arg.Elem().Set(reflect.ValueOf(d.native(fields[names[0]])))
			names = names[1:]
		default:
			check(d, json.Unmarshal(recode[json.RawMessage](d, fields[names[0]]), arg.Interface()))
			names = names[1:]
		}
		args = append(args, arg.Elem())
	}
	for _, out := range method.Call(args) {
		if out.Type() == reflect.TypeFor[error]() {
			err, _ = reflect.TypeAssert[error](out)
		} else {
			value = out.Interface()
		}
	}
	if file, ok := value.(io.ReadCloser); ok && strings.HasPrefix(call, "read_") {
		defer file.Close()
		return io.ReadAll(file)
	}
	if frames != nil {
		return *frames, err
	}
	return value, err
}

func talk(conn ramet.Conn, data io.Reader) ([]byte, error) {
	defer conn.Close()
	if data == nil {
		return io.ReadAll(io.LimitReader(conn, 4))
	}
	if _, err := io.Copy(conn, data); err != nil {
		return nil, io.ErrShortWrite
	}
	if err := conn.CloseWrite(); err != nil {
		return nil, io.ErrShortWrite
	}
	return io.ReadAll(conn)
}

func take(w *ramet.Watcher, count int) (notices []api.Notice, err error) {
	for count == 0 || len(notices) < count {
		n, err := w.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		notices = append(notices, n)
	}
	return notices, nil
}

func (d *goDriver) follow(e goExecution, count int) (join func() []string) {
	var begun, ended sync.WaitGroup
	texts := make([]string, count)
	for i := range texts {
		begun.Add(1)
		begin := sync.OnceFunc(begun.Done)
		ended.Go(func() {
			defer begin()
			if _, err := e.Frames(d.Context(), 0, func(f api.Frame) error {
				texts[i] += string(f.Data)
				begin()
				return nil
			}); err != nil {
				texts[i] = err.Error()
			}
		})
	}
	begun.Wait()
	return func() []string {
		ended.Wait()
		return slices.Compact(texts)
	}
}
