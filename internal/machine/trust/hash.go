package trust

import (
	"bytes"
	"crypto/sha1"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"fmt"
	"strings"
)

// subjectHash returns what `openssl x509 -subject_hash` prints for a subject in DER. That is the
// start of the SHA-1 of the subject's parts, with each text in a canonical form.
func subjectHash(subject []byte) (string, error) {
	var parts pkix.RDNSequence
	if _, err := asn1.Unmarshal(subject, &parts); err != nil {
		return "", err
	}
	var canonical []byte
	for _, part := range parts {
		for i, attribute := range part {
			if text, ok := attribute.Value.(string); ok {
				part[i].Value = asn1.RawValue{Tag: asn1.TagUTF8String, Bytes: canonicalText(text)}
			}
		}
		encoded, err := asn1.Marshal(part)
		if err != nil {
			return "", err
		}
		canonical = append(canonical, encoded...)
	}
	sum := sha1.Sum(canonical)
	return fmt.Sprintf("%08x", binary.LittleEndian.Uint32(sum[:])), nil
}

// canonicalText trims and collapses white space, and lowers the case. Both apply only to ASCII.
func canonicalText(text string) []byte {
	words := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\n\v\f\r", r) })
	return bytes.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, []byte(strings.Join(words, " ")))
}
