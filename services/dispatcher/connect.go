package dispatcher

import (
	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/httpout"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/natsout"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/slackout"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/smtpout"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/stdout"
)

// newConnector returns the connector that c describes. It opens and resolves nothing, and cannot fail: what is
// wrong shows as a Fault at Send.
func newConnector(route string, r *config.Route, c *config.Connector, o connector.Options, conn *nats.Conn) connector.Connector {
	spec := connector.NewSpec(route, r, c, o)
	switch {
	case c.HTTP != nil:
		return httpout.New(spec)
	case c.Slack != nil:
		return slackout.New(spec)
	case c.SMTP != nil:
		return smtpout.New(spec)
	case c.NATS != nil:
		return natsout.New(spec, conn)
	}
	return stdout.New(spec)
}
