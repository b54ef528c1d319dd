package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/records"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher"
)

// lookUpRoute tells the mailing what its records are checked against: the fields of a payload that the route reads,
// so that a CSV's columns can be spelled to match, and those that it requires. The config file stands in for
// a server that cannot be asked, and the detail is then empty.
func lookUpRoute(ctx context.Context, c *cli, mailing *records.Mailing, f sendFlags) (wire.RouteDetail, error) {
	name := mailing.Message.Route
	cfg, cfgErr := loadConfig(configPath(f.config, nil))
	if cfgErr != nil && f.config != "" {
		return wire.RouteDetail{}, cfgErr
	}
	if !f.dryRun {
		// A token that may only submit cannot look; any other trouble shows when the file is sent.
		detail, err := c.api.WithTimeout(glance).Routes.Get(ctx, name)
		if err == nil || hasCode(err, wire.CodeUnknownRoute) {
			mailing.Reads, mailing.Requires = detail.PayloadFields, detail.RequiredFields
			return detail, err
		}
	}
	if cfgErr != nil || cfg.Routes[name] == nil {
		return wire.RouteDetail{}, nil
	}
	reads, requires := cfg.Routes[name].PayloadFields()
	mailing.Reads = reads
	if f.config != "" { // a file that merely lies here may be out of date, so it refuses nothing
		mailing.Requires = requires
	}
	if f.config != "" && f.dryRun {
		mailing.Check = dispatcher.NewChecker(wire.DefaultNamespace, name, cfg.Routes[name], func(name string) *config.Limit { return cfg.Limits[name] })
	}
	return wire.RouteDetail{}, nil
}

// checkOnServer has the server try each message on the route's connectors, whose templates only it can see.
func checkOnServer(cmd *cobra.Command, c *cli, file string, spool *records.Spool) error {
	api := c.patient(cmd, fileTimeout)
	advance, done := c.progress("Checking", spool.Count)
	defer done()
	for batch, err := range spool.Batches() {
		if err == nil {
			err = inFile(api.Messages.CheckLines(cmd.Context(), batch.Body), file, batch)
		}
		if err != nil {
			return unsent(cmd.Context(), err)
		}
		advance(len(batch.Lines))
	}
	return nil
}
