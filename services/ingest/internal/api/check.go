package api

import (
	"cmp"
	"net/http"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// NewChecker returns a function that says why a route could never send a message, or nil if it could.
type NewChecker func(namespace wire.Namespace, name string, route *config.Route, limits config.Limits) func(*wire.Message) error

// checkMessages reads a body as postMessages does, stores nothing, and refuses the first message that could only become a dead letter.
func (a *submitAPI) checkMessages(c *call) error {
	body, err := c.body(wire.MaxRequest)
	if err != nil {
		return err
	}
	checkers := map[string]func(*wire.Message) error{}
	check := func(m *wire.Message) (err error) {
		if m.IsEvent() { // what one subscriber cannot send is no reason to keep it from the others
			return cmp.Or(c.caller.Publish(m), c.ctx.Err())
		}
		if checkers[m.Route] == nil {
			if checkers[m.Route], err = a.checker(c, m.Route); err != nil {
				return err
			}
		}
		if err := checkers[m.Route](m); err != nil {
			return problem.New(wire.CodeInvalid, "%v", err)
		}
		return c.ctx.Err()
	}
	var m wire.Message
	var checked wire.Checked
	err = split(body, func(data []byte) (err error) {
		m, err = wire.ParseMessage(data)
		return err
	}, func(line int, err error) error {
		checked.Checked++
		if err == nil {
			err = check(&m)
		}
		if err != nil {
			return locate(err, line, checked.Checked)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return answer(c, http.StatusOK, checked)
}

func (a *submitAPI) checker(c *call, name string) (func(*wire.Message) error, error) {
	if _, err := a.routes.inConfig(c.ctx, name); err != nil {
		return nil, err
	}
	cfg := a.env.Config.Current()
	if c.caller.Route(cfg, name) == nil {
		return nil, problem.UnknownRoute(name, c.caller.RouteNames(cfg))
	}
	return a.newChecker(a.env.Broker.Namespace, name, cfg.Route(name), cfg.Limit), nil
}
