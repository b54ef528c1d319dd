package escalator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configdiff"
	"github.com/sluice/sluice/internal/outbox"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transfer"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/escalator/internal/ladder"
)

// importer writes the escalator's part of a file to the shards on which its tickets now are.
type importer struct {
	target   *transfer.Target
	journals transfer.Journals
	outboxes []*outbox.Outbox
	commands *transfer.Inputs
	outcomes uint32 // so far

	due      *natsDueStream
	position duePosition
	events   []*wire.DueEvent // not stored yet
	decoder  record.Decoder
}

func importPart(ctx context.Context, t *transfer.Target, records iter.Seq[record.Record]) (err error) {
	l := &importer{target: t, commands: t.Inputs(protocol.LogCommands)}
	if err := l.checkRemovedPolicies(records); err != nil {
		return err
	}
	if l.due, err = newNATSDueStream(t.Broker, math.MaxInt64, func() bool { return true }, t.Log); err != nil {
		return err
	}
	defer l.due.close()
	if l.journals, err = t.Journals(ctx, role); err != nil {
		return err
	}
	for _, j := range l.journals {
		l.outboxes = append(l.outboxes, newStage(j.Journal, stageConfig{shards: t.Broker.Shards}).outbox)
	}
	for rec := range records {
		if err := l.importRecord(ctx, rec); err != nil {
			return err
		}
	}
	if err := errors.Join(l.storeEvents(ctx), l.commands.Finish(ctx), l.journals.Finish(ctx)); err != nil {
		return err
	}
	if l.position.floor > 0 {
		t.Note("The stream %s has its due events again, but not the consumers that your programs had on it. "+
			"A new consumer that is to get only later events starts at the sequence %d.", t.Broker.Namespace.DueStream(), l.position.floor+1)
	}
	return nil
}

// checkRemovedPolicies refuses, as an apply does, a config that lacks a policy which has open tickets.
func (l *importer) checkRemovedPolicies(records iter.Seq[record.Record]) error {
	removed := map[string]bool{}
	for _, c := range l.target.Changes {
		if c.Kind == config.KindPolicy && c.Action == configdiff.Removed {
			removed[c.Name] = true
		}
	}
	if len(removed) == 0 {
		return nil
	}
	for rec := range records {
		if !ladder.IsTicket(rec) {
			continue
		}
		if _, policy, _ := ladder.TicketOf(rec, &l.decoder); removed[policy] {
			return fmt.Errorf("the policy %s has open tickets, so the config cannot leave it out", policy)
		}
	}
	return nil
}

func (l *importer) importRecord(ctx context.Context, rec record.Record) error {
	shards := len(l.journals)
	switch d := l.decoder.Reset(rec.Body()); {
	case ladder.IsTicket(rec):
		key, _, err := ladder.TicketOf(rec, d)
		if err != nil {
			return err
		}
		return l.write(ctx, protocol.Shard(key, shards), rec)
	case rec.Kind() == record.KindCommand:
		var c wire.Command
		if err := record.DecodeCommand(d, &c); err != nil {
			return err
		}
		return l.commands.Add(ctx, protocol.TicketOf(&c).Shard(shards), rec)
	case rec.Kind() == kindFollowUp:
		entry := outbox.Entry{SideLanes: []int{followUpLane}, Body: d.Bytes()}
		key := ladder.DecodeOutgoing(d.Reset(entry.Body)).Event.Key
		if d.Err() != nil {
			return d.Err()
		}
		shard := protocol.Shard(key, shards)
		l.outboxes[shard].Add(l.journals[shard].Write(entry.Size()), entry)
		return l.journals[shard].StoreFull(ctx)
	case rec.Kind() == kindDueEvent:
		event := new(wire.DueEvent)
		if err := json.Unmarshal(d.Bytes(), event); err != nil {
			return fmt.Errorf("a due event: %w", err)
		}
		if !wire.ValidName(event.Policy) { // it is part of the subject
			return fmt.Errorf("a due event has the policy %.64q, which is not a name", event.Policy)
		}
		if l.events = append(l.events, event); len(l.events) < outbox.MaxSideBatch {
			return nil
		}
		return l.storeEvents(ctx)
	default:
		// An outcome belongs to no ticket any more, and a report asks every shard, so outcomes are spread round-robin.
		l.outcomes++
		outcome, err := ladder.RenumberOutcome(rec, d, l.outcomes)
		if err != nil {
			return err
		}
		return l.write(ctx, int(l.outcomes)%shards, outcome)
	}
}

func (l *importer) write(ctx context.Context, shard int, rec record.Record) error {
	l.journals[shard].Write(len(rec)).Raw(rec)
	return l.journals[shard].StoreFull(ctx)
}

func (l *importer) storeEvents(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, transfer.WriteTimeout)
	defer cancel()
	l.position, err = storeEvents(ctx, l.due, l.events, l.position)
	l.events = nil
	return err
}
