package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configdiff"
	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/config/configstore"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// Veto refuses the removal of a policy that has unresolved tickets.
func Veto(b *broker.Broker) configstore.Veto {
	return func(ctx context.Context, policy string) error {
		counts, err := ticketCounts(ctx, b)
		switch n := counts[policy].Unresolved(); {
		case err != nil:
			return fmt.Errorf("its open tickets cannot be counted: %w", err)
		case n == 1:
			return errors.New("it has 1 open ticket: resolve that first")
		case n > 1:
			return fmt.Errorf("it has %d open tickets: resolve them first", n)
		}
		return nil
	}
}

// configAPI applies a whole config file.
type configAPI struct {
	env         *service.Env
	applied     func(context.Context)
	routingKeys *routingKeys
	parsing     sync.Mutex // held while a file is parsed, as its tree can take a hundred times its size
}

func (a *configAPI) putConfig(c *call) error {
	dryRun, err := c.flag("dry_run")
	if err != nil {
		return err
	}
	body, err := c.body(config.MaxFileBytes)
	if err != nil {
		return err
	}
	if len(body) == 0 {
		return problem.New(wire.CodeInvalid, "the body is empty: send the text of the config file, or {} to remove everything")
	}
	cfg, err := a.parseConfig(cmp.Or(wire.Clip(c.query.Get("file"), 200), "config"), body)
	if err != nil {
		return err
	}
	var changes configdiff.Changes
	if dryRun {
		changes, err = a.env.Config.Plan(c.ctx, cfg, Veto(a.env.Broker))
	} else if changes, err = a.env.Config.Apply(c.ctx, cfg, Veto(a.env.Broker)); err == nil {
		a.applied(c.ctx)
		a.env.Log.Info("applied a config", "changes", len(changes))
		noteUnusableKeys(changes, a.routingKeys.unusable(a.env.Config.Current()))
	}
	if err != nil {
		return err
	}
	c.detail = changes.String()
	if dryRun { // nothing changed, so nothing is audited
		c.succeeded = nil
	}
	applied := wire.Applied{DryRun: dryRun, Changes: []wire.ConfigChange{}, Text: changes.String()}
	for _, change := range changes {
		shown := wire.ConfigChange{Action: string(change.Action), Kind: string(change.Kind), Name: change.Name, Notes: change.Notes}
		for _, field := range change.Fields {
			shown.Fields = append(shown.Fields, wire.FieldChange(field))
		}
		applied.Changes = append(applied.Changes, shown)
	}
	return answer(c, http.StatusOK, applied)
}

// noteUnusableKeys warns of routing keys that this replica cannot use. They are no reason to refuse a config, as their files may yet come.
func noteUnusableKeys(changes configdiff.Changes, faults map[string]string) {
	for i, change := range changes {
		if fault := faults[change.Name]; fault != "" && change.Kind == config.KindPolicy {
			changes[i].Notes = append(changes[i].Notes, "its routing_key cannot be used on the server: "+fault)
		}
	}
}

func (a *configAPI) parseConfig(name string, data []byte) (*config.Config, error) {
	a.parsing.Lock()
	defer a.parsing.Unlock()
	return configfile.Parse(name, data)
}
