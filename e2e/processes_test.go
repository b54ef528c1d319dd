package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

func TestFourProcessesStartTogetherOnOneNATS(t *testing.T) {
	t.Parallel()
	r, notices, server := harness.Receive(t), harness.Receive(t), harness.ServeNATS(t, "", "")
	server.Kill()
	var processes []*harness.Sluice
	for _, service := range wire.Services() {
		s := harness.Launch(t, harness.Options{
			NATS: server.URL(), Services: []string{string(service)},
			Config: "routes:\n" + route("hook", "", "", r) + route("notices", "", "", notices) + harness.Ladder,
		})
		harness.Unready(t, s, "starting")
		processes = append(processes, s)
	}
	harness.Must(t, server.Launch())
	for _, s := range processes {
		harness.Must(t, s.WaitReady(t.Context()))
	}

	ingest := processes[0]
	stopTickets := harness.OpenTickets(t, ingest.API, 10, time.Second)
	harness.Drained(t, ingest.API, "hook", r, harness.Accept(t, ingest.API, harness.Numbered("hook", "m", 100)...))
	harness.CheckRepeats(t, r.Requests(), 0)
	events := harness.CheckLadder(t, ingest.API, harness.Connect(t, server.URL()), notices, stopTickets())
	if !strings.HasPrefix(events[0].AckURL, ingest.URL+"/") {
		t.Errorf("the ack link %s does not lead to ingest, at %s", events[0].AckURL, ingest.URL)
	}
	for _, s := range processes {
		harness.Must(t, s.Stop())
	}
}

func TestAckStoredWhileTheEscalatorIsDownWins(t *testing.T) {
	t.Parallel()
	notices := harness.Receive(t)
	s := harness.Serve(t, harness.Options{Services: []string{"ingest", "bundler", "dispatcher"}, Args: []string{"--shards", "1"},
		Config: "routes:\n" + route("notices", "", "", notices) + `
policies:
  support:
    levels: [{ after: 2s, name: high, priority: 2, notify: [{ route: notices }] }]
`})
	command := func(action wire.Action, key string) wire.Command {
		return wire.Command{Action: action, Policy: "support", Key: key}
	}
	escalator, ctx := join(t, s, "escalator"), harness.Patience(t)
	harness.Must(t, s.Command(ctx, command(wire.ActionOpen, "attended"), command(wire.ActionOpen, "forgotten")))
	last, err := s.Ticket(ctx, "support", "forgotten")
	harness.Must(t, err)
	harness.Must(t, escalator.Stop())
	if time.Now().After(last.OpenedAt.Add(2 * time.Second)) {
		t.Skip("the machine is too busy to stop the escalator before the level falls due")
	}
	time.Sleep(time.Until(last.NextDueAt)) // the level is overdue before the ack comes
	harness.Must(t, s.Command(ctx, command(wire.ActionAck, "attended")))
	restart(t, escalator)

	_, err = notices.WaitRequests(ctx, 1)
	harness.Must(t, err)
	attended, err := s.Ticket(ctx, "support", "attended")
	if err != nil || attended.State != wire.TicketAcked || attended.Level != "" {
		t.Errorf("the acked ticket is %+v, %v", attended, err)
	}
	if events := harness.DueEvents(t, harness.Connect(t, s.NATSURL)); len(events) != 1 || events[0].Key != "forgotten" {
		t.Errorf("the due events are %+v", events)
	}
}

func TestRestartCannotUndoAnApply(t *testing.T) {
	t.Parallel()
	first, applied, edited := harness.Receive(t), harness.Receive(t), harness.Receive(t)
	config := func(r *harness.Receiver) string { return "routes:\n" + route("hook", "", "", r) }
	s := harness.Serve(t, harness.Options{Config: config(first)})
	file := filepath.Join(s.Dir, "applied.yaml")
	harness.Must(t, os.WriteFile(file, []byte(config(applied)), 0o600))
	run(t, s, "apply", "--config", file)

	restart(t, s)
	harness.Serve(t, harness.Options{Config: config(first), NATS: s.NATSURL, Services: []string{"ingest"}})
	deliver(t, s, applied, "hook", "after a restart")

	harness.Must(t, os.WriteFile(s.ConfigFile, []byte(config(edited)), 0o600))
	restart(t, s)
	deliver(t, s, edited, "hook", "after an edit of the server's own file")
	if n := len(first.Requests()); n != 0 {
		t.Errorf("the first config got %d requests", n)
	}
}

func TestTwoNamespacesShareNothing(t *testing.T) {
	t.Parallel()
	ours, theirs := harness.Receive(t), harness.Receive(t)
	a := harness.Serve(t, harness.Options{Config: "routes:\n" + route("hook", "", "", ours) + route("notices", "", "", ours) + harness.Ladder})
	b := harness.Serve(t, harness.Options{
		NATS: a.NATSURL, Args: []string{"--namespace", "other", "--shards", "2"},
		Config: "routes:\n" + route("hook", "", "", theirs) + route("notices", "", "", theirs) + harness.Ladder,
	})
	js, ctx := harness.Connect(t, a.NATSURL), harness.Patience(t)

	oursIDs := harness.Accept(t, a.API, harness.Numbered("hook", "m", 20)...)
	theirsIDs := harness.Accept(t, b.API, harness.Numbered("hook", "m", 5)...)
	_, err := js.Publish(ctx, "other.send.hook", []byte(`{"id":"published"}`))
	harness.Must(t, err)
	harness.Drained(t, a.API, "hook", ours, oursIDs)
	harness.Drained(t, b.API, "hook", theirs, append(theirsIDs, "published"))

	harness.Must(t, b.Command(ctx, wire.Command{Action: wire.ActionOpen, Policy: "ladder", Key: "T-1"}))
	waitRoute(t, b, "notices", func(status wire.RouteStatus) bool { return status.Delivered > 0 })
	var problem *wire.Problem
	if _, err := a.Ticket(ctx, "ladder", "T-1"); !errors.As(err, &problem) || problem.Status != http.StatusNotFound {
		t.Errorf("asked for the other's ticket: %v", err)
	}
	if events := harness.DueEvents(t, js); len(events) != 0 || len(ours.Requests()) != len(oursIDs) {
		t.Errorf("the first namespace has %d requests and the due events %+v", len(ours.Requests()), events)
	}
}

func TestIdleSystemWritesNothing(t *testing.T) {
	t.Parallel()
	r := harness.Receive(t)
	s := harness.Serve(t, harness.Options{Config: "routes:\n" + route("hook", "", "", r) + `
policies:
  support:
    levels: [{ after: 1h, name: high, priority: 2 }]
`})
	harness.Must(t, s.Command(t.Context(), wire.Command{Action: wire.ActionOpen, Policy: "support", Key: "T-1"}))
	harness.Accept(t, s.API, harness.Message{Route: "hook", ID: "later", SendAt: time.Now().Add(time.Hour).Format(time.RFC3339)})
	deliver(t, s, r, "hook", "now")
	all, err := harness.Connect(t, s.NATSURL).Conn().SubscribeSync(">")
	harness.Must(t, err)

	// Leases are read, and their holders asked whether they are alive. A waiting pull is renewed when it expires.
	// Replies and heartbeats go to inboxes.
	idle := regexp.MustCompile(`^(\$JS\.API\.DIRECT\.GET\.KV_SLUICE_STATE\.|sluice\.internal\.(leases|inbox)\.|\$JS\.API\.CONSUMER\.MSG\.NEXT\.)`)
	const reads, pulls = 8, 12 // of the dispatcher's leases, in a row; one pull for each shard of each service
	others := map[string]int{}
	var stored map[string]string
	for ctx, quiet, pulled := harness.Patience(t), 0, 0; quiet < reads; {
		msg, err := all.NextMsgWithContext(ctx)
		if err != nil {
			t.Fatalf("it never fell quiet: %v", others)
		}
		if strings.Contains(msg.Subject, ".MSG.NEXT.") {
			pulled++
		}
		switch {
		case !idle.MatchString(msg.Subject) || pulled > pulls:
			others[msg.Subject]++
			quiet, pulled = 0, 0
		case strings.HasSuffix(msg.Subject, fmt.Sprint("$KV.SLUICE_STATE.", wire.Dispatcher)):
			quiet++
			if files := describeFiles(s.Data); !maps.Equal(files, stored) {
				others["a change of files"]++
				stored, quiet, pulled = files, 0, 0
			}
		}
	}
	if len(stored) == 0 {
		t.Fatal("the store has no files")
	}
}

// describeFiles gives the size and time of each file under dir, passing over those that are deleted meanwhile.
func describeFiles(dir string) map[string]string {
	files := map[string]string{}
	_ = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			files[path] = fmt.Sprint(info.Size(), info.ModTime())
		}
		return nil
	})
	return files
}
