package dispatcher

import (
	"cmp"
	"strings"

	"github.com/sluice/sluice/internal/protocol"
)

// maxResults bounds the results of controls that are kept for their senders to ask about.
const maxResults = 4096

// results are what controls did, by token. A control with no token has none.
type results struct {
	underWay     map[string]bool
	newer, older map[string]protocol.ControlResult
}

func (rs *results) begin(token string) {
	if rs.underWay == nil {
		rs.underWay = map[string]bool{}
	}
	rs.underWay[strings.Clone(token)] = true
}

func (rs *results) finish(token string, result protocol.ControlResult) {
	delete(rs.underWay, token)
	if token == "" {
		return
	}
	if rs.newer == nil || len(rs.newer) >= maxResults/2 {
		rs.newer, rs.older = map[string]protocol.ControlResult{}, rs.newer
	}
	rs.newer[token] = result
}

// get returns a control's result, unless it is still being carried out. That of one that this owner did not read is not Known.
func (rs *results) get(token string) (protocol.ControlResult, bool) {
	return cmp.Or(rs.newer[token], rs.older[token]), !rs.underWay[token]
}
