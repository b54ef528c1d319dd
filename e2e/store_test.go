package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

const namespace = wire.DefaultNamespace

func TestJunkPackIsSetAsideAndHarmsNothing(t *testing.T) {
	t.Parallel()
	r, notices := harness.Receive(t), harness.Receive(t)
	s := harness.Serve(t, harness.Options{
		Args: []string{"--shards", "1"}, Config: "routes:\n" + route("hook", "", "", r) + route("notices", "", "", notices) + harness.Ladder,
	})
	js, ctx := harness.Connect(t, s.NATSURL), harness.Patience(t)
	rec := func(kind record.Kind, body string) []byte {
		var e record.Encoder
		start := e.Begin(kind)
		e.Raw([]byte(body))
		e.End(start)
		return record.Pack{Records: e.Encoded()}.Encode()
	}
	whole := rec(record.KindMessage, "some body")
	junk := [][]byte{
		[]byte("hello"), []byte(`{"route": "hook", "payload": 1}`), {}, {0xc6, 0xff, 0xff, 0xff, 0xff}, whole[:len(whole)-3],
		rec(record.KindMessage, "\xc1"), rec(record.KindCommand, "\xc1"), rec(record.KindControl, "\xc1"), rec(record.KindPrivate, ""),
	}
	var ids []string
	for i, pack := range junk {
		for _, log := range []protocol.Log{protocol.LogMain, protocol.LogCommands} {
			_, err := js.Publish(ctx, protocol.LogSubject(namespace, log, 0), pack)
			harness.Must(t, err)
		}
		ids = append(ids, harness.Accept(t, s.API, harness.Message{Route: "hook", ID: fmt.Sprint("after-", i)})...)
		harness.Must(t, s.Command(ctx, wire.Command{Action: wire.ActionOpen, Policy: "ladder", Key: fmt.Sprint("after-", i)}))
	}
	harness.Drained(t, s.API, "hook", r, ids)
	harness.CheckLadder(t, s.API, js, notices, len(junk))

	harness.Must(t, s.Stop())
	restart(t, s)
	deliver(t, s, r, "hook", "after a restart")
	aside, err := harness.Connect(t, s.NATSURL).Stream(ctx, namespace.Name("aside"))
	harness.Must(t, err)
	if kept := aside.CachedInfo().State.Msgs; kept != uint64(2*len(junk)) || !strings.Contains(s.Log(), "aside") {
		t.Errorf("%d packs were set aside, want %d, and the log to say so", kept, 2*len(junk))
	}
}

func TestNewerFormatHaltsItsShardLoudly(t *testing.T) {
	t.Parallel()
	const shards = 4
	stuck, free := harness.Receive(t), harness.Receive(t)
	if protocol.Shard("stuck", shards) == protocol.Shard("free", shards) {
		t.Fatal("the two routes share a shard")
	}
	s := harness.Serve(t, harness.Options{Config: "routes:\n" + route("stuck", "", "", stuck) + route("free", "", "", free)})
	js, ctx, shard := harness.Connect(t, s.NATSURL), harness.Patience(t), protocol.Shard("stuck", shards)
	newer := record.Pack{Records: record.Marker()}.Encode()
	newer[0] = record.FormatVersion + 1
	ack, err := js.Publish(ctx, protocol.LogSubject(namespace, protocol.LogMain, shard), newer)
	harness.Must(t, err)

	harness.Unready(t, s, fmt.Sprintf("bundler of shard %d: halted", shard))
	harness.Unready(t, s, "upgrade")
	harness.Accept(t, s.API, harness.Message{Route: "stuck", ID: "behind it"})
	deliver(t, s, free, "free", "on another shard")
	main, err := js.Stream(ctx, ack.Stream)
	harness.Must(t, err)
	if _, err := main.GetMsg(ctx, ack.Sequence); err != nil || len(stuck.Requests()) != 0 {
		t.Errorf("the pack was passed over: %d requests, %v", len(stuck.Requests()), err)
	}
	harness.Must(t, harness.Poll(ctx, func() error {
		if status := run(t, s, "status"); !strings.Contains(status, "upgrade") || !strings.Contains(s.Log(), "level=ERROR") {
			return fmt.Errorf("the log or the status is silent about it:\n%s", status)
		}
		return nil
	}))
}

func TestFullStoreRefusesDrainsAndRecovers(t *testing.T) {
	t.Parallel()
	fillAndDrain(t, harness.Options{Args: []string{"--max-store", "32MiB"}}, 32<<20)
}

// fillAndDrain sends to a receiver that is held up until Sluice refuses, and then lets it go, three times over.
func fillAndDrain(t *testing.T, o harness.Options, limit int64) {
	r, other := harness.Receive(t), harness.Receive(t)
	o.Config = fmt.Sprintf("routes:\n  bulk: { bundle: { max_messages: 50 }, connectors: [{ name: hook, http: { url: %q, timeout: 2m } }] }\n", r.URL) +
		route("other", "", "", other)
	s := harness.Serve(t, o)
	const batch, size = 50, 8 << 10
	var ids []string
	for round := range 3 {
		release := make(chan struct{})
		r.Script(func(harness.Request) harness.Answer { return harness.Answer{Hold: release} })
		for taken := int64(0); ; taken += batch * size {
			messages := harness.Numbered("bulk", fmt.Sprint(len(ids), "-"), batch)
			for i := range messages {
				messages[i].Payload = strings.Repeat("x", size)
			}
			if taken == 0 { // it takes work again by itself
				ids = append(ids, harness.Accept(t, s.API, messages...)...)
				continue
			}
			accepted, err := s.Send(t.Context(), messages...)
			var problem *wire.Problem
			if errors.As(err, &problem) && problem.Status == http.StatusServiceUnavailable && problem.Code != wire.CodeUnconfirmed {
				t.Logf("refused after %d KiB: %v", taken>>10, err)
				break
			}
			if ids = append(ids, accepted...); err != nil || taken > limit {
				t.Fatalf("after %d bytes: %v", taken, err)
			}
		}
		deliver(t, s, other, "other", fmt.Sprint("beside a full route ", round))
		if status, err := s.Status(t.Context()); err != nil || status.Store.Bytes > limit {
			t.Errorf("the store is at %+v, %v", status.Store, err)
		}
		close(release)
		harness.Drained(t, s.API, "bulk", r, ids)
	}
	harness.CheckRepeats(t, r.Requests(), 0)
}

// The payloads stay in the main log, whether they are unread or waiting, and only the dispatcher frees it.
func TestASmallStoreRefusesAndRecoversWithAServiceDown(t *testing.T) {
	t.Parallel()
	const limit, batch, size = 16 << 20, 20, 8 << 10
	r := harness.Receive(t)
	config := "routes:\n" + route("hook", "", "", r)
	s := harness.Serve(t, harness.Options{Config: config, Services: []string{"ingest"}, Args: []string{"--max-store", fmt.Sprint(limit), "--shards", "1"}})
	join := func(service string) {
		harness.Serve(t, harness.Options{Services: []string{service}, NATS: s.NATSURL, Args: []string{"--max-store", fmt.Sprint(limit)}})
	}
	awaitStore := func(what string, ok func(wire.StoreStatus) bool) {
		ctx := harness.Patience(t)
		harness.Must(t, harness.Poll(ctx, func() error {
			status, err := s.Status(ctx)
			if err == nil && !ok(status.Store) {
				err = fmt.Errorf("want %s, but the store is at %+v", what, status.Store)
			}
			return err
		}))
	}
	var ids []string
	sendUntilRefused := func() (taken int64) {
		for {
			messages := harness.Numbered("hook", fmt.Sprint(len(ids), "-"), batch)
			for i := range messages {
				messages[i].Payload = map[string]string{"id": messages[i].ID, "padding": strings.Repeat("x", size)}
			}
			accepted, err := s.Send(t.Context(), messages...)
			var problem *wire.Problem
			if ids = append(ids, accepted...); errors.As(err, &problem) && problem.Status == http.StatusServiceUnavailable && problem.Code != wire.CodeUnconfirmed {
				return int64(len(ids)) * size
			}
			if err != nil || len(ids)*size > limit/2 {
				t.Fatalf("after %d messages: %v", len(ids), err)
			}
		}
	}

	taken := sendUntilRefused()
	awaitStore("all of it unread", func(store wire.StoreStatus) bool { return store.MainLagBytes >= taken && taken > limit/16 })
	join("bundler")
	awaitStore("all of it read, and stored once", func(store wire.StoreStatus) bool {
		return store.MainLagBytes == 0 && store.Bytes >= taken && store.Bytes < taken*5/4
	})
	sendUntilRefused()
	join("dispatcher")
	harness.Drained(t, s.API, "hook", r, ids)
	awaitStore("it cut", func(store wire.StoreStatus) bool { return store.Bytes < limit/16 })
	deliver(t, s, r, "hook", "once it has drained")
}
