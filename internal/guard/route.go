package guard

import (
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/render"
)

// CheckRoute refuses a route that names a refused address outright, so that its author hears of it at once.
// It resolves nothing: names other than localhost are checked when they are dialled.
func (g *Guard) CheckRoute(r *config.Route) error {
	for i := range r.Connectors {
		for _, h := range hosts(&r.Connectors[i]) {
			if err := g.checkHost(h.host); err != nil {
				return fmt.Errorf("connectors[%d].%s: %w", i, h.field, err)
			}
		}
	}
	return nil
}

type namedHost struct{ field, host string }

func hosts(c *config.Connector) []namedHost {
	switch {
	case c.HTTP != nil && c.HTTP.OAuth2 != nil:
		return []namedHost{{"http.url", hostOf(c.HTTP.URL)}, {"http.oauth2.token_url", hostOf(config.Plain(c.HTTP.OAuth2.TokenURL))}}
	case c.HTTP != nil:
		return []namedHost{{"http.url", hostOf(c.HTTP.URL)}}
	case c.Slack != nil:
		return []namedHost{{"slack.url", hostOf(c.Slack.URL)}}
	case c.SMTP != nil:
		host, _, _ := net.SplitHostPort(c.SMTP.Address)
		named := []namedHost{{"smtp.address", host}}
		if c.SMTP.OAuth2 != nil {
			named = append(named, namedHost{"smtp.oauth2.token_url", hostOf(config.Plain(c.SMTP.OAuth2.TokenURL))})
		}
		return named
	}
	return nil
}

// hostOf returns the host of a URL that stands in the config, or else "".
func hostOf(address config.Secret) string {
	origin, err := render.Origin(address.Literal())
	if err != nil {
		return ""
	}
	return origin.Hostname()
}

func (g *Guard) checkHost(host string) error {
	if addr, err := netip.ParseAddr(host); err == nil {
		return g.Check(addr)
	}
	if strings.HasSuffix("."+strings.TrimSuffix(strings.ToLower(host), "."), ".localhost") && g.Check(netip.IPv6Loopback()) != nil {
		return g.Check(netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	}
	return nil
}
