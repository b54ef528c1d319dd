package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// The bucket has a key KIND.NAME for each entry of the config and for each schedule's overrides, and these.
const (
	keySync = "meta.sync" // written only so that a watch can be read up to it
	keyLock = "meta.lock" // not empty while a writer holds the lock
	keyFile = "meta.file" // the digest of the last file that a server applied at its start
)

// envelope is a stored entry. Value has the config's shape, with its secrets.
type envelope struct {
	Format int             `json:"format"`
	API    bool            `json:"api,omitempty"`
	Value  json.RawMessage `json:"value"`
}

var entryKinds = []Kind{KindLimit, KindCalendar, KindRoute, KindPerson, KindSchedule, KindPolicy, KindToken, kindOverrides, kindOwner, kindRevocations}

// inFile reports whether entries of the kind come from the config file.
func (k Kind) inFile() bool { return k != kindOverrides && k != kindOwner && k != kindRevocations }

func entryKey(kind Kind, name string) string { return string(kind) + "." + name }

// splitKey reports false for a key that is not an entry's.
func splitKey(key string) (kind Kind, name string, ok bool) {
	prefix, name, _ := strings.Cut(key, ".")
	kind = Kind(prefix)
	return kind, name, slices.Contains(entryKinds, kind) && wire.ValidName(name)
}

// encodeEntry returns the entry to store, having made sure that it reads back.
func encodeEntry[T any](value *T, api bool) ([]byte, error) {
	data, err := json.Marshal(envelope{record.FormatVersion, api, encode(value).appendJSON(nil, forStore)})
	if err == nil {
		_, _, err = decodeEntry[T](data)
	}
	return data, err
}

func decodeEntry[T any](data []byte) (value *T, api bool, err error) {
	var e envelope
	if json.Unmarshal(data, &e) != nil { // its error could quote a secret
		return nil, false, errors.New("not a config entry")
	}
	if e.Format < 1 || e.Format > record.FormatVersion {
		return nil, e.API, fmt.Errorf("the entry has format %d, and this version of Sluice reads up to format %d", e.Format, record.FormatVersion)
	}
	root, err := readJSON(e.Value)
	if err != nil {
		return nil, e.API, err
	}
	value = new(T)
	d := decoder{report: newReport(""), api: e.API}
	d.decode(root, reflect.ValueOf(value).Elem(), "", rule{})
	return value, e.API, d.result()
}

// load puts a stored entry into the draft, or removes it if data is empty. On
// an error the draft is unchanged. api is known even for most bad entries.
func (d *draft) load(kind Kind, name string, data []byte) (api bool, err error) {
	switch kind {
	case KindRoute:
		var r *Route
		if len(data) > 0 {
			if r, api, err = decodeEntry[Route](data); err != nil {
				return api, err
			}
			r.FromAPI = api
		}
		d.setRoute(name, r)
	case KindLimit:
		return false, loadInto(&d.limits, name, data)
	case KindPolicy:
		return false, loadInto(&d.policies, name, data)
	case KindPerson:
		return false, loadInto(&d.people, name, data)
	case KindSchedule:
		return false, loadInto(&d.schedules, name, data)
	case KindToken:
		return false, loadInto(&d.tokens, name, data)
	case kindRevocations:
		return false, d.loadRevocations(name, data)
	case kindOwner:
		d.owners.set(name, string(data))
	case kindOverrides:
		return false, d.loadOverrides(name, data)
	case KindCalendar:
		var c calendarEntry
		if len(data) > 0 {
			if c.spec, _, err = decodeEntry[Calendar](data); err != nil {
				return false, err
			}
			if c.compiled, err = c.spec.Compile(); err != nil {
				return false, err
			}
		}
		d.calendars.set(name, c)
	}
	return api, nil
}

// loadInto is [draft.load] for a kind of entry that needs no compiling.
func loadInto[T any](entries *entryMap[*T], name string, data []byte) (err error) {
	var entry *T
	if len(data) > 0 {
		if entry, _, err = decodeEntry[T](data); err != nil {
			return err
		}
	}
	entries.set(name, entry)
	return nil
}
