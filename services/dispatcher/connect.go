package dispatcher

import (
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// newConnector returns the connector that c describes. It opens and resolves nothing, and cannot fail: what is
// wrong shows as a Fault at Send.
func newConnector(route string, r *config.Route, c *config.Connector, o connector.Options) connector.Connector {
	return connector.New(route, r, c, o)
}
