package api

import "time"

// EventType says what happened to a branch.
type EventType string

// The types.
const (
	EventSpawned      EventType = "branch.spawned"
	EventForked       EventType = "branch.forked"
	EventRestored     EventType = "branch.restored"
	EventStateChanged EventType = "branch.state_changed"
	EventCommit       EventType = "commit.created"
)

// EventTypes lists them all.
var EventTypes = []EventType{EventSpawned, EventForked, EventRestored, EventStateChanged, EventCommit}

// Event is a step in a branch's life. It is durable, with all that it names.
type Event struct {
	Seq       uint64    `json:"seq" doc:"Counts from 1 in each branch."`
	Type      EventType `json:"type" doc:"branch.spawned, branch.forked, branch.restored, branch.state_changed or commit.created. More may be added."`
	Time      time.Time `json:"time"`
	Org       string    `json:"org"`
	Branch    string    `json:"branch"`
	Name      string    `json:"name,omitempty" doc:"The branch's."`
	State     State     `json:"state" enum:"running,suspended,hibernated,released" doc:"The branch's, from then on."`
	Previous  State     `json:"previous,omitempty" enum:"running,suspended,hibernated" doc:"The state that a change left."`
	Reason    string    `json:"reason,omitempty" doc:"Why the VM ended, if it was not asked to."`
	CommitID  string    `json:"commit_id" doc:"The branch's head, from then on."`
	Kind      Kind      `json:"kind,omitempty" doc:"Of a new commit, like the fields that follow."`
	OutputSeq uint64    `json:"output_seq,omitempty"`
	ExecID    string    `json:"exec_id,omitempty"`
	ExitCode  *int      `json:"exit_code,omitempty"`
}

// EventPage is a run of a branch's events.
type EventPage struct {
	Items   []Event `json:"items" nullable:"false"`
	NextSeq uint64  `json:"next_seq" doc:"The after_seq of the next page. It equals head_seq on the last one."`
	HeadSeq uint64  `json:"head_seq" doc:"The newest event."`
}

// Subscription asks for all that follows a place in a branch's output and events.
type Subscription struct {
	ID         string `json:"id,omitempty" doc:"The client's name for the subscription. The default is branch."`
	Branch     string `json:"branch"`
	AfterSeq   uint64 `json:"after_seq,omitempty"`
	AfterEvent uint64 `json:"after_event,omitempty"`
	EventsOnly bool   `json:"events_only,omitempty"`
}

// WatchRequest is a client's message on the WebSocket. It has one field.
type WatchRequest struct {
	Subscribe   *Subscription `json:"subscribe,omitempty" doc:"Replaces any that has its id."`
	Unsubscribe string        `json:"unsubscribe,omitempty" doc:"A subscription's id."`
}

// Notice is the daemon's message on the WebSocket. An empty one is a heartbeat.
type Notice struct {
	Subscription string `json:"subscription,omitempty" doc:"Its id."`
	Branch       string `json:"branch,omitempty" doc:"The branch's id, once that is known."`
	Frame        *Frame `json:"frame,omitempty"`
	Event        *Event `json:"event,omitempty"`
	End          bool   `json:"end,omitempty" doc:"The subscription is over: the branch is released, or the client unsubscribed."`
	Error        *Error `json:"error,omitempty" doc:"The subscription is over or, without one, the socket."`
}
