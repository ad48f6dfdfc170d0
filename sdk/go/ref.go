package ramet

import (
	"net/url"
	"reflect"
	"strconv"
	"strings"

	"github.com/ramet-vm/ramet/api"
)

// Ref names something in a call. It is an id or a name as a string, or a value that another call
// returned, or a pointer to such a value: a branch, commit, tag, exec, image, volume, secret, SSH
// key, webhook, delivery, org or key. A Result stands for its commit.
//
// A machine that starts from an api.Commit takes the settings of the branch by way of which the commit
// was found. With only the commit's id, it takes those of the branch that made the commit.
type Ref = any

// idOf returns the name that the API has for a Ref, or "" for a value that is not a Ref.
func idOf(ref Ref) string {
	value := reflect.Indirect(reflect.ValueOf(ref))
	if !value.IsValid() {
		return ""
	}
	switch ref := value.Interface().(type) {
	case string:
		return ref
	case int:
		return strconv.Itoa(ref)
	case Result:
		return ref.CommitID
	case api.Tag, api.Image, api.Volume, api.VolumeMount, api.Secret:
		return value.FieldByName("Name").String()
	case api.SSHKey:
		return ref.Fingerprint
	}
	// Every other reply goes by its ID, so a new type of reply needs no case above.
	if value.Kind() == reflect.Struct {
		if id := value.FieldByName("ID"); id.Kind() == reflect.String {
			return id.String()
		}
	}
	return ""
}

// startOf is idOf for a call that starts a machine, or that passes on a machine's settings.
func startOf(ref Ref) string {
	if pointer, ok := ref.(*api.Commit); ok && pointer != nil {
		ref = *pointer
	}
	if commit, ok := ref.(api.Commit); ok && commit.Via != "" {
		return api.RefVia(commit.Via, commit.ID)
	}
	return idOf(ref)
}

func errEmptyRef() error {
	return api.Errorf(api.CodeInvalidRequest, "an id or a name is empty").
		WithHint("Check that the command which should have printed it succeeded.")
}

// route returns the path under /v1 with the given segments, each of which may be any text.
func route(segments ...Ref) string {
	var path strings.Builder
	path.WriteString("/v1")
	for _, s := range segments {
		// Dots are escaped so that "." and ".." stay names.
		path.WriteString("/" + strings.ReplaceAll(url.PathEscape(idOf(s)), ".", "%2E"))
	}
	return path.String()
}
