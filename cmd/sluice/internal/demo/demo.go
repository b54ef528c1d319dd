// Package demo runs the real pipeline against receivers of its own, and tells what they saw. It
// uses a temporary folder and free loopback ports, and nothing else.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/wire"
)

// lostAfter is how long past its due time anything may take before it counts as lost.
const lostAfter = 30 * time.Second

// Options configure a run.
type Options struct {
	// Out gets the story, as it unfolds.
	Out io.Writer
	// Beat is the unit of the scenes' lengths. A run takes about 15.
	Beat time.Duration
	// Serve starts Sluice, with its data in folder, until ctx ends. wait returns once it has stopped.
	Serve func(ctx context.Context, cfg *config.Config, folder string) (url string, wait func() error, err error)
}

// Check is one promise, held against what the receivers saw.
type Check struct {
	Scene   string `json:"scene"`
	Promise string `json:"promise"`
	Kept    bool   `json:"kept"`
}

// demo is the state of a run.
type demo struct {
	Options
	api       *client.Client
	receivers *receivers
	scene     string
	checks    []Check
}

// Run plays every scene. An error means that it could not; a broken promise is among the checks.
func Run(ctx context.Context, options Options) (checks []Check, err error) {
	folder, err := os.MkdirTemp("", "sluice-demo-*")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	d := &demo{Options: options}
	if d.receivers, err = listen(); err != nil {
		return nil, err
	}
	defer d.receivers.close()

	cfg, err := configfile.Parse("demo.yaml", []byte(d.config()))
	if err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	url, wait, err := options.Serve(running, cfg, folder)
	if err != nil {
		return nil, err
	}
	defer func() {
		stop()
		err = errors.Join(err, wait())
	}()
	if d.api, err = client.New(url, client.Options{Timeout: lostAfter}); err != nil {
		return nil, err
	}
	defer d.api.Close()

	d.printf("This is the real Sluice, with fsync on, sending to receivers in this process.")
	d.printf("Every figure below is the receivers' own.")
	for i, scene := range []struct {
		title string
		play  func(context.Context) error
	}{
		{"A pool of connectors, each at its own rate", d.pool},
		{"Bundles, and no one waits behind someone else", d.bundles},
		{"A receiver that fails", d.retry},
		{"One event, and each customer's endpoints", d.topics},
		{"A ticket that no one attends to", d.ticket},
	} {
		d.scene = scene.title
		d.printf("\n%d. %s\n", i+1, scene.title)
		if err := scene.play(ctx); err != nil {
			return d.checks, err
		}
	}
	return d.checks, nil
}

func (d *demo) config() string {
	var b strings.Builder
	b.WriteString("routes:\n  sms:\n    connectors:\n")
	for _, c := range carriers {
		fmt.Fprintf(&b, "      - { name: %[1]s, rate: %[2]d/s, http: { url: '%[3]s/sms/%[1]s' } }\n", c.name, c.rate, d.receivers.url)
	}
	for _, r := range subscribers {
		fmt.Fprintf(&b, "  %[1]s: { %[2]s, connectors: [{ name: hook, http: { url: '%[3]s/hooks/%[1]s' } }] }\n", r.route, r.settings, d.receivers.url)
	}
	fmt.Fprintf(&b, `  crm:
    bundle: { max_messages: %[2]d }
    connectors: [{ name: api, rate: 1/%[3]s, http: { url: '%[1]s/crm' } }]
  shop:
    retry: { delays: [%[4]s, %[4]s, %[4]s] }
    connectors: [{ name: hook, http: { url: '%[1]s/shop' } }]
  pager:
    connectors: [{ name: hook, http: { url: '%[1]s/pager' } }]
policies:
  on-call:
    levels:
`, d.receivers.url, bundleSize, d.Beat/4, d.Beat/2)
	for i, l := range levels {
		fmt.Fprintf(&b, "      - { after: %s, name: %s, priority: %d, notify: [{ route: pager, to: %s }] }\n",
			d.beats(l.beats), l.name, len(levels)-i, l.person)
	}
	return b.String()
}

// send submits a message to route for each recipient, numbered from 0.
func (d *demo) send(ctx context.Context, route string, recipients []string) error {
	messages := make([]wire.Message, len(recipients))
	for i, to := range recipients {
		messages[i] = wire.Message{Route: route, To: to, ID: fmt.Sprint(i), Payload: fmt.Appendf(nil, `{"n":%d}`, i)}
	}
	_, err := d.api.SendBatch(ctx, messages)
	return err
}

func (d *demo) beats(n int) time.Duration { return time.Duration(n) * d.Beat }

func (d *demo) printf(format string, args ...any) { fmt.Fprintf(d.Out, format+"\n", args...) }

// sayf prints a line within a scene.
func (d *demo) sayf(format string, args ...any) { d.printf("   "+format, args...) }

func (d *demo) check(kept bool, promise string) {
	d.checks = append(d.checks, Check{d.scene, promise, kept})
	if kept {
		d.sayf("✓ %s", promise)
	} else {
		d.sayf("✗ BROKEN: %s", promise)
	}
}

func bar(part, whole int) string {
	const width = 24
	return fmt.Sprintf("%-*s", width, strings.Repeat("■", (min(part, whole)*width+whole-1)/whole))
}
