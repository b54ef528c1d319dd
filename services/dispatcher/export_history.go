package dispatcher

import (
	"context"
	"iter"
	"math"
	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/internal/transfer"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
	"github.com/sluice/sluice/services/dispatcher/internal/history"
	"github.com/sluice/sluice/services/dispatcher/internal/reporter"
)

// History's part of an export is a run for each shard: its reports and payloads, but not its index.
const (
	historyPart = "history"
	// kindTime has the time of the pack whose records follow, as a payload does not say when it was kept.
	kindTime record.Kind = 120
)

// allHistory keeps everything. The store's next owner trims it to its own limits.
var allHistory = history.Limits{For: 100 * 365 * 24 * time.Hour, Bytes: math.MaxInt64}

// HistoryPart is the history. It must follow [Part], whose export completes it, and whose import it must not read again.
func HistoryPart() transfer.Part {
	var report event.Report
	var d record.Decoder
	return transfer.Part{Name: historyPart, Export: exportHistory, Import: loadHistory, TimeOf: func(rec record.Record) (int64, bool) {
		if rec.Kind() == kindTime {
			return d.Reset(rec.Body()).Int(), true
		}
		_, isReport, _ := report.Decode(rec, &d) // the import finds any error again
		return int64(report.At), isReport
	}}
}

// passReports does what the shard's reporter had yet to, but on the export's logs: it completes the history, and adds
// the notices for on_end and on_health to the input. The reader of that drops those which had been published already.
func (e *exporter) passReports(ctx context.Context, tail *journal.Tail) error {
	src := e.src
	log := func(kind protocol.Log) journal.Log { return src.Log(kind, e.index) }
	reader, err := reporter.Open(ctx, reporter.Config{
		Tail: tail, Bodies: bodies.New(src.Broker.Packs, log(protocol.LogBundles), log(protocol.LogProgress), log(protocol.LogMain)),
		History: history.New(log(protocol.LogHistory), allHistory), Notices: noticeSender(src.MainLogs(), e.index),
		Listener: noListener{}, Now: src.Clock.Now, Log: src.Logger,
	})
	if err == nil {
		_, err = reader.CatchUp(ctx, tail.Last())
	}
	return err
}

type noListener struct{}

func (noListener) Report(string, *event.Report)       {}
func (noListener) Health(string, *event.HealthReport) {}
func (noListener) Stored()                            {}
func (noListener) Discard()                           {}

func exportHistory(ctx context.Context, src *transfer.Source) error {
	for shard := range src.Broker.Shards {
		err := src.Log(protocol.LogHistory, shard).Entries(ctx, func(e journal.Entry) bool {
			from, records, ok := history.Contents(e)
			if len(records) > 0 {
				src.WriteRun(historyPart, shard, transfer.Encode(kindTime, func(c record.Codec) { record.Number(c, &from) }))
				src.WriteRun(historyPart, shard, records)
			}
			for _, rec := range records.From(0) {
				if event.IsReport(rec.Kind()) {
					src.Count("history entry", 1)
				}
			}
			return ok
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// historyLoader writes one new shard's history.
type historyLoader struct {
	*history.Writer
	target *transfer.Target
	// position is the end of the imported journal, which has no reports.
	position history.Position
}

func newHistoryLoader(ctx context.Context, t *transfer.Target, shard int) (*historyLoader, error) {
	ctx, cancel := context.WithTimeout(ctx, transfer.WriteTimeout)
	defer cancel()
	progress, err := journal.Measure(ctx, t.Broker.Log(protocol.LogProgress, shard))
	if err != nil {
		return nil, err
	}
	_, most, err := t.Broker.StoreUsage(ctx)
	if err != nil {
		return nil, err
	}
	limits := allHistory
	if most > 0 { // no owner could keep more
		limits.Bytes = service.DivideStore(most, t.Broker.Shards).History / int64(t.Broker.Shards)
	}
	w, err := history.New(t.Broker.Log(protocol.LogHistory, shard), limits).OpenWriter(ctx)
	return &historyLoader{w, t, history.Position{Commit: progress.Last + 1}}, err
}

func (l *historyLoader) store(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, transfer.WriteTimeout)
	defer cancel()
	return l.Store(ctx, l.target.Clock.Now(), l.position)
}

func loadHistory(ctx context.Context, t *transfer.Target, records iter.Seq[record.Record]) (err error) {
	shards := make([]*historyLoader, t.Broker.Shards)
	for i := range shards {
		shards[i], err = newHistoryLoader(ctx, t, i)
		if err != nil {
			return err
		}
	}
	var (
		report  event.Report
		payload wire.Message
		d       record.Decoder
		at      delayq.Instant
	)
	for rec := range records {
		route, isReport, err := report.Decode(rec, &d)
		switch {
		case isReport:
			at = max(at, report.At)
		case rec.Kind() == kindTime:
			at = max(at, delayq.Instant(d.Reset(rec.Body()).Int()))
			continue
		case rec.Kind() == record.KindMessage:
			err = record.DecodeMessage(d.Reset(rec.Body()), &payload)
			route = payload.Route
		default:
			err = transfer.UnknownKind(rec)
		}
		l := shards[t.Config.Shard(route, len(shards))]
		if err == nil && !l.Fits(len(rec)) {
			err = l.store(ctx)
		}
		switch {
		case err != nil:
			return err
		case isReport:
			l.AddEntry(route, &report, rec)
		default:
			l.AddPayload(&payload, rec)
			l.Pass(at) // or a pack that has only payloads would be as old as the last before it
		}
	}
	for _, l := range shards {
		if err := l.store(ctx); err != nil {
			return err
		}
	}
	return nil
}
