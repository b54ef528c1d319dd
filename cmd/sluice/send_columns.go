package main

import (
	"context"

	"github.com/sluice/sluice/pkg/wire"
)

// lookUpRoute returns what a file is checked against: the fields of a payload that the route reads, so that a CSV's
// columns can be spelled to match, those that it requires, and how many ids it can remember. The config file
// stands in for a server that cannot be asked, and knows only the fields.
func (c *cli) lookUpRoute(ctx context.Context, route string, f sendFlags) (detail wire.RouteDetail, err error) {
	cfg, cfgErr := loadConfig(configPath(f.config, nil))
	if cfgErr != nil && f.config != "" {
		return detail, cfgErr
	}
	if !f.dryRun {
		// A token that may only submit cannot look; any other trouble shows when the file is sent.
		detail, err := c.api.WithPatience(glance).Route(ctx, route)
		if err == nil || hasCode(err, wire.CodeUnknownRoute) {
			return detail, err
		}
	}
	if cfgErr == nil && cfg.Routes[route] != nil {
		detail.PayloadFields, detail.RequiredFields = cfg.Routes[route].PayloadFields()
	}
	if f.config == "" { // a file that merely lies here may be out of date, so it refuses nothing
		detail.RequiredFields = nil
	}
	return detail, nil
}
