// Package configfile turns YAML or JSON into checked settings. It resolves no secret. Its tests generate
// docs/sluice.schema.json from the same struct tags.
package configfile

import (
	_ "embed" // for the starter
	"fmt"
	"reflect"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configcheck"
	"github.com/sluice/sluice/internal/config/document"
	"github.com/sluice/sluice/pkg/wire"
)

// Starter is the commented config that `sluice init` writes, and that a server
// with no other uses.
//
//go:embed starter.yaml
var Starter string

// Load reads and checks a config file. See [Parse].
func Load(path string) (*config.Config, error) {
	data, err := config.ReadFile(path, config.MaxFileBytes)
	if err != nil {
		return nil, fmt.Errorf("read config: %w", err)
	}
	return Parse(path, data)
}

// Parse reads and checks a config in YAML or JSON; name is the file's name in
// errors. It resolves no secret and opens no file. Any error is an *Error.
func Parse(name string, data []byte) (*config.Config, error) {
	r, cfg := configcheck.NewReport(name), &config.Config{}
	if len(data) > config.MaxFileBytes {
		r.AddAt(0, "", "", fmt.Sprintf("a config is at most %s", config.Size(config.MaxFileBytes)))
	} else if root := document.ReadYAML(data, func(line int, reason string) { r.AddAt(line, "", "", reason) }); root != nil {
		(&decoder{Report: r}).decode(root, reflect.ValueOf(cfg).Elem(), "", document.Rule{})
		configcheck.Config(r, wire.DefaultNamespace, cfg)
	}
	if err := r.Err(); err != nil {
		return nil, err
	}
	return cfg, nil
}

// ParseRoute reads and checks a route that was sent to the API as JSON, and
// marks it FromAPI. It refuses whatever would use the server's own files,
// environment or NATS connection: env, file, tls, source and nats. Whether its
// calendar exists is for the store to say. Any error is an *Error.
func ParseRoute(name string, data []byte) (*config.Route, error) {
	r := configcheck.NewReport("")
	if !wire.ValidName(name) {
		r.AddAt(0, "route", name, configcheck.NameRule)
	}
	route := &config.Route{FromAPI: true}
	if len(data) > config.MaxEntryBytes {
		r.AddAt(0, "", "", fmt.Sprintf("a route is at most %s", config.Size(config.MaxEntryBytes)))
	} else if root, err := document.ReadJSON(data); err != nil {
		r.AddAt(0, "", "", err.Error())
	} else {
		(&decoder{Report: r, api: true}).decode(root, reflect.ValueOf(route).Elem(), "", document.Rule{})
		configcheck.Route(r, name, route)
	}
	if err := r.Err(); err != nil {
		return nil, err
	}
	return route, nil
}

// Decode reads one entry, as [config.Encode] wrote it, by the rules of its struct tags alone. fromAPI refuses what
// [ParseRoute] does.
func Decode[T any](data []byte, fromAPI bool) (*T, error) {
	root, err := document.ReadJSON(data)
	if err != nil {
		return nil, err
	}
	value, d := new(T), decoder{Report: configcheck.NewReport(""), api: fromAPI}
	d.decode(root, reflect.ValueOf(value).Elem(), "", document.Rule{})
	return value, d.Err()
}
