package transfer

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/config/configstore"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
)

// This file has the parts that belong to no service.

// Input names the part that holds the messages and controls which no dispatcher has taken, in order. The bundler
// imports it. The dispatcher adds those that were bundled, and so must be exported first.
const Input = "input"

const (
	configPart, quarantinePart, auditPart = "config", "aside", "audit"

	kindConfigEntry = record.KindPrivate
	kindStreamEntry = record.KindPrivate
)

// Config is the config bucket. It must be the first part, as the others go by it.
func Config() Part { return Part{Name: configPart, Export: exportConfig, Import: importConfig} }

type configEntry struct {
	key   string
	value []byte
}

func (e *configEntry) fields(c record.Codec) {
	c.Text(&e.key)
	c.Bytes(&e.value)
}

func exportConfig(ctx context.Context, s *Source) error {
	stored := configstore.Stored{}
	lost, err := s.Broker.ScanConfig(ctx, stored.Add)
	if err == nil && lost > 0 {
		err = s.Damage("KV_%s: %d of the config's entries cannot be read, so import with --config", s.Broker.Config.Bucket(), lost)
	}
	if err != nil {
		return err
	}
	var unreadable map[string]error
	s.Config, unreadable = stored.Snapshot(s.Broker.Shards)
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		if why := unreadable[key]; why != nil {
			if err := s.Damage("the config's entry %s cannot be read: %v", key, why); err != nil {
				return err
			}
			continue
		}
		s.Write(configPart, Encode(kindConfigEntry, (&configEntry{key, stored[key]}).fields))
	}
	s.Count("route", len(s.Config.RouteNames()))
	s.Count("policy", len(s.Config.PolicyNames()))
	return nil
}

func importConfig(ctx context.Context, t *Target, records iter.Seq[record.Record]) (err error) {
	stored := configstore.Stored{}
	for rec := range records {
		var e configEntry
		if err := Decode(rec, kindConfigEntry, e.fields); err != nil {
			return err
		}
		stored[e.key] = e.value
	}
	t.Config, t.Changes, err = configstore.Restore(ctx, t.Broker.Config, t.Broker.Shards, t.Log, stored, t.Apply)
	for _, change := range t.Changes {
		for _, note := range change.Notes {
			t.Note("The %s %s: %s", change.Kind, change.Name, note)
		}
	}
	return err
}

// Quarantine is the packs that could not be decoded.
func Quarantine() Part {
	return Part{Name: quarantinePart, Export: exportQuarantine, Import: importQuarantine}
}

func (s *Source) quarantine(pack []byte) {
	s.Write(quarantinePart, Encode(kindStreamEntry, func(c record.Codec) { c.Bytes(&pack) }))
	s.Count("undecodable pack", 1)
}

func exportQuarantine(ctx context.Context, s *Source) error {
	return s.Broker.Quarantine.Scan(ctx, 1, func(m broker.Scanned) error {
		s.quarantine(m.Data)
		return nil
	})
}

func importQuarantine(ctx context.Context, t *Target, records iter.Seq[record.Record]) error {
	return importStream(ctx, t.Broker.Quarantine, records)
}

// Audit is the audit log.
func Audit() Part { return Part{Name: auditPart, Export: exportAudit, Import: importAudit} }

func exportAudit(ctx context.Context, s *Source) error {
	if s.Broker.Audit == nil {
		return nil
	}
	return s.Broker.Audit.Scan(ctx, 1, func(m broker.Scanned) error {
		s.Write(auditPart, Encode(kindStreamEntry, func(c record.Codec) { c.Bytes(&m.Data) }))
		s.Count("audit entry", 1)
		return nil
	})
}

func importAudit(ctx context.Context, t *Target, records iter.Seq[record.Record]) error {
	if t.Broker.Audit == nil {
		for range records {
			return broker.ErrNoAudit
		}
	}
	return importStream(ctx, t.Broker.Audit, records)
}

// importStream stores each record's bytes as one entry of an empty stream.
func importStream(ctx context.Context, to *broker.Stream, records iter.Seq[record.Record]) error {
	var c journal.Commit
	for rec := range records {
		if err := Decode(rec, kindStreamEntry, func(codec record.Codec) { codec.Bytes(&c.Data) }); err != nil {
			return err
		}
		c.Seq++
		if err := storeCommit(ctx, to, c); err != nil {
			return err
		}
	}
	return nil
}
