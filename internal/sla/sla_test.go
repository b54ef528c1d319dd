package sla

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

var monday = time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)

// report deals the outcomes out to three shards.
func report(t *testing.T, request wire.SLARequest, n int, outcome func(i int) Outcome) ([]wire.SLARow, error) {
	var tallies []protocol.SLATally
	for shard := range 3 {
		tally, err := NewTally(request)
		if err != nil {
			return nil, err
		}
		for i := shard; i < n; i += 3 {
			tally.Add(outcome(i))
		}
		tallies = append(tallies, tally.Result())
		if reply, _ := json.Marshal(tallies[shard]); len(reply) > 1000<<10 {
			t.Errorf("a reply of %d bytes", len(reply))
		}
	}
	merged, err := Merge(tallies...)
	return merged.Rows, err
}

func TestRowsCountWhatWasResolvedInTheTime(t *testing.T) {
	rows, err := report(t, wire.SLARequest{Policy: "p", Since: monday.Add(time.Hour), Until: monday.Add(21 * time.Hour), By: "data.tier"}, 30, func(i int) Outcome {
		o := Outcome{Policy: "p", ResolvedAt: monday.Add(time.Duration(i) * time.Hour), Elapsed: time.Duration(i) * 1500 * time.Millisecond, Breached: i > 8}
		if i <= 10 {
			o.Data = `{"tier": "gold"}`
		} else if i > 12 {
			o.Policy = "q"
		}
		return o
	})
	want := []wire.SLARow{{Resolved: 2, Breached: 2, P50Seconds: 16.5, P90Seconds: 18}, {Group: "gold", Resolved: 10, Met: 8, Breached: 2, P50Seconds: 7.5, P90Seconds: 13.5}}
	if err != nil || !slices.Equal(rows, want) {
		t.Errorf("got %+v, %v", rows, err)
	}
}

func TestManyDistinctTimesAreRoundedToFitAReply(t *testing.T) {
	const n = 900_000
	rows, err := report(t, wire.SLARequest{}, n, func(i int) Outcome { return Outcome{Policy: "p", Elapsed: time.Duration(i) * 7001 * time.Millisecond} })
	if err != nil || rows[0].Resolved != n || math.Abs(rows[0].P50Seconds/(7.001*n/2)-1) > 0.001 {
		t.Errorf("got %+v, %v", rows, err)
	}
}

func TestBadRequestsAreNamed(t *testing.T) {
	for want, request := range map[string]wire.SLARequest{
		"by: makes over 1000 groups": {By: "data.n"}, "by: must be policy": {By: "tier"}, "until: ": {Since: monday, Until: monday},
	} {
		_, err := report(t, request, 1500, func(i int) Outcome { return Outcome{Data: fmt.Sprintf(`{"n":%d}`, i)} })
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestLabelsGroupAsTheDataDoes(t *testing.T) {
	data := `{"log": "` + strings.Repeat("x", 65) + `", "list": ["a"], "none": null, "a*": 1.50, "empty": {}, "org": {"vip": true, "deep": {"est": "é", "too": {"x": 1}}}}`
	if got := Labels(data); got != `{"a*":1.50,"org":{"vip":true,"deep":{"est":"é"}}}` {
		t.Errorf("got %s", got)
	}
	for by, want := range map[string]string{
		"data.log": "", "data.list": "", "data.list.0": "", "data.none": "", "data.a*": "1.50", "data.or*": "", "data.org.vip": "true", "data.org.deep.est": "é",
		"day": "2027-03-01", "week": "2027-W09", "month": "2027-03",
	} {
		groupOf, _ := grouping(by)
		if whole, kept := groupOf(Outcome{ResolvedAt: monday, Data: data}), groupOf(Outcome{ResolvedAt: monday, Data: Labels(data)}); whole != want || kept != want {
			t.Errorf("%s gives %q and %q, want %q", by, whole, kept, want)
		}
	}
	wide := Labels(`{"a":{"b":{` + strings.Repeat(`"key":"value",`, 100) + `"z":1}}}`)
	if len(wide) > maxLabels || len(wide) < maxLabels-20 || !json.Valid([]byte(wide)) {
		t.Errorf("got %d bytes: %s", len(wide), wide)
	}
}

// FuzzLabels holds that an outcome stays in its group once its ticket's data has been cut to labels.
func FuzzLabels(f *testing.F) {
	f.Add(`{"tier": "gold", "a": {"b": {"c": 1.50}}, "list": [1]}`, "a.b.c")
	f.Add(`{"@this": true, "a*": {"#": "\u00e9"}}`, "a*.#")
	f.Fuzz(func(t *testing.T, data, field string) {
		groupOf, err := grouping("data." + field)
		var object map[string]any
		if err != nil || json.Unmarshal([]byte(data), &object) != nil || object == nil {
			return
		}
		distinct, _ := json.Marshal(object) // JSON does not say which of two equal keys counts
		data = string(distinct)
		labels := Labels(data)
		if labels != "" && !json.Valid([]byte(labels)) || len(labels) > maxLabels {
			t.Fatalf("the labels are %s", labels)
		}
		// Only what does not fit may be lost.
		if before, after := groupOf(Outcome{Data: data}), groupOf(Outcome{Data: labels}); before != after && len(data) < maxLabels-maxDepth {
			t.Errorf("by %s, the group %q became %q: the labels are %s", field, before, after, labels)
		}
	})
}
