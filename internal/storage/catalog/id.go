package catalog

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// IDKind is the form of one kind of id: a prefix and random hex digits.
type IDKind struct {
	prefix string
	digits int
}

// The kinds of id.
var (
	CommitID   = IDKind{"", 32}
	BranchID   = IDKind{"br-", 16}
	SandboxID  = IDKind{"sb-", 16}
	ExecID     = IDKind{"ex-", 16}
	KeyID      = IDKind{"key-", 16}
	WebhookID  = IDKind{"wh-", 16}
	DeliveryID = IDKind{"msg-", 24}
)

// New returns a new id.
func (k IDKind) New() string {
	random := make([]byte, k.digits/2)
	rand.Read(random)
	return k.prefix + hex.EncodeToString(random)
}

// For returns the id of what an org makes under an idempotency key, so that a
// repeat finds it. Without a key, it is a new one.
func (k IDKind) For(o *Org, key string) string {
	if key == "" {
		return k.New()
	}
	mac := hmac.New(sha256.New, o.Key[:])
	mac.Write([]byte(k.prefix + key))
	return k.prefix + hex.EncodeToString(mac.Sum(nil)[:k.digits/2])
}

// Whole reports whether s has the form of an id.
func (k IDKind) Whole(s string) bool { return k.Digits(s) == k.digits }

// Digits returns how many digits of an id s gives, or 0 if no id starts with s.
func (k IDKind) Digits(s string) int {
	digits, ok := strings.CutPrefix(s, k.prefix)
	if !ok || len(digits) > k.digits || strings.Trim(digits, "0123456789abcdef") != "" {
		return 0
	}
	return len(digits)
}

// bounds returns the first and last ids that start with s. Unlike LIKE, a range
// uses the index on both databases.
func (k IDKind) bounds(s string) (low, high string) {
	given := k.Digits(s)
	if given == 0 {
		return "", ""
	}
	return s + strings.Repeat("0", k.digits-given), s + strings.Repeat("f", k.digits-given)
}

// fewMatches ends a search by prefix. As a parameter, it would have SQLite plan the query each time.
const fewMatches = " LIMIT 4"
