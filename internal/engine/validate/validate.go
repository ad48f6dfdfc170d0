// Package validate refuses names, labels, variables and commands that Ramet cannot take. Each
// function returns nil, or an *api.Error that says what is wrong and what is allowed.
package validate

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

const (
	maxNameBytes  = 128
	maxKeyBytes   = 256
	maxLabels     = 64
	maxLabelBytes = 1024
	maxEnvBytes   = 256 << 10
	maxPathBytes  = 4095
	// maxArgBytes is Linux's limit for each argument and each variable.
	maxArgBytes = 128<<10 - 1
)

var namePattern = regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_./@+-]*$`)

// Name checks the name of a branch or a tag, which must not look like another form of a ref.
func Name(name string) error {
	const shortID = 12
	switch {
	case len(name) > maxNameBytes || !namePattern.MatchString(name):
		return fault.Invalid("%.200q cannot be a name", name).
			WithHint("Use up to %d letters, digits and _ . / @ + -, and start with a letter or a digit.", maxNameBytes)
	case catalog.CommitID.Digits(name) >= shortID || catalog.BranchID.Digits(name) > 0 || catalog.SandboxID.Digits(name) > 0:
		return fault.Invalid("the name %q looks like an id", name).WithHint("Add a word to it.")
	}
	return nil
}

// Tag checks the name of a tag. A tag works as an image, so it must not hide the default image.
func Tag(name string) error {
	if name == image.DefaultName {
		return fault.Invalid("%q names the default image", name).WithHint("Choose another name.")
	}
	return Name(name)
}

var orgPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`)

// Org checks the id of an org.
func Org(id string) error {
	if !orgPattern.MatchString(id) {
		return fault.Invalid("%.200q cannot name an org", id).WithHint("Use up to 63 letters, digits and hyphens.")
	}
	return nil
}

// IsPrintable reports whether s is UTF-8 text without control characters.
func IsPrintable(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}

// IdempotencyKey checks an idempotency key. The empty key, which stands for none, is valid.
func IdempotencyKey(key string) error {
	if len(key) > maxKeyBytes || !IsPrintable(key) {
		return fault.Invalid("%.200q cannot be an idempotency key", key).
			WithHint("Use up to %d bytes of printable text.", maxKeyBytes)
	}
	return nil
}

// Path checks a path in a guest.
func Path(path string) error {
	if len(path) > maxPathBytes || strings.Contains(path, "\x00") {
		return fault.Invalid("%.200q cannot be a path", path).WithHint("Use up to %d bytes, none of them NUL.", maxPathBytes)
	}
	return nil
}

// Port checks the number of a TCP port.
func Port(port int) error {
	if port < 1 || port > 65535 {
		return fault.Invalid("%d is not a port", port).WithHint("Use 1 to 65535.")
	}
	return nil
}

// Branch checks the name, labels and variables of a new branch.
func Branch(row catalog.Branch) error {
	if row.Name != "" {
		if err := Name(row.Name); err != nil {
			return err
		}
	}
	if err := checkLabels(row.Labels); err != nil {
		return err
	}
	return checkEnv(row.Env)
}

// Metadata checks the metadata of a commit.
func Metadata(metadata map[string]string) error {
	if len(metadata) > maxLabels {
		return fault.Invalid("the metadata has %d keys", len(metadata)).WithHint("Use at most %d.", maxLabels)
	}
	return checkPairs("metadata", metadata)
}

// OnlyLabels returns as many of the given pairs as are valid as a branch's labels.
func OnlyLabels(pairs map[string]string) map[string]string {
	labels := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		if len(labels) < maxLabels && checkLabels(map[string]string{key: pairs[key]}) == nil {
			labels[key] = pairs[key]
		}
	}
	return labels
}

func checkLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return fault.Invalid("there are %d labels", len(labels)).
			WithHint("Use at most %d, inherited ones included.", maxLabels)
	}
	return checkPairs("a label", labels)
}

func checkPairs(what string, pairs map[string]string) error {
	for key, value := range pairs {
		if key == "" || strings.Contains(key, "=") || len(key) > maxNameBytes || len(value) > maxLabelBytes || !IsPrintable(key+value) {
			return fault.Invalid("%.200q cannot be %s", key+"="+value, what).
				WithHint("Use printable text: a key of 1 to %d bytes without =, and a value of up to %d.", maxNameBytes, maxLabelBytes)
		}
	}
	return nil
}
