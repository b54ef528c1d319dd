package config

import (
	_ "embed" // for the starter
	"fmt"
	"reflect"

	"github.com/sluice/sluice/pkg/wire"
)

// Limits on input. MaxEntryBytes binds each route, policy and calendar, as JSON.
const (
	MaxFileBytes  = 4 << 20
	MaxEntryBytes = 256 << 10
)

// Starter is the commented config that `sluice init` writes, and that a server
// with no other uses.
//
//go:embed starter.yaml
var Starter string

// Load reads and checks a config file. See [Parse].
func Load(path string) (*Config, error) {
	data, err := readFile(path, MaxFileBytes)
	if err != nil {
		return nil, fmt.Errorf("read config: %w", err)
	}
	return Parse(path, data)
}

// Parse reads and checks a config in YAML or JSON; name is the file's name in
// errors. It resolves no secret and opens no file. Any error is an *Error.
func Parse(name string, data []byte) (*Config, error) {
	r, cfg := newReport(name), &Config{}
	if len(data) > MaxFileBytes {
		r.addAt(0, "", "", fmt.Sprintf("a config is at most %s", Size(MaxFileBytes)))
	} else if root := readYAML(data, r); root != nil {
		(&decoder{report: r}).decode(root, reflect.ValueOf(cfg).Elem(), "", rule{})
		checker{report: r, namespace: wire.DefaultNamespace}.config(cfg)
	}
	if err := r.result(); err != nil {
		return nil, err
	}
	return cfg, nil
}

// ParseRoute reads and checks a route that was sent to the API as JSON, and
// marks it FromAPI. It refuses whatever would use the server's own files,
// environment or NATS connection: env, file, tls, source and nats. Whether its
// calendar exists is for [Store.PutRoute] to say. Any error is an *Error.
func ParseRoute(name string, data []byte) (*Route, error) {
	r := newReport("")
	if !wire.ValidName(name) {
		r.addAt(0, "route", name, nameRule)
	}
	route := &Route{FromAPI: true}
	if len(data) > MaxEntryBytes {
		r.addAt(0, "", "", fmt.Sprintf("a route is at most %s", Size(MaxEntryBytes)))
	} else if root, err := readJSON(data); err != nil {
		r.addAt(0, "", "", err.Error())
	} else {
		(&decoder{report: r, api: true}).decode(root, reflect.ValueOf(route).Elem(), "", rule{})
		c := checker{report: r, namespace: wire.DefaultNamespace}
		c.route("", route)
		c.tenant("", name, route)
	}
	if err := r.result(); err != nil {
		return nil, err
	}
	return route, nil
}
