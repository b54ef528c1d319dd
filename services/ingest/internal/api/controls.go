package api

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/intake"
)

const (
	// controlWait is how long a call waits for its stored controls to be carried out. That is time for
	// millions of messages, and less than the CLI and the console wait for an answer.
	controlWait = 10 * time.Second
	// maxControlQueries bounds the questions that one call has open with the dispatchers.
	maxControlQueries = 128
)

var errResultUnknown = errors.New("another owner carried the control out")

// controlSender stores controls, such as a pause or a cancel, and asks the dispatchers what they did.
type controlSender struct {
	env     *service.Env
	routes  routeFinder
	batches *intake.BatchPool
}

// send stores controls, and then asks what they did in all. An error means that they may not be stored.
func (s *controlSender) send(ctx context.Context, controls ...record.Control) (wire.Done, error) {
	batch := s.batches.Batch()
	defer batch.Release()
	for i := range controls {
		controls[i].Token = rand.Text()
		batch.Control(&controls[i])
	}
	if err := batch.Commit(ctx, false); err != nil {
		return wire.Done{}, err
	}
	return s.await(ctx, controls), nil
}

// await adds up what stored controls did. The answer is unconfirmed unless each is known to be done in time.
func (s *controlSender) await(ctx context.Context, controls []record.Control) wire.Done {
	ctx, cancel := context.WithTimeout(ctx, controlWait)
	defer cancel()
	results := make([]protocol.ControlResult, len(controls))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxControlQueries)
	for i, control := range controls {
		group.Go(func() (err error) {
			results[i], err = query.Ask(ctx, s.env.Broker, protocol.QueryControl, s.routes.shardOf(control.Route), control.Token)
			if err == nil && !results[i].Known {
				return errResultUnknown
			}
			return err
		})
	}
	if group.Wait() != nil {
		return wire.Done{}
	}
	done := wire.Done{Confirmed: true}
	for _, result := range results {
		done.Affected += result.Affected
		done.Underway += result.Underway
	}
	return done
}

// controlsFor returns the controls that apply an action to a selection: one, unless it names more messages than one can hold.
func controlsFor(action record.ControlAction, route string, which wire.Selection) (controls []record.Control) {
	for refs := range slices.Chunk(which.Messages, record.MaxControlRefs) {
		controls = append(controls, record.Control{Action: action, Route: route, Refs: refs})
	}
	if len(controls) > 0 {
		return controls
	}
	return []record.Control{{Action: action, Route: route, All: which.All, Tag: which.Tag, To: which.To, Since: which.Since, Until: which.Until}}
}

func statusOf(done wire.Done) int {
	if done.Confirmed {
		return http.StatusOK
	}
	return http.StatusAccepted
}
