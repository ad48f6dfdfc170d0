package catalog

import (
	"time"

	"github.com/ramet-vm/ramet/api"
)

// MidCommand reports whether a commit of a kind and a time is a sleep or a checkpoint that came
// while a later commit's command ran, and so holds a part of that command's work.
// commandStarted is the later commit's StartedAt, which is zero if it has no command.
func MidCommand(kind api.Kind, createdAt, commandStarted time.Time) bool {
	return !kind.IsStep() && !commandStarted.IsZero() && createdAt.After(commandStarted)
}
