package validate

import (
	"path"
	"regexp"
	"strings"

	"github.com/ramet-vm/ramet/internal/engine/fault"
)

var volumePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)

// Volume checks the name of a user's volume. Ramet's own volumes have a slash in their names.
func Volume(name string) error {
	if len(name) > maxNameBytes || !volumePattern.MatchString(name) {
		return fault.Invalid("%.200q cannot name a volume", name).
			WithHint("Use up to %d ASCII letters, digits and _ . -, and start with a letter or a digit.", maxNameBytes)
	}
	return nil
}

// MountPoint checks the folder at which a volume is to be attached.
func MountPoint(folder string) error {
	if err := Path(folder); err != nil {
		return err
	}
	if !path.IsAbs(folder) || !IsPrintable(folder) {
		return fault.Invalid("a volume cannot be attached at %.200q", folder).WithHint("Give an absolute path, such as /data.")
	}
	top, _, _ := strings.Cut(path.Clean(folder)[1:], "/")
	if top == "" || top == "dev" || top == "proc" || top == "sys" {
		return fault.Invalid("a volume cannot be attached at %.200q", folder).
			WithHint("Choose a folder other than /, and outside /dev, /proc and /sys.")
	}
	return nil
}
