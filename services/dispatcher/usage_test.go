package dispatcher

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

func TestAnswersKeepToTheirShareAndNothingElseGrowsWithFailure(t *testing.T) {
	const messages, answerSize = 2000, 500
	r := newRig(t, telling("retry: { delays: [] }", "a"))
	r.answer = func(q *request) reply {
		a := refused
		a.Detail = fmt.Sprintf("%*s", answerSize, q.ids[0])
		return a
	}
	r.control(record.Control{Action: record.ControlPause, Route: "r"})
	ids := r.send(messages, plain)
	r.run(time.Second)
	before := r.usage()
	r.control(record.Control{Action: record.ControlResume, Route: "r"})
	r.run(24 * time.Hour)
	r.sim.Crash()

	after := r.usage()
	equal(t, "dead", r.route("r").Dead, messages)
	within(t, "growth in the store", after.Bytes-before.Bytes, answerRoom/2-2*answerSize, answerRoom/2)
	within(t, "growth in memory", after.Memory.Bytes-before.Memory.Bytes, 0, 1000)
	answers := map[bool]int{}
	for _, id := range ids {
		f := r.message("r", plain.To, id).LastFailure
		equal(t, "status", f.Status, 400)
		answers[strings.HasSuffix(f.Answer, id)]++
	}
	equal(t, "answers kept", answers[true], answerRoom/2/answerSize)

	r.answer = func(*request) reply { a := refused; a.Detail = strings.Repeat("x", answerSize); return a }
	r.accept(wire.Message{Route: "app", ID: "other", Payload: []byte("1")})
	r.run(time.Second)
	equal(t, "another route's answer", len(r.message("app", "", "other").LastFailure.Answer), answerSize)

	for _, name := range []string{"r", "app"} {
		r.control(record.Control{Action: record.ControlDrop, Route: name, All: true})
	}
	r.run(time.Second)
	left := r.usage()
	equal(t, "bytes, memory and room left", fmt.Sprint(left.Bytes, left.Memory.Bytes, r.shard.env.AnswerRoom), fmt.Sprint(0, 0, answerRoom))
}
