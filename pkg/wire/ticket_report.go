package wire

import "time"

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
