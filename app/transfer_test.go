package app

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher"
)

// moving is an embedded store on a test's clock, which can be moved to another folder.
type moving struct {
	t       testing.TB
	clock   *clock.Manual
	options Options
	app     Simulated
	stop    func()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func throwaway(t testing.TB, shards int) Options {
	o := Defaults()
	o.HTTP, o.NATSListen, o.Data, o.Shards, o.Log = "127.0.0.1:0", "", t.TempDir(), shards, slog.New(slog.DiscardHandler)
	return o
}

func (m *moving) simulation() Simulation {
	return Simulation{Clock: m.clock, StandIn: func(wire.Request) *dispatcher.StandInAnswer { return nil }}
}

func startMoving(t testing.TB) *moving {
	m := &moving{t: t, clock: clock.NewManual(time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC))}
	m.options = throwaway(t, 3)
	var err error
	m.options.Config, err = configfile.Parse("config", []byte(`
limits: { vendor: { quota: [2/h] } }
routes:
  sms: { connectors: [{ name: a, limit: vendor, stdout: {} }] }
  pager: { connectors: [{ name: a, stdout: {} }] }
policies:
  support: { levels: [{ after: 90m, name: late, breach: true, notify: [{ route: pager }] }] }`))
	must(t, err)
	m.start()
	return m
}

func (m *moving) start() {
	ctx, cancel := context.WithCancel(context.Background())
	app, err := m.simulation().Start(ctx, m.options)
	must(m.t, err)
	m.app, m.stop = app, func() {
		cancel()
		must(m.t, app.Wait())
	}
	m.t.Cleanup(m.stop)
}

func noProgress(_, _ int64) {}

func (m *moving) export() []byte {
	m.stop()
	var file bytes.Buffer
	_, err := m.simulation().platform().exportStore(m.t.Context(), m.options, &file, false, noProgress)
	must(m.t, err)
	return file.Bytes()
}

func (m *moving) importBytes(ctx context.Context, o Options, file []byte) (Imported, error) {
	f, err := OpenExport(ctx, bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return Imported{}, err
	}
	return m.simulation().platform().importStore(ctx, o, f, noProgress)
}

// move lets a minute pass before the import, and another before the start.
func (m *moving) move(shards int) Imported {
	file := m.export()
	m.options = throwaway(m.t, shards)
	m.clock.Set(m.clock.Now().Add(time.Minute))
	imported, err := m.importBytes(m.t.Context(), m.options, file)
	must(m.t, err)
	m.clock.Set(m.clock.Now().Add(time.Minute))
	m.start()
	return imported
}

// advance moves the clock, and waits until all that is then due has been done.
func (m *moving) advance(d time.Duration) {
	m.clock.Set(m.clock.Now().Add(d))
	must(m.t, m.app.Settle(m.t.Context()))
}

func (m *moving) post(path, format string, args ...any) {
	response, err := http.Post(m.app.URL()+path, "application/json", strings.NewReader(fmt.Sprintf(format, args...)))
	must(m.t, err)
	if response.Body.Close(); response.StatusCode != http.StatusAccepted {
		m.t.Fatalf("POST %s: %s", path, response.Status)
	}
}

func (m *moving) send(ids ...string) {
	for _, id := range ids {
		m.post("/v1/messages", `{"route": "sms", "id": %q, "payload": 1}`, id)
	}
	m.advance(0)
}

func (m *moving) command(action wire.Action, keys ...string) {
	for _, key := range keys {
		m.post("/v1/tickets", `{"action": %q, "policy": "support", "key": %q, "data": {"tier": %q}}`, action, key, key[:1])
	}
	m.advance(0)
}

func get[T any](m *moving, path string) (answer T) {
	response, err := http.Get(m.app.URL() + path)
	must(m.t, err)
	defer response.Body.Close()
	must(m.t, json.NewDecoder(response.Body).Decode(&answer))
	return answer
}

func TestAMoveShiftsNoQuotaAndNoLevel(t *testing.T) {
	t.Parallel()
	m := startMoving(t)
	m.send("1", "2", "3")
	m.command(wire.ActionOpen, "a1")
	m.advance(10 * time.Minute)
	m.move(2)
	m.move(5)
	for _, step := range []struct {
		wait         time.Duration
		sms, notices int64
	}{
		{46*time.Minute - time.Second, 2, 0}, // a second short of the hour
		{time.Minute, 3, 0},
		{29 * time.Minute, 3, 0}, // a second short of the level
		{time.Second, 3, 1},
	} {
		m.advance(step.wait)
		sms, pager := get[wire.RouteStatus](m, "/v1/routes/sms"), get[wire.RouteStatus](m, "/v1/routes/pager")
		if sms.Delivered != step.sms || pager.Delivered != step.notices {
			t.Errorf("at %v, %d messages and %d notices are sent; want %d and %d", m.clock.Now(), sms.Delivered, pager.Delivered, step.sms, step.notices)
		}
	}
}

// fill leaves tickets that have been forgotten, some that are resolved, and one that is open.
func (m *moving) fill() {
	for round := range 3 {
		keys := strings.Fields(fmt.Sprintf("a%d a1%[1]d b%[1]d b1%[1]d", round))
		m.command(wire.ActionOpen, keys...)
		m.advance(time.Duration(round) * time.Hour)
		m.command(wire.ActionResolve, keys...)
		if round < 2 {
			m.advance(40 * 24 * time.Hour)
		}
	}
	m.command(wire.ActionOpen, "c")
	m.send("1", "2", "3")
}

func TestAMoveKeepsTheSLAReport(t *testing.T) {
	t.Parallel()
	const path = "/v1/reports/sla?policy=support&by=data.tier&since=2027-01-01T00:00:00Z"
	m := startMoving(t)
	m.fill()
	want := get[wire.SLAReport](m, path)
	if len(want.Rows) != 2 || want.Rows[0].Resolved != 6 || want.Rows[0].Breached != 2 {
		t.Fatalf("the report is %+v", want)
	}
	for _, shards := range []int{1, 4} {
		if counts := m.move(shards).Counts; counts["SLA record"] != 8 || counts["ticket"] != 5 {
			t.Errorf("the file holds %v", counts)
		}
		if got := get[wire.SLAReport](m, path); !reflect.DeepEqual(got, want) {
			t.Errorf("on %d shards the report is %+v, and was %+v", shards, got, want)
		}
	}
	m.command(wire.ActionResolve, "c")
	m.advance(330 * 24 * time.Hour) // which ends the first round's 400 days
	if got := get[wire.SLAReport](m, path); len(got.Rows) != 3 || got.Rows[0].Resolved != 4 {
		t.Errorf("in the end the report is %+v", got)
	}
}

// FuzzImport changes bytes of a real export and mends its checksums, so that each part's reader meets them.
// It may refuse them, but must neither panic nor hang.
func FuzzImport(f *testing.F) {
	m := startMoving(f)
	m.fill()
	whole := m.export()
	f.Add(uint16(0), []byte{})
	f.Add(uint16(len(whole)/2), []byte{0xff})
	f.Fuzz(func(t *testing.T, at uint16, patch []byte) {
		file := patched(whole, int(at)%len(whole), patch)
		if _, err := m.importBytes(t.Context(), throwaway(t, 1), file); err != nil && bytes.Equal(file, whole) {
			t.Fatal(err)
		}
	})
}

// patched returns a copy of a file with some bytes replaced, and checksums to match.
func patched(whole []byte, at int, patch []byte) []byte {
	file, sum := bytes.Clone(whole), uint32(0)
	copy(file[at:], patch)
	for block := bytes.IndexByte(whole, '\n') + 1; block < len(file); {
		end := block + 8 + int(binary.BigEndian.Uint32(whole[block:]))
		sum = crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), file[block+8:end])
		binary.BigEndian.PutUint32(file[block+4:], sum)
		block = end
	}
	return file
}

func TestAnImportRefusesADueEventThatHasNoSubject(t *testing.T) {
	m := startMoving(t)
	m.fill()
	whole := m.export()
	file := patched(whole, bytes.Index(whole, []byte(`"policy":"support"`)), []byte(`"policy":"sup ort"`))
	if _, err := m.importBytes(t.Context(), throwaway(t, 1), file); err == nil || !strings.Contains(err.Error(), `a due event has the policy "sup ort"`) {
		t.Errorf("the import ended with: %v", err)
	}
}
