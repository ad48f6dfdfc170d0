package cli

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/bench"
)

const jsonHelp = `With --json, standard output holds one JSON value. Only replay and events
differ: they print one value on each line. A list is an array, which is [] when
it is empty, and a command that has no result prints {}. A failure prints
{"error": {"code", "message", "hint"}}, as well as its text on standard error.

Each command's help names what it prints. The list below gives the keys of those
objects. A key marked with ? is left out when it is empty. The parentheses after
a key say which object it holds, and the brackets which objects its array holds.`

// jsonShape is an object that commands print with --json.
type jsonShape struct {
	name string
	// goType gives the keys, so the help cannot fall behind the code.
	goType reflect.Type
	// note says in whole sentences what the names of the keys do not.
	note string
}

func shapeOf[T any](name, note string) jsonShape { return jsonShape{name, reflect.TypeFor[T](), note} }

var jsonShapes = []jsonShape{
	shapeOf[api.Branch]("branch", "The state is creating, running, suspended, hibernated, resuming or released."),
	shapeOf[api.Shape]("shape", ""),
	shapeOf[api.Commit]("commit", "parent is null for a root, and exit_code is null if no command ended. "+
		"rolled_back refers to the history of the ref that you gave. undoes counts the commits that a rollback "+
		"undid. started_at is the start of its command. Only a fleet gives uploaded."),
	shapeOf[api.Fingerprint]("fingerprint", ""),
	shapeOf[api.Exec]("exec", "The state is running, done, interrupted or failed. "+
		"exit_code is null until there is an outcome."),
	shapeOf[execResult]("result", fmt.Sprintf("It holds the first %s of each stream, and replay has the rest. "+
		"A key that ends in _base64 appears only for a stream that is not UTF-8, and holds its exact bytes.",
		formatSize(captureLimit))),
	shapeOf[api.Connection]("connection", "The protocol is tcp, udp or dns."),
	shapeOf[api.FileChange]("change", "change is added, changed or removed. "+
		"omitted is binary or large, and says why there is no patch."),
	shapeOf[api.Diff]("diff", ""),
	shapeOf[api.Blame]("blame", ""),
	shapeOf[api.Bisection]("bisection", "The verdict is found, passes or no_pass. "+
		"first_bad and last_good may be null. good_probe is the probe at --good."),
	shapeOf[api.Probe]("probe", ""),
	shapeOf[api.DryRun]("dry run", ""),
	shapeOf[api.Race]("race", "winner is an index into trials, or null."),
	shapeOf[api.Trace]("trace", ""),
	shapeOf[api.Frame]("frame", "data is in base64."),
	shapeOf[api.Tag]("tag", ""),
	shapeOf[api.File]("file", "The type is file, folder, symlink or other. "+
		"name_bytes and target_bytes appear only for text that is not UTF-8, and are in base64."),
	shapeOf[api.Image]("image", ""),
	shapeOf[api.Egress]("rules", ""),
	shapeOf[api.Refusal]("refusal", ""),
	shapeOf[api.Port]("port", ""),
	shapeOf[api.Secret]("secret", ""),
	shapeOf[api.SSHKey]("SSH key", ""),
	shapeOf[api.Org]("org", ""),
	shapeOf[api.Host]("host", ""),
	shapeOf[api.Key]("API key", ""),
	shapeOf[api.Event]("event", ""),
	shapeOf[api.Webhook]("webhook", ""),
	shapeOf[api.Delivery]("delivery", "The state is pending, delivered or failed."),
	shapeOf[usageResult]("usage", ""),
	shapeOf[usageLine]("usage line", ""),
	shapeOf[api.Collected]("collection", ""),
	shapeOf[api.Inspection]("inspection", ""),
	shapeOf[api.Check]("check", "The status is ok, warn or fail."),
	shapeOf[api.Status]("status", "Only the operator is told pid, home, url, ssh and store. "+
		"The accelerator is kvm or tcg."),
	shapeOf[bench.Report]("benchmark", ""),
	shapeOf[api.Error]("error", ""),
}

// describeJSONShapes returns a list with an item for each of jsonShapes.
func describeJSONShapes() string {
	var list strings.Builder
	for _, shape := range jsonShapes {
		list.WriteString(listItem(fmt.Sprintf("%s: {%s}. %s", shape.name, jsonKeys(shape.goType), shape.note)))
	}
	return strings.TrimSpace(list.String())
}

// jsonKeys lists the keys that encoding/json writes for a struct.
func jsonKeys(object reflect.Type) string {
	var keys []string
	for field := range object.Fields() {
		key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case key == "-":
		case field.Anonymous && key == "":
			keys = append(keys, jsonKeys(field.Type))
		case field.IsExported():
			if strings.Contains(options, "omit") {
				key += "?"
			}
			keys = append(keys, key+describeJSONValue(field.Type))
		}
	}
	return strings.Join(keys, ", ")
}

// describeJSONValue returns what follows a key in the help. For an object, or an array of objects, that
// is the name of its shape, or its keys if it is not one of jsonShapes. For anything else it is "".
func describeJSONValue(value reflect.Type) string {
	format := " (%s)"
	if value.Kind() == reflect.Slice {
		format = " [%s]"
		value = value.Elem()
	}
	if value.Kind() == reflect.Pointer {
		value = value.Elem()
	}
	if value.Kind() != reflect.Struct || value == reflect.TypeFor[time.Time]() {
		return ""
	}
	for _, shape := range jsonShapes {
		if shape.goType == value {
			return fmt.Sprintf(format, shape.name)
		}
	}
	return fmt.Sprintf(format, jsonKeys(value))
}
