package queue

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// player runs a script on a queue. An entry is its recipient's letter and a number, such as a1. The words are:
//
//	a1 a1/2 ^a1   push at priority 3, or 2; at the front
//	.  .2         take the next turn, of any priority or up to 2, and send its entry; - is noted if there is none
//	done:a        a's request finishes
//	hold:a:5      a is held until 5
//	defer:5 park  the next turn is deferred until 5, or parked
//	unpark at:5   unpark; advance to 5
//	fail:a        a has failed before
//	new rand:7    send a probe, of the newest or by that random number; with a ! from the least urgent
type player struct {
	*Queue[bool]
	entries []Entry
	names   []string
	sent    []string
}

func play(ordered bool, script string) string {
	p := &player{entries: make([]Entry, 1, 1000), names: []string{""}}
	p.Queue = New[bool](func(id slab.ID) *Entry { return &p.entries[id] })
	p.Ordered = ordered
	for word := range strings.FieldsSeq(script) {
		p.do(word)
	}
	return strings.Join(p.sent, " ")
}

func (p *player) do(word string) {
	word, leastUrgent := strings.CutSuffix(word, "!")
	args := strings.Split(word, ":")
	number, _ := strconv.Atoi(args[len(args)-1])
	switch args[0] {
	case ".":
		p.send(p.Next(4))
	case ".2":
		p.send(p.Next(2))
	case "new", "rand":
		p.send(p.Probe(4, Probe[bool]{leastUrgent, args[0] == "new", uint32(number), func(r *Recipient[bool]) bool { return r.State }}))
	case "done":
		p.Finished(p.Find(args[1]))
	case "hold":
		p.Hold(p.Intern(args[1]), delayq.Instant(number))
	case "fail":
		p.Recipient(p.Find(args[1])).State = true
	case "defer":
		t, _ := p.Next(4)
		p.Defer(t, delayq.Instant(number))
	case "park":
		t, _ := p.Next(4)
		p.Park(t)
	case "unpark":
		p.Unpark()
	case "at":
		p.Advance(delayq.Instant(number), 100)
	default:
		word, front := strings.CutPrefix(word, "^")
		name, priority, _ := strings.Cut(word+"/3", "/")
		serial, _ := strconv.Atoi(name[1:])
		recipient := p.Intern(name[:1])
		p.Refer(recipient, 1)
		p.entries, p.names = append(p.entries, Entry{Serial: uint64(serial), Recipient: recipient}), append(p.names, name)
		p.Push(slab.ID(len(p.entries)-1), int(priority[0]-'0'), End(front))
	}
}

func (p *player) send(t Turn, ok bool) {
	if !ok {
		p.sent = append(p.sent, "-")
		return
	}
	p.Start(t)
	p.Remove(t.Entry)
	p.Refer(t.Recipient, -1)
	p.sent = append(p.sent, p.names[t.Entry])
}

func TestTurns(t *testing.T) {
	for _, c := range []struct {
		name         string
		ordered      bool
		script, want string
	}{
		{"recipients take turns", false, "a1 a2 a3 b4 c5 . . . . . .", "a1 b4 c5 a2 a3 -"},
		{"the most urgent goes first", false, "a1/4 b2 a3/1 . . .", "a3 b2 a1"},
		{"a retry goes ahead of its recipient's backlog", false, "a2 a3 ^a1 . .", "a1 a2"},
		{"a shut window lets only the urgent go", false, "a1 b2/2 .2 .2 .", "b2 - a1"},
		{"a hold is one recipient's", false, "a1 b2 hold:a:5 . . at:4 . at:5 .", "b2 - - a1"},
		{"a hold outlasts its recipient's messages, and never shortens", false, "hold:a:9 hold:a:5 a1 at:5 . at:9 .", "- a1"},
		{"a deferred turn returns on time", false, "a1 b2 defer:5 . . at:5 .", "b2 - a1"},
		{"or when its recipient has news", false, "a1 defer:5 . a2 .", "- a1"},
		{"parked turns return one by one", false, "a1 b2 park park a3 . unpark . . .", "- a1 a3 -"},
		{"order allows one request at a time", true, "a1 a2 b3 . . . done:a .", "a1 b3 - a2"},
		{"the urgent hurry those ahead", true, "b1 a2 a3/1 . done:a . .", "a2 a3 b1"},
		{"but not through a shut window", true, "a1 a2/1 .2 . done:a .2", "- a1 a2"},
		{"what returns under order keeps its place", true, "a1 a4 ^a2 . done:a . done:a .", "a1 a2 a4"},
		{"a probe is the newest of the most urgent", false, "a1/2 b2/2 a3/2 c4 new new", "a3 b2"},
		{"or the least urgent", false, "a1/2 c2 new!", "c2"},
		{"or drawn at random", false, "a1 a2 a3 a4 a5 rand:4 rand:3", "a3 a5"},
		{"and for a recipient that has not failed", false, "a1 b2 b3 fail:b new rand:0", "a1 b2"},
		{"under order it is a head", true, "a1 a2 new new", "a1 -"},
	} {
		if got := play(c.ordered, c.script); got != c.want {
			t.Errorf("%s: %q gives %q, want %q", c.name, c.script, got, c.want)
		}
	}
}

func TestOneTurnInTwentyGoesToEachLessUrgentPriorityInTurn(t *testing.T) {
	script := "n1 n2 l3/4 l4/4 "
	for i := range 70 {
		script += fmt.Sprintf("u%d/1 ", 10+i)
	}
	var others []string
	for i, name := range strings.Fields(play(false, script+strings.Repeat(". ", 60))) {
		if name[0] != 'u' {
			others = append(others, fmt.Sprint(i+1, ":", name))
		}
	}
	if got := strings.Join(others, " "); got != "20:n1 40:l3 60:n2" {
		t.Error(got)
	}
}

func TestARecipientIsForgottenOnceNothingNeedsIt(t *testing.T) {
	p := &player{entries: make([]Entry, 1, 10), names: []string{""}}
	p.Queue = New[bool](func(id slab.ID) *Entry { return &p.entries[id] })
	for _, step := range []struct {
		word  string
		known bool
	}{{"a1", true}, {".", true}, {"hold:a:5", true}, {"done:a", true}, {"at:5", false}} {
		p.do(step.word)
		if (p.Find("a") != 0) != step.known {
			t.Errorf("after %s: known is not %v", step.word, step.known)
		}
	}
}
