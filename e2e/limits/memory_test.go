//go:build docker

package limits

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

var megabytes = flag.Int("memory", 256, "each container's limit, in MiB")

const (
	// leastBacklog is what a route holds in 256 MiB, with a recipient for each message.
	leastBacklog = 200_000
	endless      = math.MaxInt32
)

// busyRoutes are enough to have some on every shard.
var busyRoutes = strings.Fields("busy0 busy1 busy2 busy3 busy4 busy5 busy6 busy7")

// deployment is one container, or one for each service.
type deployment struct {
	harness.API
	containers        []*container
	bulk, other, busy *harness.Receiver
}

func deploy(t *testing.T, apart bool, bulkSettings string) *deployment {
	d := &deployment{bulk: harness.Receive(t), other: harness.Receive(t), busy: harness.Receive(t)}
	o := harness.Options{Config: "routes:\n" + route("bulk", bulkSettings, d.bulk) + route("other", "", d.other)}
	for _, name := range busyRoutes {
		o.Config += route(name, "", d.busy)
	}
	o.Config += quietPolicies + "  wave: { levels: [{ after: 30s, name: page, notify: [{ route: bulk }] }] }\n"
	services := [][]string{nil}
	if apart {
		server := harness.ServeNATS(t, "", "")
		o.NATS, o.Args = server.URL(), []string{"--nats-monitor", server.Monitor}
		services = [][]string{{"ingest"}, {"bundler"}, {"dispatcher"}, {"escalator"}}
	}
	image := image(t)
	for _, o.Services = range services {
		d.containers = append(d.containers, serveContainer(t, image, *megabytes, o))
	}
	d.API = d.containers[0].API
	return d
}

func (d *deployment) crash(t *testing.T) {
	t.Helper()
	for _, c := range d.containers {
		c.crash(t)
	}
}

func (d *deployment) report(t *testing.T, when string) {
	t.Helper()
	for _, c := range d.containers {
		c.report(t, when)
	}
}

func togetherAndApart(t *testing.T, test func(t *testing.T, apart bool)) {
	t.Run("together", func(t *testing.T) { test(t, false) })
	t.Run("apart", func(t *testing.T) { test(t, true) })
}

// fillBulk pauses the route, and fills it.
func (d *deployment) fillBulk(t *testing.T, recipients int) int64 {
	t.Helper()
	operate(t, d.API, "bulk", "pause")
	taken, refusal := fill(t, d.API, "/v1/messages", 2000, endless, messages("bulk", recipients, 230))
	t.Logf("%d messages were taken: %v", taken, refusal)
	wantRefusal(t, refusal, wire.CodeRouteFull, "memory")
	if taken < leastBacklog**megabytes/256 {
		t.Errorf("only %d messages were taken", taken)
	}
	return int64(taken)
}

// upload posts 32 bodies of 15 MiB at once, each until it is taken or refused for want of room, and returns how many were taken.
func (d *deployment) upload(t *testing.T, line string) (taken int) {
	t.Helper()
	body := []byte(strings.Repeat(line+"\n", 15<<20/(len(line)+1)))
	errs := make([]error, 32)
	var posting sync.WaitGroup
	for i := range errs {
		posting.Go(func() {
			for again := true; again; {
				errs[i] = d.Call(t.Context(), http.MethodPost, "/v1/messages", body, nil)
				p, ok := errors.AsType[*wire.Problem](errs[i])
				again = ok && p.Code == wire.CodeBusy
			}
		})
	}
	posting.Wait()
	for _, err := range errs {
		if p, ok := errors.AsType[*wire.Problem](err); err == nil {
			taken++
		} else if !ok || p.Status != http.StatusRequestEntityTooLarge && lasting(t, err) == nil {
			t.Fatal(err)
		}
	}
	return taken
}

// flood publishes a gigabyte to the routes in turn. NATS cannot slow a publisher that waits for no reply, so what does not
// fit is dropped, and counted.
func (d *deployment) flood(t *testing.T, routes ...string) {
	t.Helper()
	conn := harness.Connect(t, d.containers[0].NATSURL).Conn()
	payload := []byte(strconv.Quote(strings.Repeat("x", 16<<10)))
	for n := range 1 << 30 / len(payload) {
		harness.Must(t, conn.Publish(wire.DefaultNamespace.Send(routes[n%len(routes)]), payload))
	}
	harness.Must(t, conn.FlushWithContext(harness.Patience(t)))
}

func large(route string) string {
	return fmt.Sprintf(`{"route":%q,"payload":%q}`, route, strings.Repeat("x", 100<<10))
}

// largePerUpload is how many of those one upload holds.
func largePerUpload(route string) int64 { return int64(32 * (15 << 20 / (len(large(route)) + 1))) }

func TestAGrowingBacklogIsRefusedInTimeAndSentAfterACrash(t *testing.T) {
	togetherAndApart(t, func(t *testing.T, apart bool) {
		d := deploy(t, apart, "")
		taken := d.fillBulk(t, endless)
		othersPass(t, d.API, d.other)

		d.crash(t)
		more, _ := fill(t, d.API, "/v1/messages", 2000, endless, func(n int) string { return messages("bulk", endless, 230)(int(taken) + n) })
		if int64(more) > taken/8 {
			t.Errorf("%d more were taken after the crash", more)
		}
		othersPass(t, d.API, d.other)
		operate(t, d.API, "bulk", "resume")
		awaitRoute(t, d.API, "bulk", func(r wire.RouteStatus) bool { return r.Waiting == 0 && r.Delivered == taken+int64(more) })
		if got := len(d.bulk.Delivered()); got != int(taken)+more {
			t.Errorf("%d of %d arrived", got, int(taken)+more)
		}
		harness.Accept(t, d.API, harness.Numbered("bulk", "again-", 2000)...)
		d.report(t, "once it has drained")
	})
}

// This is the most that a backlog can take: each message has a recipient of its own, and fails with an answer of its own.
func TestAFullBacklogMayFailWhileLargeBodiesArrive(t *testing.T) {
	d := deploy(t, false, "retry: { delays: [1h] },")
	refuseMost(d.bulk, http.StatusInternalServerError)
	taken := d.fillBulk(t, endless)
	operate(t, d.API, "bulk", "resume")
	awaitRoute(t, d.API, "bulk", func(r wire.RouteStatus) bool { return r.Delayed+r.Delivered == taken })
	d.report(t, "once they have failed")
	othersPass(t, d.API, d.other)
	if n := d.upload(t, large("other")); n != 32 {
		t.Errorf("%d bodies were taken", n)
	}
	d.crash(t)
	awaitRoute(t, d.API, "other", func(r wire.RouteStatus) bool { return r.Waiting == 0 })
	othersPass(t, d.API, d.other)
	d.report(t, "after it")
}

func TestLargeBodiesWaitTheirTurn(t *testing.T) {
	togetherAndApart(t, func(t *testing.T, apart bool) {
		d := deploy(t, apart, "")
		if n := d.upload(t, large("bulk")); n != 32 {
			t.Errorf("%d bodies were taken", n)
		}
		awaitRoute(t, d.API, "bulk", func(r wire.RouteStatus) bool { return r.Delivered == largePerUpload("bulk") })
		d.report(t, "with large messages")
		operate(t, d.API, "bulk", "pause")
		for _, size := range []int{1, 200} {
			n := d.upload(t, fmt.Sprintf(`{"route":"bulk","payload":%q}`, strings.Repeat("x", size)))
			d.report(t, fmt.Sprintf("with %d bodies of %d-byte messages taken", n, size))
		}
		othersPass(t, d.API, d.other)
	})
}

// NATS keeps what it has written in the last 10 s in memory, unless that has been sent and cut. Here it has not.
func TestLargePayloadsMayWait(t *testing.T) {
	d := deploy(t, false, "")
	operate(t, d.API, "bulk", "pause")
	if n := d.upload(t, large("bulk")); n != 32 {
		t.Errorf("%d bodies were taken", n)
	}
	d.report(t, "while they wait")
	othersPass(t, d.API, d.other)
	d.flood(t, "bulk")
	othersPass(t, d.API, d.other)
	d.report(t, "after a flood of publishes")
	operate(t, d.API, "bulk", "resume")
	awaitRoute(t, d.API, "bulk", func(r wire.RouteStatus) bool { return r.Waiting == 0 && r.Delivered > largePerUpload("bulk") })
	d.report(t, "once they are sent")
}

func TestTicketsAreRefusedInTime(t *testing.T) {
	togetherAndApart(t, func(t *testing.T, apart bool) {
		d := deploy(t, apart, "")
		taken, refusal := fill(t, d.API, "/v1/tickets", 2000, endless, tickets("desk", 100))
		t.Logf("%d tickets were taken: %v", taken, refusal)
		wantRefusal(t, refusal, wire.CodeMemoryFull, "the policy desk")
		othersPass(t, d.API, d.other)
		d.crash(t)
		othersPass(t, d.API, d.other)
		ctx := harness.Patience(t)
		harness.Must(t, harness.Poll(ctx, func() error { _, err := d.Ticket(ctx, "desk", fmt.Sprint("T-", taken-1)); return err }))
		d.report(t, "after it")
	})
}

// Their notices do not fit beside them all at once, and NATS keeps the due events in memory, as someone reads them.
func TestAsManyTicketsAsFitMayFallDueAtOnce(t *testing.T) {
	for _, size := range []int{100, 4000} {
		t.Run(fmt.Sprint(size, " bytes"), func(t *testing.T) {
			d := deploy(t, false, "")
			reader, err := harness.Connect(t, d.containers[0].NATSURL).OrderedConsumer(t.Context(), wire.DefaultNamespace.DueStream(), jetstream.OrderedConsumerConfig{})
			harness.Must(t, err)
			var events atomic.Int64
			reading, err := reader.Consume(func(jetstream.Msg) { events.Add(1) })
			harness.Must(t, err)
			defer reading.Stop()

			dated := fmt.Sprintf(`{"at":%q,`, time.Now().Format(time.RFC3339))
			taken, _ := fill(t, d.API, "/v1/tickets", 200_000/size, endless, func(n int) string { return dated + tickets("wave", size)(n)[1:] })
			awaitRoute(t, d.API, "bulk", func(r wire.RouteStatus) bool { return r.Delivered > 0 })
			began := time.Now()
			othersPass(t, d.API, d.other)
			awaitRoute(t, d.API, "bulk", func(r wire.RouteStatus) bool {
				if log := d.containers[0].Log(); strings.Contains(log, "left out") || strings.Contains(log, "dropped") {
					t.Fatal("some were given up")
				}
				return r.Delivered == int64(taken) && events.Load() == int64(taken)
			})
			d.report(t, fmt.Sprintf("%d notices and due events took %v", taken, time.Since(began).Round(time.Second)))
		})
	}
}

// This gives the manual's figures.
func TestWhatOneRouteHolds(t *testing.T) {
	for name, recipients := range map[string]int{"own recipients": endless, "1000 recipients": 1000} {
		t.Run(name, func(t *testing.T) {
			d := deploy(t, false, "")
			taken := d.fillBulk(t, recipients)
			d.crash(t)
			awaitRoute(t, d.API, "bulk", func(r wire.RouteStatus) bool { return r.Waiting == taken })
			othersPass(t, d.API, d.other)
			d.report(t, "after it")
		})
	}
}

func TestAFloodOfPublishesBesideAFullBacklog(t *testing.T) {
	d := deploy(t, false, "")
	taken := d.fillBulk(t, endless)
	d.flood(t, busyRoutes...)
	othersPass(t, d.API, d.other)
	for _, name := range busyRoutes {
		awaitRoute(t, d.API, name, func(r wire.RouteStatus) bool { return r.Waiting == 0 && r.Delivered > 0 })
	}
	awaitRoute(t, d.API, "bulk", func(r wire.RouteStatus) bool { return r.Waiting == taken })
	d.report(t, fmt.Sprintf("with %d delivered", len(d.busy.Requests())))
}
