package records

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/pkg/wire"
)

var commandFields = []string{"action", "policy", "policies", "key", "at", "until", "by", "summary", "data", "quiet", "to_policy"}

// Tickets says how records become ticket commands.
//
// A JSON record is a command as the API takes it, but for the spelling of its dates. A CSV has the
// same fields as columns; with no action column every row is an open, and any other column goes into data.
type Tickets struct {
	// Policy is that of a command that names none.
	Policy string
	// Quiet is the quiet of an open that does not say.
	Quiet bool
	// DataField, if set, names a field of data. A CSV's column takes its spelling, whatever the header's own.
	DataField string
	// Check, if set, may refuse a valid command.
	Check func(line int, c *wire.Command) error
}

// Commands yields the source's commands, and ends at the first error.
func (t Tickets) Commands(src *Source) iter.Seq2[wire.Command, error] {
	return func(yield func(wire.Command, error) bool) {
		errStopped := errors.New("stopped")
		err := t.each(src, func(_ int, c wire.Command, _ []byte) error {
			if !yield(c, nil) {
				return errStopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(wire.Command{}, err)
		}
	}
}

// Spool checks all of the source and spools its commands.
func (t Tickets) Spool(src *Source) (*Spool, error) {
	spool, err := newSpool()
	if err != nil {
		return nil, err
	}
	return spool.finish(t.each(src, func(line int, _ wire.Command, object []byte) error {
		spool.add(line, object)
		return nil
	}))
}

func (t Tickets) each(src *Source, take func(line int, c wire.Command, object []byte) error) error {
	first, spellings := true, commandFields
	if t.DataField != "" {
		spellings = slices.Concat(commandFields, []string{t.DataField, "data." + t.DataField})
	}
	for r, err := range src.read(layout{required: []string{"key"}, spellings: spellings}) {
		if err != nil {
			return err
		}
		if first && r.columns != nil {
			if err := checkColumns(src, r); err != nil {
				return err
			}
		}
		first = false
		object, err := t.object(src, r)
		var c wire.Command
		if err == nil {
			c, err = wire.ParseCommand(object)
		}
		if err == nil && t.Check != nil {
			err = t.Check(r.line, &c)
		}
		if err != nil {
			return &Error{src.Name, r.line, err}
		}
		if err := take(r.line, c, object); err != nil {
			return err
		}
	}
	return nil
}

// checkColumns keeps a column that was meant as a field from slipping into data, by a CSV's first row.
func checkColumns(src *Source, r *record) error {
	if !slices.Contains(r.columns, "key") {
		return src.errorf(0, "has no column named key; its columns are %.300s", strings.Join(r.columns, ", "))
	}
	var extra []string
	for i, column := range r.columns {
		if slices.Contains(commandFields, column) || strings.HasPrefix(column, "data.") {
			continue
		}
		meant := ""
		if _, _, err := src.Dates.Parse(r.cells[i]); !errors.Is(err, errNoDate) && !plainNumber.MatchString(r.cells[i]) {
			meant = "at"
		} else if slices.Contains([]string{"status", "state", "event", "command"}, fold(column)) {
			meant = "action"
		}
		if meant != "" && !slices.Contains(r.columns, meant) {
			return src.errorf(r.line, "there is no column named %[1]s, but %.40[2]q may be meant as that; rename it to %[1]s or, to keep it as data, to data.%.40[2]s", meant, column)
		}
		extra = append(extra, column)
	}
	if extra != nil {
		src.notef("these columns go into each ticket's data: %.300s", strings.Join(extra, ", "))
	}
	return nil
}

// object returns the record as the API takes it, in memory of its own.
func (t Tickets) object(src *Source, r *record) (object []byte, err error) {
	fields := gjson.ParseBytes(r.json)
	if !fields.IsObject() {
		return nil, errors.New("a command must be a JSON object")
	}
	b := commandBuilder{src: src, fromCSV: r.columns != nil, object: make([]byte, 0, len(r.json)+64)}
	fields.ForEach(func(key, value gjson.Result) bool {
		if err = b.add(key, value); err != nil {
			err = fmt.Errorf("%.40s: %w", key.Str, err)
		}
		return err == nil
	})
	if err != nil {
		return nil, err
	}
	if b.fromCSV && !slices.Contains(r.columns, "action") {
		b.action, b.object = wire.ActionOpen, appendText(b.object, "action", string(wire.ActionOpen))
	}
	if !b.hasPolicy {
		if t.Policy == "" {
			return nil, errors.New("names no policy; add one, or give --policy")
		}
		b.object = appendText(b.object, "policy", t.Policy)
	}
	if t.Quiet && !b.hasQuiet && b.action.Opens() {
		b.object = append(b.object, `,"quiet":true`...)
	}
	if len(b.data) > 0 {
		b.object = append(append(append(b.object, `,"data":{`...), b.data[1:]...), '}')
	}
	b.object[0] = '{'
	return append(b.object, '}'), nil
}

// commandBuilder gathers the members of a command and of its data, each with a comma before it.
type commandBuilder struct {
	src                 *Source
	fromCSV             bool
	object, data        []byte
	action              wire.Action
	hasPolicy, hasQuiet bool
}

func (b *commandBuilder) add(key, value gjson.Result) (err error) {
	name, raw, text := key.Str, value.Raw, strings.TrimSpace(value.Str)
	if value.Type == gjson.Number {
		text = raw
	}
	switch {
	case b.fromCSV && !slices.Contains(commandFields, name):
		b.data = appendText(b.data, strings.TrimPrefix(name, "data."), text)
		return nil
	case value.Type == gjson.Null, value.Type == gjson.String && text == "":
		return nil
	case name == "action" && text != "":
		b.action = wire.Action(fold(text))
		raw = string(AppendString(nil, string(b.action)))
	case name == "policy":
		b.hasPolicy = true
	case name == "policies":
		b.hasPolicy = true
		if b.fromCSV {
			list, _ := json.Marshal(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == ',' || r == ';' })) // strings always encode
			raw = string(list)
		}
	case name == "key":
		err = checkIdentifier("the value", text)
	case (name == "at" || name == "until") && text != "":
		var at time.Time
		at, err = b.src.time(text)
		raw = `"` + at.Format(time.RFC3339Nano) + `"`
	case name == "quiet":
		b.hasQuiet = true
		if said, known := booleans[fold(text)]; known {
			raw = said
		}
	case name == "data" && b.fromCSV:
		if wire.CheckJSON([]byte(text)) != nil || text[0] != '{' {
			return errors.New(`must be a JSON object, such as {"team": "ops"}`)
		}
		if members := gjson.Get(text, "@ugly").Raw; members != "{}" {
			b.data = append(append(b.data, ','), members[1:len(members)-1]...)
		}
		return nil
	}
	b.object = append(append(append(append(b.object, ','), key.Raw...), ':'), raw...)
	return err
}

var booleans = map[string]string{"true": "true", "yes": "true", "1": "true", "false": "false", "no": "false", "0": "false"}

// appendText appends a further member to an object, unless its value is empty.
func appendText(dst []byte, key, value string) []byte {
	if value == "" {
		return dst
	}
	return AppendString(append(AppendString(append(dst, ','), key), ':'), value)
}
