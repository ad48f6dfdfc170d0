package folder

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// The name of a staged file is a prefix, and a fixed number of hex digits.
const (
	temporaryPrefix = ".ramet-sync-"
	temporaryDigits = 16
)

func temporaryName() string {
	return fmt.Sprintf("%s%0*x", temporaryPrefix, temporaryDigits, rand.Uint64())
}

// IsTemporary reports whether a name is that of a staged file. A sync removes such a file if it was
// left behind, so a user's name that only starts in the same way does not count.
func IsTemporary(name string) bool {
	digits, found := strings.CutPrefix(name, temporaryPrefix)
	return found && len(digits) == temporaryDigits && strings.Trim(digits, "0123456789abcdef") == ""
}
