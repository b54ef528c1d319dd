package outbox

import "github.com/sluice/sluice/internal/record"

// lane is the queue for one destination. It numbers its items from 1 for as long as the deployment lives.
type lane struct {
	side      bool
	target    int
	afterMain bool // see [Config.AfterMain]

	sent  uint64   // the number of the last item that is stored, or was given up
	taken uint64   // the number of the last item that was put in a batch
	last  uint64   // the last number given out
	queue []queued // sent+1 to last
	bytes int      // of the queue's entries
	busy  bool     // a batch is under way
}

type queued struct {
	entry  *entry
	number uint64
	index  int // among the entry's items
}

func (l *lane) nextNumber() uint64 {
	l.last++
	return l.last
}

func (l *lane) push(q queued) {
	l.queue = append(l.queue, q)
	l.bytes += len(q.entry.record)
}

func (l *lane) pop() *entry {
	e := l.queue[0].entry
	l.queue[0] = queued{}
	l.queue = l.queue[1:]
	if len(l.queue) == 0 {
		l.queue = nil // gives back the memory of a long backlog
	}
	l.sent++
	l.bytes -= len(e.record)
	return e
}

// take returns the next batch, of items that are committed. It is nil if there are none, or while one is under way.
func (l *lane) take(committed uint64) *Batch {
	if l.busy {
		return nil
	}
	most := MaxMainBatch
	if l.side {
		most = MaxSideBatch
	}
	var items []Item
	for _, q := range l.queue[:min(len(l.queue), most)] {
		if q.entry.addedIn > committed || l.afterMain && q.entry.unsent > 1 {
			break
		}
		items = append(items, Item{Body: q.entry.body, Index: q.index})
	}
	if len(items) == 0 {
		return nil
	}
	l.busy, l.taken = true, l.sent+uint64(len(items))
	return &Batch{Side: l.side, Target: l.target, First: l.sent + 1, Items: items}
}

// itemRef is an item's place in its lane. An entry's record is
//
//	count | (lane | number)... | body
type itemRef struct {
	lane   int
	number uint64
}

// maxItemRefSize bounds an encoded itemRef, or their count.
const maxItemRefSize = 12

func (s *itemRef) fields(c record.Codec) {
	record.Number(c, &s.lane)
	record.Number(c, &s.number)
}
