// Package configdiff says what differs between two configs, without showing their secrets. It does no I/O.
package configdiff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/document"
	"github.com/sluice/sluice/internal/display"
)

// Action is what a change does to an entry.
type Action string

// The actions.
const (
	Added   Action = "added"
	Changed Action = "changed"
	Removed Action = "removed"
)

// Changes is the difference between two configs. It holds no secret. Made in
// its order, the changes never leave an entry that names a missing one of another kind.
type Changes []Change

// Change is the difference in one entry.
type Change struct {
	Action Action        `json:"action"`
	Kind   config.Kind   `json:"kind"`
	Name   string        `json:"name"`
	Fields []FieldChange `json:"fields,omitempty"` // if Action is Changed
	// Notes tell a person of effects that Fields do not show.
	Notes []string `json:"notes,omitempty"`
}

// FieldChange is the difference in one setting. Old or New is empty if that
// side does not set it. They are equal if only a hidden part changed.
type FieldChange struct {
	Field string `json:"field"`
	Old   string `json:"old,omitempty"`
	New   string `json:"new,omitempty"`
}

// String gives a line for each entry, changed setting and note, or "no changes".
func (cs Changes) String() string {
	var lines []string
	for _, c := range cs {
		sign := map[Action]string{Added: "+", Changed: "~", Removed: "-"}[c.Action]
		lines = append(lines, fmt.Sprintf("%s %s %s", sign, c.Kind, c.Name))
		for _, f := range c.Fields {
			if f.Old == f.New {
				lines = append(lines, fmt.Sprintf("    %s: changed", f.Field))
			} else {
				lines = append(lines, fmt.Sprintf("    %s: %s -> %s", f.Field, cmp.Or(f.Old, "(not set)"), cmp.Or(f.New, "(not set)")))
			}
		}
		for _, note := range c.Notes {
			lines = append(lines, "    note: "+note)
		}
	}
	return cmp.Or(strings.Join(lines, "\n"), "no changes")
}

// Diff returns what turns before into after. A nil config is an empty one.
func Diff(before, after *config.Config) Changes {
	before, after = cmp.Or(before, &config.Config{}), cmp.Or(after, &config.Config{})
	calendars, goneCalendars := diffKind(config.KindCalendar, before.Calendars, after.Calendars)
	limits, goneLimits := diffKind(config.KindLimit, before.Limits, after.Limits)
	routes, goneRoutes := diffKind(config.KindRoute, before.Routes, after.Routes)
	people, gonePeople := diffKind(config.KindPerson, before.People, after.People)
	schedules, goneSchedules := diffKind(config.KindSchedule, before.Schedules, after.Schedules)
	noteQuotas(routes, before.Routes, after.Routes)
	policies, gonePolicies := diffKind(config.KindPolicy, before.Policies, after.Policies)
	tokens, goneTokens := diffKind(config.KindToken, before.Tokens, after.Tokens)
	return append(Changes{}, slices.Concat(goneTokens, tokens, calendars, limits, routes, people, schedules, policies,
		gonePolicies, goneSchedules, gonePeople, goneRoutes, goneLimits, goneCalendars)...)
}

// ChangedFields names the settings in which two routes differ.
func ChangedFields(before, after *config.Route) (fields []string) {
	for _, change := range diffNodes("", config.Encode(before), config.Encode(after)) {
		fields = append(fields, change.Field)
	}
	return fields
}

func diffKind[T any](kind config.Kind, before, after map[string]*T) (put, removed Changes) {
	for name, entry := range config.Sorted(after) {
		if before[name] == nil {
			put = append(put, Change{Action: Added, Kind: kind, Name: name})
		} else if fields := diffNodes("", config.Encode(before[name]), config.Encode(entry)); len(fields) > 0 {
			put = append(put, Change{Action: Changed, Kind: kind, Name: name, Fields: fields})
		}
	}
	for name := range config.Sorted(before) {
		if after[name] == nil {
			removed = append(removed, Change{Action: Removed, Kind: kind, Name: name})
		}
	}
	return put, removed
}

// diffNodes is empty only if a and b, of which either may be nil, are stored alike.
func diffNodes(path string, a, b *document.Node) (fields []FieldChange) {
	if a != nil && b != nil {
		if string(a.JSON()) == string(b.JSON()) {
			return nil
		}
		if a.Shape == b.Shape {
			fields = diffMembers(path, a, b)
		}
	}
	if len(fields) > 0 {
		return fields
	}
	// Only a person is a list, and so differs as a whole.
	return []FieldChange{{display.Printable(cmp.Or(path, "steps"), 300), show(a), show(b)}}
}

// diffMembers pairs the members of two mappings by key, and of two lists by name.
func diffMembers(path string, a, b *document.Node) (fields []FieldChange) {
	before, after := labelled(a), labelled(b)
	if before == nil || after == nil {
		return nil
	}
	for label, m := range config.Sorted(after) {
		fields = append(fields, diffNodes(document.Child(path, label), before[label], m)...)
	}
	for label, m := range config.Sorted(before) {
		if after[label] == nil {
			fields = append(fields, diffNodes(document.Child(path, label), m, nil)...)
		}
	}
	return fields
}

// labelled returns n's members by label, or nil if one has none that may be shown.
func labelled(n *document.Node) map[string]*document.Node {
	members := map[string]*document.Node{}
	for _, m := range n.Members {
		label := m.Key
		if n.Shape == document.List {
			name := m.Get("name")
			if name == nil || name.Shown != "" {
				return nil
			}
			label = name.Text
		}
		members[label] = m
	}
	return members
}

func show(n *document.Node) string {
	const maxShown = 200
	switch {
	case n == nil:
		return ""
	case n.Shape == document.Scalar && n.Text != "":
		return display.Printable(cmp.Or(n.Shown, n.Text), maxShown)
	}
	return display.Printable(string(n.RedactedJSON()), maxShown)
}
