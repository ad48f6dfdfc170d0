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

// contents returns the captured output as text. If it is not valid UTF-8, which JSON cannot hold
// exactly, binary has the same bytes. A character that the limit cut in two is dropped.
func (c *capture) contents() (text string, binary []byte) {
	if utf8.Valid(c.data) {
		return string(c.data), nil
	}
	if c.truncated {
		for cut := 1; cut < utf8.UTFMax; cut++ {
			end := len(c.data) - cut
			if !utf8.FullRune(c.data[end:]) && utf8.Valid(c.data[:end]) {
				return string(c.data[:end]), nil
			}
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
	result := execResult{Exec: exec, StdoutTruncated: stdout.truncated, StderrTruncated: stderr.truncated}
	result.Stdout, result.StdoutBase64 = stdout.contents()
	result.Stderr, result.StderrBase64 = stderr.contents()
	return result
}
