package records

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/pkg/wire"
)

// Field is a message's field that a template can fill, named as its flag is.
type Field string

// The fields.
const (
	To        Field = "to"
	ID        Field = "id"
	Tag       Field = "tag"
	Priority  Field = "priority"
	Cost      Field = "cost"
	SendAt    Field = "send-at"
	ExpiresAt Field = "expires-at"
	// Tenant is only an event's.
	Tenant Field = "tenant"
)

// Fields lists those that both a message and an event have.
var Fields = []Field{To, ID, Tag, Priority, Cost, SendAt, ExpiresAt}

// Set fills the field from text, which if empty leaves it unset.
func (f Field) Set(m *wire.Message, text string, readTime func(string) (time.Time, error)) (err error) {
	switch {
	case text == "":
	case f == Tenant:
		m.Tenant = text
	case f == To:
		m.To = text
	case f == ID:
		m.ID = text
	case f == Tag:
		m.Tag = text
	case f == Priority:
		m.Priority, err = wholeNumber(text, wire.PriorityLow)
	case f == Cost:
		var cost int
		cost, err = wholeNumber(text, wire.MaxCost)
		m.Cost = int64(cost)
	case f == SendAt:
		m.SendAt, err = readTime(text)
	case f == ExpiresAt:
		m.ExpiresAt, err = readTime(text)
	}
	return err
}

func wholeNumber(text string, most int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSuffix(text, ".0"))
	if err != nil || n < 1 || n > most {
		return 0, fmt.Errorf("%.40q is not a whole number from 1 to %d", text, most)
	}
	return n, nil
}

// Mailing says how records become messages. Each record is one payload.
type Mailing struct {
	// Message has what all the messages share.
	Message   wire.Message
	Templates map[Field]*render.Template
	// Reads names the payload's fields as the route spells them. A CSV's columns take those
	// spellings, or else the templates'.
	Reads []string
	// Requires names those without which the route cannot send a payload.
	Requires []string
	// Check, if set, refuses a message that the route could not send.
	Check func(*wire.Message) error
	// Run goes into the ids that are made up, so that the same records can be sent afresh.
	Run string
}

// Messages checks all of the source and spools its messages.
//
// Unless the mailing gives ids, they are made from a digest of all the records and each one's number.
// The same records thus get the same ids however the file is saved, rows that are alike get
// different ones, and two files that merely begin alike share none.
func Messages(src *Source, mailing Mailing) (*Spool, Repeats, error) {
	spool, err := newSpool()
	if err != nil {
		return nil, Repeats{}, err
	}
	repeats, err := mailing.fill(spool, src)
	spool, err = spool.finish(err)
	return spool, repeats, err
}

func (m *Mailing) fill(spool *Spool, src *Source) (Repeats, error) {
	var templates []fieldTemplate
	var named []string
	for _, field := range append([]Field{Tenant}, Fields...) {
		if t := m.Templates[field]; t != nil {
			templates = append(templates, fieldTemplate{field, t, t.Fields()})
			named = append(named, t.Fields()...)
		}
	}
	file, err := newTempFile()
	if err != nil {
		return Repeats{}, err
	}
	defer file.Close()
	ids, digest := &repeatFinder{file: file}, digest{Hash: sha256.New()}
	digest.Write(AppendString(nil, m.Run))
	if m.Message.IsEvent() { // one route may get the same file under several topics and tenants
		digest.Write(AppendString(AppendString(nil, m.Message.Topic), m.Message.Tenant))
	}

	var line []byte
	toldOfFormula := false
	for r, err := range src.read(layout{required: named, spellings: slices.Concat(m.Reads, named)}) {
		if err != nil {
			return Repeats{}, err
		}
		if spool.Count == 0 {
			if err := m.checkNoColumnMeant(r); err != nil {
				return Repeats{}, &Error{File: src.Name, Err: err}
			}
		}
		msg := m.Message
		msg.Payload = r.json
		for _, f := range templates {
			if err := f.fill(&msg, r, src); err != nil {
				return Repeats{}, src.errorf(r.line, "--%s: %w", f.field, err)
			}
		}
		if err := msg.Validate(); err != nil {
			return Repeats{}, &Error{src.Name, r.line, err}
		}
		if string(r.json) == "null" {
			return Repeats{}, src.errorf(r.line, "null is no payload; delete it")
		}
		if err := m.checkRequired(r); err != nil {
			return Repeats{}, &Error{src.Name, r.line, err}
		}
		if m.Check != nil {
			if err := m.Check(&msg); err != nil {
				return Repeats{}, &Error{src.Name, r.line, err}
			}
		}
		if i := slices.IndexFunc(r.cells, isFormulaError); i >= 0 && !toldOfFormula {
			toldOfFormula = true
			src.notef("line %d has the formula error %.40q in %.60s; such cells go into payloads as they are", r.line, r.cells[i], r.columns[i])
		}
		if msg.ID == "" {
			digest.add(r)
		} else if err := ids.add(r.line, msg.Tenant+" "+msg.To, msg.ID); err != nil {
			return Repeats{}, err
		}
		line = msg.AppendJSON(line[:0])
		spool.add(r.line, line)
	}
	if m.Message.ID == "" && m.Templates[ID] == nil {
		spool.idPrefix = "file-" + hex.EncodeToString(digest.Sum(nil)[:10]) + "-"
	}
	return ids.find()
}

// checkNoColumnMeant refuses a recipient, id or tenant that is the same for all, and is the name of one of the record's fields.
func (m *Mailing) checkNoColumnMeant(r *record) error {
	shared := map[Field]string{To: m.Message.To, ID: m.Message.ID, Tenant: m.Message.Tenant}
	for _, field := range []Field{To, ID, Tenant} {
		if name := strings.Trim(shared[field], "{}.$ "); name != "" && r.get(name).Exists() {
			return fmt.Errorf(`--%[1]s %[2]q would be the same for every record, but the records have a field of that name; `+
				`for its values write --%[1]s '{{.%[3]s}}', or for that very text --%[1]s '{{%[2]q}}'`,
				field, shared[field], strings.NewReplacer(" ", "_", "-", "_").Replace(name))
		}
	}
	return nil
}

// checkRequired refuses a record that could only become a dead letter, whose id would then make the corrected one a repeat.
func (m *Mailing) checkRequired(r *record) error {
	for _, name := range m.Requires {
		switch {
		case r.columns == nil && !gjson.GetBytes(r.json, gjson.Escape(name)).Exists():
			return fmt.Errorf("the route %s needs the field %q, which this record lacks", m.Message.Route, name)
		case r.columns != nil && !slices.Contains(r.columns, name):
			return fmt.Errorf("the route %s needs a column %q; the columns are %.300s", m.Message.Route, name, strings.Join(r.columns, ", "))
		}
	}
	return nil
}

// digest sums up records, whatever the order and spelling of a CSV's columns.
type digest struct {
	hash.Hash
	order  []int // of the columns, by folded name
	buffer []byte
}

func (d *digest) add(r *record) {
	d.buffer = d.buffer[:0]
	if r.columns == nil {
		d.buffer = append(d.buffer, r.json...)
	} else if d.order == nil {
		byName := map[string]int{}
		for i, column := range r.columns {
			byName[fold(column)] = i
		}
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			d.order, d.buffer = append(d.order, byName[name]), AppendString(d.buffer, name)
		}
	}
	for _, i := range d.order {
		d.buffer = AppendString(d.buffer, r.cells[i])
	}
	d.buffer = append(d.buffer, '\n')
	d.Write(d.buffer)
}

// fieldTemplate fills one field of each message.
type fieldTemplate struct {
	field    Field
	template *render.Template
	names    []string // the record's fields that the template names
}

func (f *fieldTemplate) fill(m *wire.Message, r *record, src *Source) error {
	identifies := f.field == To || f.field == ID || f.field == Tenant
	fields, blank := make([]render.Field, len(f.names)), len(f.names) > 0
	for i, name := range f.names {
		value := r.get(name)
		text := value.Str
		if value.Type != gjson.String && value.Type != gjson.Null {
			text = value.Raw
		}
		if f.field == To && r.columns != nil && strings.ContainsFunc(text, isHiddenMark) && !strings.ContainsFunc(text, isRightToLeft) {
			return fmt.Errorf("%s is %+.40q, with a character that cannot be seen; type it again", name, text)
		}
		if identifies {
			if err := checkIdentifier(name, text); err != nil {
				return err
			}
		}
		fields[i], blank = render.Raw(name, []byte(value.Raw)), blank && text == ""
	}
	data := render.Fields(fields...)
	if f.template.Uses("") { // it takes the record as a whole, as index does
		data = render.Object(r.json)
	}
	text, err := f.template.Render(data)
	var missing *render.MissingError
	switch {
	case errors.As(err, &missing) && r.columns != nil:
		return fmt.Errorf("there is no column for %s; the columns are %.300s", missing.Field, strings.Join(r.columns, ", "))
	case err != nil:
		return err
	case identifies && (text == "" || blank && !f.hasFallback()):
		return fmt.Errorf("%s is empty; fill it in, or delete the record", cmp.Or(strings.Join(f.names, ", "), "the value"))
	case f.field == Tenant && text == wire.AllTenants:
		return errors.New("a record cannot name every tenant; for that, give --tenant '*'")
	case identifies:
		if err := checkIdentifier("the value", text); err != nil {
			return err
		}
	}
	return f.field.Set(m, text, src.time)
}

// hasFallback reports whether the template copes with absent fields, as with default or if. One that
// does not would give all records with empty cells the same id or recipient, such as "spring-" or "+".
func (f *fieldTemplate) hasFallback() bool {
	_, err := f.template.Render(render.Fields())
	return err == nil
}
