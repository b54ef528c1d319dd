package ingest_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/config/configstore"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/internal/service/servicetest"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest"
)

const (
	shards = 2
	// patience only bounds a test that has failed.
	patience = 30 * time.Second

	baseConfig = `
routes:
  sms: { connectors: [{ name: a, stdout: {} }] }
  mail: { connectors: [{ name: a, stdout: {} }] }
policies:
  support:
    routing_key: the-key
    levels: [{ after: 8h, name: low }]
`
)

// These tests mostly wait, for a time-out or a lease, so more run at once than there may be cores.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // the command line is parsed later, and wins
	goleak.VerifyTestMain(m)
}

// replica is one ingest, with none of the other services behind it.
type replica struct {
	client
	env     *service.Env
	handler http.Handler
	metrics prometheus.Gatherer
	stop    func()
}

func newEnv(t testing.TB, yaml string) *service.Env {
	t.Helper()
	env, _ := servicetest.Env(t, shards)
	apply(t, env.Config, yaml)
	return env
}

func apply(t testing.TB, store *configstore.Store, yaml string) {
	t.Helper()
	cfg, err := configfile.Parse("test.yaml", []byte(yaml))
	must(t, err)
	_, err = store.Apply(t.Context(), cfg, nil)
	must(t, err)
}

func start(t testing.TB) *replica { return startOn(t, newEnv(t, baseConfig), ingest.Options{}) }

func startOn(t testing.TB, env *service.Env, o ingest.Options) *replica {
	t.Helper()
	r, mounted := &replica{env: env}, make(chan http.Handler, 1)
	o.Mount = func(h http.Handler) { mounted <- h }
	r.stop = servicetest.Run(t, env, func(ctx context.Context, env *service.Env) error {
		r.metrics = env.Metrics.(prometheus.Gatherer)
		return ingest.New(env, o).Run(ctx)
	})
	select {
	case r.handler = <-mounted:
		server := httptest.NewServer(r.handler)
		t.Cleanup(server.Close)
		r.client = client{t: t, url: server.URL}
	case <-time.After(patience):
		t.Fatal("ingest did not start")
	}
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits for what has no event of its own.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	tick := time.NewTicker(5 * time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(patience); !holds(); <-tick.C {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// client checks every answer that it gets against the OpenAPI document.
type client struct {
	t   testing.TB
	url string
}

type response struct {
	t      testing.TB
	status int
	header http.Header
	body   string
}

// do takes a call such as "GET /v1/status", and headers as names and values in turn.
func (c client) do(call, body string, headers ...string) response {
	c.t.Helper()
	return c.stream(call, strings.NewReader(body), headers...)
}

func (c client) stream(call string, body io.Reader, headers ...string) response {
	c.t.Helper()
	method, path, _ := strings.Cut(call, " ")
	req, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, body)
	must(c.t, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := http.DefaultClient.Do(req)
	must(c.t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	must(c.t, err)
	r := response{c.t, resp.StatusCode, resp.Header, string(data)}
	checkAgainstSpec(req, r)
	return r
}

// want checks the status, and that the body has each of the texts.
func (r response) want(status int, texts ...string) response {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("status %d, want %d: %.600s", r.status, status, r.body)
	}
	for _, text := range texts {
		if !strings.Contains(r.body, text) {
			r.t.Errorf("the answer lacks %s: %.2000s", text, r.body)
		}
	}
	return r
}

func decode[T any](r response) (value T) {
	r.t.Helper()
	must(r.t, json.Unmarshal([]byte(r.body), &value))
	return value
}

// stored decodes the records of one kind that a log holds, shard after shard. Like any reader,
// it skips a pack that was stored again because its acknowledgement was late.
func stored[T any](t testing.TB, env *service.Env, log protocol.Log, kind record.Kind, read func(*record.Decoder, *T) error) (all []T) {
	t.Helper()
	for shard := range env.Broker.Shards {
		stream, numbers := env.Broker.Log(log, shard), map[string]uint64{}
		x, err := stream.Extent(t.Context())
		must(t, err)
		for seq := x.Last - x.Entries + 1; seq <= x.Last; seq++ {
			entry, err := stream.Get(t.Context(), seq)
			if errors.Is(err, journal.ErrNotFound) {
				continue
			}
			must(t, err)
			pack, err := record.DecodePack(entry.Data)
			must(t, err)
			if pack.Number <= numbers[pack.Writer] {
				continue
			}
			numbers[pack.Writer] = pack.Number
			for _, rec := range pack.Records.From(0) {
				if rec.Kind() == kind {
					var value T
					must(t, read(record.NewDecoder(rec.Body()), &value))
					all = append(all, value)
				}
			}
		}
	}
	return all
}

func (r *replica) messages() []wire.Message {
	return stored(r.t, r.env, protocol.LogMain, record.KindMessage, record.DecodeMessage)
}

func (r *replica) controls() []record.Control {
	return stored(r.t, r.env, protocol.LogMain, record.KindControl, func(d *record.Decoder, c *record.Control) error { return c.Decode(d) })
}

func (r *replica) commands() []wire.Command {
	return stored(r.t, r.env, protocol.LogCommands, record.KindCommand, record.DecodeCommand)
}

func payloads(messages []wire.Message) (all []string) {
	for _, m := range messages {
		all = append(all, string(m.Payload))
	}
	return all
}

// metric adds up the series of that name which have all the label values.
func (r *replica) metric(name string, labels ...string) (sum float64) {
	families, err := r.metrics.Gather()
	must(r.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			matched := 0
			for _, pair := range m.GetLabel() {
				for _, label := range labels {
					if pair.GetValue() == label {
						matched++
					}
				}
			}
			if family.GetName() == name && matched == len(labels) {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return sum
}

// owner answers one query for every shard, in place of a service that is not running.
func owner[Req, Resp any](t testing.TB, env *service.Env, q protocol.Query[Req, Resp], answer func(shard int, req Req) Resp) {
	for shard := range env.Broker.Shards {
		_, err := env.Broker.Conn.Subscribe(protocol.QuerySubject(env.Broker.Namespace, q.Service, shard), func(msg *nats.Msg) {
			var req Req
			if msg.Header.Get("Sluice-Op") == q.Op && json.Unmarshal(msg.Data, &req) == nil {
				data, _ := json.Marshal(answer(shard, req))
				_ = msg.Respond(data)
			}
		})
		must(t, err)
	}
}
