package sla

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/pkg/wire"
)

// A report can group by a value of up to maxLabel bytes that lies up to maxDepth deep in a ticket's data.
// An outcome that outlives its ticket keeps the first maxLabels bytes of such values.
const (
	maxLabel  = 64
	maxDepth  = 3
	maxLabels = 512
)

func grouping(by string) (func(Outcome) string, error) {
	switch by {
	case "", "policy":
		return func(o Outcome) string { return o.Policy }, nil
	case "day":
		return func(o Outcome) string { return o.ResolvedAt.UTC().Format(time.DateOnly) }, nil
	case "week":
		return func(o Outcome) string {
			year, week := o.ResolvedAt.UTC().ISOWeek()
			return fmt.Sprintf("%d-W%02d", year, week)
		}, nil
	case "month":
		return func(o Outcome) string { return o.ResolvedAt.UTC().Format("2006-01") }, nil
	}
	field, isField := strings.CutPrefix(by, "data.")
	names := strings.Split(field, ".")
	if !isField || len(by) > wire.MaxText || len(names) > maxDepth || slices.Contains(names, "") {
		return nil, &wire.FieldError{Field: "by", Reason: fmt.Sprintf("must be policy, day, week, month, or a field such as data.tier, at most %d deep", maxDepth)}
	}
	for i, name := range names {
		names[i] = gjson.Escape(name)
	}
	return func(o Outcome) string {
		value := gjson.Get(o.Data, names[0])
		for _, name := range names[1:] {
			if !value.IsObject() {
				return ""
			}
			value = value.Get(name)
		}
		return label(value)
	}, nil
}

// label is a value as a group's name; empty if it cannot be one.
func label(value gjson.Result) string {
	text := value.Raw
	switch value.Type {
	case gjson.Null, gjson.JSON:
		return ""
	case gjson.String:
		text = value.Str
	default:
	}
	if len(text) > maxLabel {
		return ""
	}
	return text
}

// Labels returns what a report can use of a ticket's data, as a JSON object; empty if that is nothing.
func Labels(data string) string { return string(appendLabels(nil, gjson.Parse(data), maxDepth)) }

func appendLabels(out []byte, object gjson.Result, depth int) []byte {
	start, separator := len(out), byte('{')
	object.ForEach(func(key, value gjson.Result) bool {
		before := len(out)
		out = append(append(append(out, separator), key.Raw...), ':')
		valueAt := len(out)
		if value.IsObject() && depth > 1 {
			out = appendLabels(out, value, depth-1)
		} else if label(value) != "" {
			out = append(out, value.Raw...)
		}
		// Each level still has its brace to close.
		if len(out) == valueAt || len(out)+maxDepth-depth >= maxLabels {
			out = out[:before]
		} else {
			separator = ','
		}
		return true
	})
	if len(out) == start {
		return out
	}
	return append(out, '}')
}
