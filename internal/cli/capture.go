package cli

import (
	"unicode/utf8"

	"github.com/ramet-vm/ramet/api"
)

// captureLimit is how much of each stream a JSON result holds.
const captureLimit = 16 << 20

// capture is a writer that keeps the first captureLimit bytes.
type capture struct {
	data      []byte
	truncated bool
}

func (c *capture) Write(p []byte) (int, error) {
	room := captureLimit - len(c.data)
	c.data = append(c.data, p[:min(len(p), room)]...)
	c.truncated = c.truncated || len(p) > room
	return len(p), nil
}

// contents returns what was kept as text and, if text cannot hold it exactly,
// as bytes too. A character that the limit cut in two is dropped.
func (c *capture) contents() (text string, binary []byte) {
	slack := 0
	if c.truncated {
		slack = utf8.UTFMax - 1
	}
	for cut := range slack + 1 {
		kept, rest := c.data[:len(c.data)-cut], c.data[len(c.data)-cut:]
		if !utf8.FullRune(rest) && utf8.Valid(kept) {
			return string(kept), nil
		}
	}
	return string(c.data), c.data
}

// execResult is what exec and attach print with --json.
type execResult struct {
	api.Exec
	Stdout          string `json:"stdout"`
	Stderr          string `json:"stderr"`
	StdoutTruncated bool   `json:"stdout_truncated"`
	StderrTruncated bool   `json:"stderr_truncated"`
	StdoutBase64    []byte `json:"stdout_base64,omitempty"`
	StderrBase64    []byte `json:"stderr_base64,omitempty"`
}

func newExecResult(exec api.Exec, stdout, stderr *capture) execResult {
	r := execResult{Exec: exec, StdoutTruncated: stdout.truncated, StderrTruncated: stderr.truncated}
	r.Stdout, r.StdoutBase64 = stdout.contents()
	r.Stderr, r.StderrBase64 = stderr.contents()
	return r
}
