package catalog

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// IDKind is the form of one kind of id: a prefix, and then a fixed number of lower-case hex digits.
type IDKind struct {
	prefix string
	digits int
}

// These are the kinds of id.
var (
	CommitID   = IDKind{prefix: "", digits: 32}
	BranchID   = IDKind{prefix: "br-", digits: 16}
	SandboxID  = IDKind{prefix: "sb-", digits: 16}
	ExecID     = IDKind{prefix: "ex-", digits: 16}
	KeyID      = IDKind{prefix: "key-", digits: 16}
	WebhookID  = IDKind{prefix: "wh-", digits: 16}
	DeliveryID = IDKind{prefix: "msg-", digits: 24}
)

// New returns a random id.
func (k IDKind) New() string {
	random := make([]byte, k.digits/2)
	rand.Read(random)
	return k.prefix + hex.EncodeToString(random)
}

// For returns the id for something that an org creates under an idempotency key. The same key gives
// the same id, so a retry finds what the first call created. For an empty key, the id is random.
func (k IDKind) For(o *Org, key string) string {
	if key == "" {
		return k.New()
	}
	return k.prefix + hex.EncodeToString(o.keyedHash(k.prefix + key)[:k.digits/2])
}

// keyedHash returns the HMAC-SHA-256 of text under the org's data key.
func (o *Org) keyedHash(text string) []byte {
	mac := hmac.New(sha256.New, o.Key[:])
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// IsValid reports whether s has the form of a complete id of this kind.
func (k IDKind) IsValid(s string) bool { return k.Digits(s) == k.digits }

// Digits returns how many digits of an id s has, or 0 if no id of this kind can start with s.
func (k IDKind) Digits(s string) int {
	digits, ok := strings.CutPrefix(s, k.prefix)
	if !ok || len(digits) > k.digits || strings.Trim(digits, "0123456789abcdef") != "" {
		return 0
	}
	return len(digits)
}

// bounds returns the lowest and the highest id that start with s. If s has no digits of an id, the
// range holds none. A query for a range uses the index on both databases, which LIKE does not.
func (k IDKind) bounds(s string) (low, high string) {
	given := k.Digits(s)
	if given == 0 {
		return "", ""
	}
	missing := k.digits - given
	return s + strings.Repeat("0", missing), s + strings.Repeat("f", missing)
}

// limitPrefixMatches ends a search by prefix. The limit is part of the query's text, because as a
// parameter it would make SQLite plan the query again at each use.
const limitPrefixMatches = " LIMIT 4"
