package source

import (
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/intake"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// policyPrefix starts the name of a policy's source, where a route's has the route's name. No name has an "=".
const policyPrefix = "policy="

// commitCommands stores a policy's deliveries, all or none. A command that is wrong is logged and counted, as
// there is no sender to answer. The rest carry their place in the stream, so that a ticket takes each once.
func (r *reader) commitCommands(policy string, deliveries []delivery) error {
	b := r.commands.Batch()
	defer b.Release()
	for _, d := range deliveries {
		err := r.addCommand(b, policy, d.msg, d.meta)
		if err == nil {
			continue
		}
		p := problem.Of(err)
		if p.Status == http.StatusServiceUnavailable {
			return err
		}
		r.in.Refused(p.Code, 1)
		r.refusals.Do(func() {
			r.env.Log.Warn("passed over a command of a source", "policy", policy, "stream", d.meta.Stream, "seq", d.meta.Sequence.Stream, "reason", p.Detail)
		})
	}
	// Otherwise Commit would report the first of them.
	b.Items = slices.DeleteFunc(b.Items, func(item intake.Item) bool { return item.Err != nil })
	return b.Commit(r.working, false)
}

func (r *reader) addCommand(b *intake.Batch, policy string, msg *nats.Msg, meta *nats.MsgMetadata) error {
	c, err := wire.ParseCommandFor(policy, intake.TrimBOM(msg.Data))
	if err != nil {
		return err
	}
	c.Source = wire.SourcePosition{
		Stream: crc32.ChecksumIEEE(fmt.Append(nil, policy, " ", meta.Stream)), Seq: meta.Sequence.Stream, Stored: meta.Timestamp.UnixNano(),
	}
	return b.Command(r.working, &c)
}
