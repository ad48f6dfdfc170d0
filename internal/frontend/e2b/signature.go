package e2b

import (
	"crypto/sha256"
	"encoding/base64"
	"hash"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// A signed URL lets whoever has it read or write one file, without the sandbox's access token.
// Its signature is a hash of PATH:OPERATION:USER:TOKEN, followed by :EXPIRY if it has one.

func isSigned(r *http.Request) bool { return r.URL.Path == "/files" && r.URL.Query().Has("signature") }

// signerOf returns the sandbox and the grant whose access token made a URL's signature. The URL need
// not name the sandbox, so each of this host's is tried.
func (s *Server) signerOf(method string, query url.Values) (*sandbox, grant, error) {
	operation := "read"
	if method == http.MethodPost {
		operation = "write"
	}
	var expirySuffix string
	if expiry := query.Get("signature_expiration"); expiry != "" {
		seconds, err := strconv.ParseInt(expiry, 10, 64)
		if err != nil || seconds < time.Now().Unix() {
			return nil, grant{}, fail(http.StatusUnauthorized, "the signature has expired")
		}
		expirySuffix = ":" + expiry
	}

	// The part before the token is hashed only once, so that a long path does not cost more with
	// each sandbox. Neither writing to a SHA-256 nor cloning it can fail.
	prefix := sha256.New()
	_, _ = io.WriteString(prefix, query.Get("path")+":"+operation+":"+query.Get("username")+":")
	madeSignature := func(g grant) bool {
		digest, _ := prefix.(hash.Cloner).Clone()
		_, _ = io.WriteString(digest, g.AccessToken+expirySuffix)
		return equalSecrets(query.Get("signature"), "v1_"+base64.RawStdEncoding.EncodeToString(digest.Sum(nil)))
	}
	for _, sb := range s.sandboxes.all() {
		rec := sb.currentRecord()
		if signer, found := rec.findGrant(madeSignature); found {
			return sb, signer, nil
		}
	}
	return nil, grant{}, fail(http.StatusUnauthorized, "the signature is wrong, or its sandbox has ended")
}
