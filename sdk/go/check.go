package ramet

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ramet-vm/ramet/api"
)

// checkUTF8 refuses invalid bytes, which encoding as JSON would silently replace.
func checkUTF8(texts ...string) error {
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return api.Errorf(api.CodeInvalidRequest, "%q is not UTF-8", text).
				WithHint("Send raw bytes on standard input, or write them as shell escapes such as $'\\xff'.")
		}
	}
	return nil
}

// checkMaps is checkUTF8 for the keys and values of maps.
func checkMaps(maps ...map[string]string) error {
	for _, pairs := range maps {
		for key, value := range pairs {
			if err := checkUTF8(key, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkCommands is checkUTF8 for all the text of some commands.
func checkCommands(commands ...api.ExecRequest) error {
	var faults []error
	for _, command := range commands {
		faults = append(faults,
			checkMaps(command.Env, command.Metadata),
			checkUTF8(command.Command, command.Cwd, command.User),
			checkUTF8(command.Argv...),
		)
	}
	return errors.Join(faults...)
}

// fitsHeader reports whether a text would arrive unchanged as the value of an HTTP header.
func fitsHeader(text string) bool {
	return text == strings.TrimSpace(text) && !strings.ContainsFunc(text, unicode.IsControl)
}
