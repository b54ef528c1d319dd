package health

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/pkg/wire"
)

const (
	announceEvery = time.Second
	// announcementTTL is how long a process's problems are listed after it last announced them.
	announcementTTL = 3 * announceEvery
	// These keep an announcement well within one NATS message.
	maxAnnounced = 100
	maxCause     = 1000
)

// Board gathers the problems of a deployment's processes. They tell each other by core NATS, which works when
// nothing can be stored. A process with no problems sends nothing.
type Board struct {
	monitor *Monitor
	replica string

	mu     sync.Mutex
	others map[string]announcement
}

type announcement struct {
	Replica  string    `json:"replica"`
	Problems []Problem `json:"problems"`
	received time.Time
}

// NewBoard returns a board that knows only of this process until it is Run.
func NewBoard(m *Monitor, replica string) *Board {
	return &Board{monitor: m, replica: replica, others: map[string]announcement{}}
}

// Run announces this process's problems on subject, and listens for those of the others, until ctx ends.
func (b *Board) Run(ctx context.Context, conn *nats.Conn, subject string) error {
	sub, err := conn.Subscribe(subject, b.receive)
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }() // it fails only once the connection is closed
	ticker := time.NewTicker(announceEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
		if problems := b.monitor.Problems(); len(problems) > 0 {
			problems = problems[:min(len(problems), maxAnnounced)]
			for i := range problems {
				problems[i].Cause = wire.Clip(problems[i].Cause, maxCause)
			}
			data, _ := json.Marshal(announcement{Replica: b.replica, Problems: problems}) // it has only text and numbers
			_ = conn.Publish(subject, data)                                               // the next one follows in a second
		}
	}
}

func (b *Board) receive(msg *nats.Msg) {
	a := announcement{received: time.Now()}
	if json.Unmarshal(msg.Data, &a) != nil || a.Replica == b.replica {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropOld()
	b.others[a.Replica] = a
}

func (b *Board) dropOld() {
	maps.DeleteFunc(b.others, func(_ string, a announcement) bool { return time.Since(a.received) > announcementTTL })
}

// Problems describes what is stuck in any process. Work that several report is listed once.
func (b *Board) Problems() (lines []string) {
	listed := map[string]bool{}
	list := func(problems []Problem, where string) {
		for _, p := range problems {
			if !listed[p.Work] {
				listed[p.Work], lines = true, append(lines, p.String()+where)
			}
		}
	}
	list(b.monitor.Problems(), "")
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropOld()
	for _, replica := range slices.Sorted(maps.Keys(b.others)) {
		list(b.others[replica].Problems, " (on "+replica+")")
	}
	return lines
}
