package configstore

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configfile"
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

var entryKinds = []config.Kind{config.KindLimit, config.KindCalendar, config.KindRoute, config.KindPerson, config.KindSchedule, config.KindPolicy, config.KindToken, kindOverrides, kindOwner, kindRevocations}

// inFile reports whether entries of the kind come from the config file.
func inFile(k config.Kind) bool { return k != kindOverrides && k != kindOwner && k != kindRevocations }

func entryKey(kind config.Kind, name string) string { return string(kind) + "." + name }

// splitKey reports false for a key that is not an entry's.
func splitKey(key string) (kind config.Kind, name string, ok bool) {
	prefix, name, _ := strings.Cut(key, ".")
	kind = config.Kind(prefix)
	return kind, name, slices.Contains(entryKinds, kind) && wire.ValidName(name)
}

// encodeEntry returns the entry to store, having made sure that it reads back.
func encodeEntry[T any](value *T, api bool) ([]byte, error) {
	data, err := json.Marshal(envelope{record.FormatVersion, api, config.Encode(value).JSON()})
	if err == nil {
		_, _, err = decodeEntry[T](data)
	}
	return data, err
}

// decodeEntry returns nil for empty data, which is what a removed entry leaves.
func decodeEntry[T any](data []byte) (value *T, api bool, err error) {
	if len(data) == 0 {
		return nil, false, nil
	}
	var e envelope
	if json.Unmarshal(data, &e) != nil { // its error could quote a secret
		return nil, false, errors.New("not a config entry")
	}
	if e.Format < 1 || e.Format > record.FormatVersion {
		return nil, e.API, fmt.Errorf("the entry has format %d, and this version of Sluice reads up to format %d", e.Format, record.FormatVersion)
	}
	value, err = configfile.Decode[T](e.Value, e.API)
	return value, e.API, err
}

// load puts a key's value into the draft; an empty one removes the entry. inSnapshot is false for a key that only serves
// the store. On an error the draft is unchanged. api is known even for most bad entries.
func load(d *config.Draft, key string, data []byte, shards int) (inSnapshot, api bool, err error) {
	if entry, ok := strings.CutPrefix(key, placementPrefix); ok {
		return true, false, loadPlacement(d, entry, data, shards)
	}
	kind, name, ok := splitKey(key)
	if !ok {
		return false, false, nil
	}
	switch kind {
	case config.KindRoute:
		api, err = loadRoute(d, name, data)
	case config.KindLimit:
		err = loadInto(d.SetLimit, name, data)
	case config.KindPolicy:
		err = loadInto(d.SetPolicy, name, data)
	case config.KindPerson:
		err = loadInto(d.SetPerson, name, data)
	case config.KindSchedule:
		err = loadInto(d.SetSchedule, name, data)
	case config.KindToken:
		err = loadInto(d.SetToken, name, data)
	case config.KindCalendar:
		var c *config.Calendar
		if c, _, err = decodeEntry[config.Calendar](data); err == nil {
			err = d.SetCalendar(name, c)
		}
	case kindOwner:
		d.SetOwner(name, string(data))
	case kindRevocations:
		var n int
		if n, err = strconv.Atoi(string(data)); err == nil {
			d.SetRevocations(name, n)
		}
	case kindOverrides:
		var list *[]wire.Override
		if len(data) > 0 {
			err = json.Unmarshal(data, &list)
		}
		if err == nil {
			d.SetOverrides(name, list)
		}
	}
	return true, api, err
}

func loadRoute(d *config.Draft, name string, data []byte) (api bool, err error) {
	r, api, err := decodeEntry[config.Route](data)
	if err != nil {
		return api, err
	}
	if r != nil {
		r.FromAPI = api
	}
	d.SetRoute(name, r)
	return api, nil
}

func loadInto[T any](set func(name string, entry *T), name string, data []byte) error {
	entry, _, err := decodeEntry[T](data)
	if err == nil {
		set(name, entry)
	}
	return err
}
