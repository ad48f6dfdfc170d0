package testenv

import (
	"encoding/binary"
	"strings"
	"unicode/utf16"
)

// SavedForms returns a text with LF line ends as several programs save it, by the name of the form.
func SavedForms(text string) map[string]string {
	const mark = "\ufeff"
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	return map[string]string{
		"no last line end":     strings.TrimSuffix(text, "\n"),
		"Notepad":              windows,
		"Notepad, with a mark": mark + windows,
		"PowerShell 5":         inUTF16(binary.LittleEndian, mark+windows),
		"big-endian UTF-16":    inUTF16(binary.BigEndian, mark+text),
	}
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}
