package bundler

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/record"
)

// takeEvent splits the event at s.read into its subscribers' queues. Each copy points to the one record.
func (s *stage) takeEvent(now time.Time, rec record.Record) error {
	ev := &s.event
	defer func() { // or it would keep its pack in memory
		clear(ev.Copies)
		*ev = record.TopicEvent{Copies: ev.Copies}
	}()
	if err := ev.Decode(rec, &s.decoder); err != nil {
		return err
	}
	size := 0
	for _, c := range ev.Copies {
		size += ev.MemberSize(c)
	}
	if size > record.MaxEventMembers {
		return fmt.Errorf("its %d copies take %d bytes, and those of one record may take %d", len(ev.Copies), size, record.MaxEventMembers)
	}
	// A cursor cannot lie within a record, so no commit may be written until all the copies are queued.
	s.makeRoom(size)
	body := record.Location{Seq: s.read.Seq, Offset: s.read.Offset, Size: len(rec)}
	for i, c := range ev.Copies {
		to := destination{c.Route, ev.To}
		if !s.replay.committed(to, s.read, i) {
			m := message{member: s.encode(ev.MemberOf(c, body)), origin: s.read, copy: i, size: ev.MemberSize(c), input: len(rec) / len(ev.Copies)}
			s.add(now, to, m, len(rec)-ev.ListSize, ruleFor(s.route(c.Route)))
		}
	}
	return nil
}
