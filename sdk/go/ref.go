package ramet

import (
	"net/url"
	"reflect"
	"strconv"
	"strings"

	"github.com/ramet-vm/ramet/api"
)

// Ref is an id or a name as a string, or what a call returned, or a pointer to
// that: a branch, commit, tag, exec, image, secret, SSH key, webhook, delivery,
// org or key. A Result stands for its commit.
type Ref = any

// idOf returns "" for what is no Ref.
func idOf(ref Ref) string {
	v := reflect.Indirect(reflect.ValueOf(ref))
	if !v.IsValid() {
		return ""
	}
	switch ref := v.Interface().(type) {
	case string:
		return ref
	case int:
		return strconv.Itoa(ref)
	case Result:
		return ref.CommitID
	case api.Tag, api.Image, api.Secret:
		return v.FieldByName("Name").String()
	case api.SSHKey:
		return ref.Fingerprint
	case api.Branch, api.Commit, api.Exec, Execution, api.Webhook, api.Delivery, api.Org, api.Key:
		return v.FieldByName("ID").String()
	}
	return ""
}

// route joins path segments, each of which may be any text.
func route(segments ...Ref) string {
	var path strings.Builder
	path.WriteString("/v1")
	for _, s := range segments {
		// Dots are escaped so that "." and ".." stay names.
		path.WriteString("/" + strings.ReplaceAll(url.PathEscape(idOf(s)), ".", "%2E"))
	}
	return path.String()
}
