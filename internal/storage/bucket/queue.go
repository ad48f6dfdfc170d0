package bucket

import (
	"context"
	"path"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	uploadsAtOnce = 16
	retryPeriod   = time.Second
)

// queue is the files that are durable only in the spool.
type queue struct {
	more chan struct{} // holds a token after an add

	mu     sync.Mutex
	files  []*staged // oldest first
	byPath map[string]*staged
	round  *round // the next to end
}

// round is one try at all that waits.
type round struct {
	done chan struct{}
	err  error
}

func newQueue() queue {
	return queue{more: make(chan struct{}, 1), byPath: map[string]*staged{}, round: &round{done: make(chan struct{})}}
}

func (q *queue) add(s *staged) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.files, q.byPath[s.path] = append(q.files, s), s
	select {
	case q.more <- struct{}{}:
	default:
	}
}

func (q *queue) remove(s *staged) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.files = slices.DeleteFunc(q.files, func(other *staged) bool { return other == s })
	delete(q.byPath, s.path)
}

func (q *queue) find(name string) *staged {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.byPath[name]
}

func (q *queue) waiting() []*staged {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.files)
}

// Flush returns once all that was synced before the call is uploaded, or a try has failed.
func (b *Bucket) Flush(ctx context.Context) (err error) {
	q := &b.queue
	for earlier := q.waiting(); ; {
		q.mu.Lock()
		earlier = slices.DeleteFunc(earlier, func(s *staged) bool { return q.byPath[s.path] != s })
		r := q.round
		if q.mu.Unlock(); len(earlier) == 0 {
			return nil
		} else if err != nil {
			return err
		}
		select {
		case <-r.done:
			err = r.err
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-b.life.Done():
			return context.Cause(b.life)
		}
	}
}

// uploadQueued runs until the bucket closes.
func (b *Bucket) uploadQueued() {
	q := &b.queue
	for failing := false; b.life.Err() == nil; {
		var retry <-chan time.Time
		more := q.more
		if failing {
			retry, more = time.After(retryPeriod), nil
		}
		select {
		case <-more:
		case <-retry:
		case <-b.life.Done():
			return
		}
		err := b.uploadAll(q.waiting())
		if err != nil && !failing && b.life.Err() == nil {
			b.cfg.Log.Error("cannot upload, and keep trying", "error", err)
		}
		failing = err != nil
		q.mu.Lock()
		q.round.err = err
		close(q.round.done)
		q.round = &round{done: make(chan struct{})}
		q.mu.Unlock()
	}
}

// uploadAll starts no more uploads after one has failed.
func (b *Bucket) uploadAll(files []*staged) error {
	lanes := map[string][]*staged{}
	for _, s := range files {
		lane := s.path
		if IsLog(s.path) {
			lane = path.Dir(s.path)
		}
		lanes[lane] = append(lanes[lane], s)
	}
	group, healthy := errgroup.WithContext(context.Background())
	group.SetLimit(uploadsAtOnce)
	for _, lane := range lanes {
		group.Go(func() error {
			for i := 0; i < len(lane) && healthy.Err() == nil; i++ {
				v, err := lane[i].upload(b)
				if err != nil {
					return err
				}
				_ = lane[i].finish(b, v, nil) // or the next start uploads it again
				b.queue.remove(lane[i])
			}
			return nil
		})
	}
	return group.Wait()
}
