package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/suggest"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher"
)

type checked struct {
	File      string         `json:"file"`
	Routes    int            `json:"routes"`
	Policies  int            `json:"policies"`
	Calendars int            `json:"calendars"`
	Gaps      []gap          `json:"gaps,omitempty"`
	Requests  []wire.Request `json:"requests,omitempty"`
}

func checkCommand(c *cli) *cobra.Command {
	var path, route, to, payload string
	var render bool
	var content contentFlags
	cmd := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Find the mistakes in a config",
		Long: `Find the mistakes in a config. It needs no server, reads no secret and sends nothing.
It also lists the times in the next 90 days for which a schedule has nobody on call.

With --render, also show the request that each connector would make for a sample message.`,
		Example: `  sluice check
  sluice check staging.yaml
  sluice check --render --route sms --to +15550100 --payload '{"text": "4711"}'`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			sample := wire.Message{To: to, ID: "sample"}
			if err := content.describe(&sample); err != nil {
				return err
			}
			if err := setPayload(c, &sample, content, payload, false); err != nil {
				return err
			}
			path := configPath(path, args)
			cfg, err := loadConfig(path)
			if err != nil {
				return err
			}
			report := checked{File: path, Routes: len(cfg.Routes), Policies: len(cfg.Policies), Calendars: len(cfg.Calendars)}
			if report.Gaps, err = findGaps(cfg, time.Now().Truncate(time.Minute)); err != nil {
				return err
			}
			if render || slices.ContainsFunc([]string{"route", "to", "payload", "payload-file", "content-type", "header"}, cmd.Flags().Changed) {
				report.Requests, err = preview(cfg, route, sample)
			}
			return errors.Join(result(c.terminal, report, func() { showChecked(c.terminal, report) }), err)
		},
	}
	configFlag(cmd, &path)
	content.add(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&render, "render", false, "show the requests that a sample message would make")
	flags.StringVar(&route, "route", "", "render only this `route`")
	flags.StringVar(&to, "to", "recipient@example.com", "the sample's `recipient`")
	flags.StringVar(&payload, "payload", `{"subject": "Sample", "text": "Hello from Sluice"}`, "the sample's `payload`, as JSON or plain text")
	return c.prints(cmd)
}

func preview(cfg *config.Config, only string, sample wire.Message) (requests []wire.Request, err error) {
	names := slices.Sorted(maps.Keys(cfg.Routes))
	if only != "" {
		if cfg.Routes[only] == nil {
			return nil, unknownName("route", only, names)
		}
		names = []string{only}
	}
	for _, name := range names {
		made, failed := dispatcher.Preview(name, cfg.Routes[name], sample)
		requests, err = append(requests, made...), errors.Join(err, failed)
	}
	return requests, advise(err, "Give a sample that suits the route with --route, --to and --payload.")
}

func unknownName(kind, name string, known []string) error {
	if nearest, alike := suggest.Nearest(name, known); alike {
		return fmt.Errorf("there is no %s %q; did you mean %q?", kind, name, nearest)
	} else if len(known) == 0 {
		return fmt.Errorf("there is no %s %q, nor any other", kind, name)
	}
	return fmt.Errorf("there is no %s %q; choose from %s", kind, name, brief(strings.Join(known, ", ")))
}

func showChecked(term *terminal, report checked) {
	term.linef("%s is valid: %s, %s, %s.", report.File,
		counted(report.Routes, "route"), counted(report.Policies, "policy"), counted(report.Calendars, "calendar"))
	showGaps(term, report.Gaps)
	for _, r := range report.Requests {
		term.linef("")
		term.linef("Route %s, connector %s:", r.Route, r.Connector)
		term.linef("  %s %s", r.Method, r.URL)
		for _, name := range slices.Sorted(maps.Keys(r.Header)) {
			term.linef("  %s: %s", name, strings.Join(r.Header[name], ", "))
		}
		term.linef("")
		term.lines("  ", r.Body)
	}
}
