package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"time"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/intake"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// Selections are read strictly, so that a typo never selects more than was meant.

// maxSelection is the size of a body that names [wire.MaxPage] messages by the longest ids.
const maxSelection = 4 << 20

const (
	selectionUsage = `send {"all": true}, or {"messages": [{"id": "...", "to": "..."}]}, or any of "tag", "to", "since" and "until"`
	routesUsage    = `send {"routes": "mail-*"} or {"tenant": "acme"}, and to narrow it any of "tag", "to", "since" and "until"`
)

// filterFields are the fields of a selection that combine, each as it was written.
type filterFields struct {
	Tag   filterField `json:"tag"`
	To    filterField `json:"to"`
	Since filterField `json:"since"`
	Until filterField `json:"until"`
}

// filterField tells a field that is absent from one that is empty or null, which would widen the selection if it were ignored.
type filterField struct {
	given bool
	text  string
}

func (f *filterField) UnmarshalJSON(data []byte) error {
	f.given = true
	return json.Unmarshal(data, &f.text)
}

func (f filterFields) empty() bool { return f == filterFields{} }

func (f filterFields) selection() (which wire.Selection, err error) {
	for i, field := range []filterField{f.Tag, f.To, f.Since, f.Until} {
		if field.given && field.text == "" {
			return which, problem.Field(wire.CodeInvalid, []string{"tag", "to", "since", "until"}[i], "is empty; give it a value, or leave it out")
		}
	}
	which.Tag, which.To = f.Tag.text, f.To.text
	if which.Since, err = f.Since.time("since"); err != nil {
		return which, err
	}
	if which.Until, err = f.Until.time("until"); err != nil {
		return which, err
	}
	return which, which.CheckFilter()
}

func (f filterField) time(name string) (time.Time, error) {
	if !f.given {
		return time.Time{}, nil
	}
	t, err := wire.ParseTime(f.text)
	switch {
	case err != nil:
		return t, problem.Field(wire.CodeInvalid, name, "%s", err)
	case t.IsZero():
		return t, problem.Field(wire.CodeInvalid, name, "is the zero time; give it a value, or leave it out")
	}
	return t, nil
}

// queryFilter reads those of tag, to, since and until that the query has.
func (c *call) queryFilter() (wire.Selection, error) {
	if name := lostPlus(c.query, c.r.URL.RawQuery); name != "" {
		return wire.Selection{}, problem.Field(wire.CodeInvalid, name, "%s", plusHint)
	}
	field := func(name string) filterField { return filterField{c.query.Has(name), c.query.Get(name)} }
	return filterFields{Tag: field("tag"), To: field("to"), Since: field("since"), Until: field("until")}.selection()
}

// searchFilter is queryFilter for a call that only reads. There an empty parameter, as a form sends it, is no filter.
func (c *call) searchFilter() (wire.Selection, error) {
	maps.DeleteFunc(c.query, func(_ string, values []string) bool { return values[0] == "" })
	return c.queryFilter()
}

// querySelection reads a selection from the query.
func (c *call) querySelection() (wire.Selection, error) {
	which, err := c.queryFilter()
	if err != nil {
		return which, err
	}
	filtered := which.Tag != "" || which.To != "" || !which.Since.IsZero() || !which.Until.IsZero()
	if which.All = c.query.Get("all") == "true"; which.All && !filtered || filtered && !c.query.Has("all") {
		return which, nil
	}
	return wire.Selection{}, problem.New(wire.CodeInvalid,
		"the call does not say which messages; end the path in a message's id, or give all=true, or any of tag, to, since and until")
}

const plusHint = "in a query + stands for a space, so write a plus as %2B"

// lostPlus names the parameter, if any, in which the plus of a phone number or a time zone was read as a space.
func lostPlus(query url.Values, raw string) string {
	switch {
	case strings.Contains("&"+raw, "&to=+"):
		return "to"
	case strings.Contains(query.Get("since"), " ") && strings.Contains(raw, "+"):
		return "since"
	case strings.Contains(query.Get("until"), " ") && strings.Contains(raw, "+"):
		return "until"
	}
	return ""
}

// parseSelection reads a body that is a [wire.Selection].
func parseSelection(body []byte) (wire.Selection, error) {
	var given struct {
		All      bool        `json:"all"`
		Messages *[]wire.Ref `json:"messages"`
		filterFields
	}
	if err := decodeStrictly(body, &given, selectionUsage); err != nil {
		return wire.Selection{}, err
	}
	switch named, filtered := given.Messages != nil, !given.empty(); {
	case given.All && !named && !filtered:
		return wire.Selection{All: true}, nil
	case filtered && !given.All && !named:
		return given.selection()
	case named && !given.All && !filtered && len(*given.Messages) > 0:
		return wire.Selection{Messages: *given.Messages}, checkRefs(*given.Messages)
	}
	return wire.Selection{}, problem.New(wire.CodeInvalid, "the body does not say which messages; %s", selectionUsage)
}

// parseRoutesSelection reads a body that is a [wire.RoutesSelection].
func parseRoutesSelection(body []byte) (which wire.RoutesSelection, err error) {
	var given struct {
		Routes filterField `json:"routes"`
		Tenant filterField `json:"tenant"`
		All    *bool       `json:"all"`
		filterFields
	}
	if err := decodeStrictly(body, &given, routesUsage); err != nil {
		return which, err
	}
	switch which.Routes, which.Tenant = given.Routes.text, given.Tenant.text; {
	case given.Tenant.given && !wire.ValidTenant(which.Tenant):
		return which, problem.Field(wire.CodeInvalid, "tenant", wire.TenantRule)
	case which.Routes == "" && which.Tenant == "":
		return which, problem.Field(wire.CodeInvalid, "routes", "is required; %s", routesUsage)
	case given.Routes.given && !wire.ValidPattern(which.Routes):
		return which, problem.Field(wire.CodeInvalid, "routes", "must be a route's name, in which * stands for any characters")
	case given.All != nil && *given.All != given.empty():
		return which, problem.New(wire.CodeInvalid, "the body does not say which messages; %s", routesUsage)
	case given.empty():
		which.All = true
		return which, nil
	}
	which.Selection, err = given.selection()
	return which, err
}

// decodeStrictly refuses unknown fields. An empty body has no fields. usage says what to send instead.
func decodeStrictly[T any](body []byte, into *T, usage string) error {
	if body = intake.TrimBOM(body); len(body) == 0 {
		return nil
	}
	err := wire.CheckJSON(body)
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(into)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("a JSON %s is out of place", strings.Fields(wrong.Value)[0])
	}
	if err != nil {
		return problem.New(wire.CodeInvalid, "%s; %s", wire.Clip(strings.TrimPrefix(err.Error(), "json: "), 200), usage)
	}
	return nil
}

func checkRefs(refs []wire.Ref) error {
	if len(refs) > wire.MaxPage {
		return problem.Field(wire.CodeInvalid, "messages", "may name %d at most", wire.MaxPage)
	}
	for i, ref := range refs {
		if wrong, ok := errors.AsType[*wire.FieldError](checkRef(ref)); ok {
			return problem.Field(wire.CodeInvalid, fmt.Sprintf("messages[%d].%s", i, wrong.Field), "%s", wrong.Reason)
		}
	}
	return nil
}
