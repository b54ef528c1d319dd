package wire

import "time"

// QuerySLA tallies the shard's part of an [SLAReport].
var QuerySLA = Query[SLARequest, SLATally]{Service: Escalator, Op: "sla", Fresh: true}

// MaxSLAGroups is the most rows that a report may have.
const MaxSLAGroups = 1000

// SLARequest chooses the tickets of a report, and its rows. An empty field matches all.
type SLARequest struct {
	// Policy is the one under which the ticket ended.
	Policy string `json:"policy,omitempty"`
	// Since and Until bound when it was resolved. Since is included, and Until is not.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// By is "policy", which is the default; "day", "week" or "month", in UTC; or a field such as "data.tier".
	By string `json:"by,omitempty"`
}

// SLAReport says how long the tickets that were resolved took, on their own clocks.
//
//	GET /v1/reports/sla?policy=&since=&until=&by=
type SLAReport struct {
	Rows []SLARow `json:"rows"`
}

// SLARow is one group of tickets. Group is empty for those that lack the field.
type SLARow struct {
	Group      string  `json:"group"`
	Resolved   int     `json:"resolved"`
	Met        int     `json:"met"`
	Breached   int     `json:"breached"`
	P50Seconds float64 `json:"p50_seconds"`
	P90Seconds float64 `json:"p90_seconds"`
}

// SLATally is what one shard has for each group. It has none if there are over [MaxSLAGroups].
type SLATally struct {
	Groups   map[string]SLAGroup `json:"groups"`
	Overflow bool                `json:"overflow,omitempty"`
}

// SLAGroup is one shard's part of an [SLARow].
type SLAGroup struct {
	Breached int `json:"breached"`
	// Times has each distinct time used, in rising order, as two uvarints: how many milliseconds it lies above
	// the one before, and how many tickets took it.
	Times []byte `json:"times"`
}
