// Package access decides who a caller of the HTTP API is, and what they may do. Every such decision is made here, from
// the caller's token. It reads the config and the secrets that it names, and writes nothing.
//
// Each call of the API has a [Rule], which is checked before the call runs. A call whose body or answer names routes,
// topics or policies then asks the [Caller] about each. What a narrowed token does not name is answered as if it did not exist.
package access

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// Rule says who may make a call. The zero value lets nobody.
type Rule struct {
	// anyOf are the permissions of which the caller needs one.
	anyOf  []wire.Permission
	target target
}

// target is what a call can touch.
type target int

const (
	nothing    target = iota
	public            // nothing private, or it carries its own credential
	named             // what its body, query or answer names; it asks the Caller about each
	pathRoute         // the route in its path
	deployment        // what no token can name, so it is closed to a narrowed one
	server            // the server's own files and environment, and so every other token
)

func rule(r target, anyOf ...wire.Permission) Rule { return Rule{anyOf, r} }

// The rules.
var (
	Public   = Rule{target: public}
	AnyToken = rule(named, wire.Permissions()...)

	Send      = rule(named, wire.MaySend)
	Command   = rule(named, wire.MaySend, wire.MayOperate)
	Read      = rule(named, wire.MayRead)
	Operate   = rule(named, wire.MayOperate)
	Configure = rule(named, wire.MayConfigure)

	ReadRoute      = rule(pathRoute, wire.MayRead)
	OperateRoute   = rule(pathRoute, wire.MayOperate)
	ConfigureRoute = rule(pathRoute, wire.MayConfigure)

	ReadDeployment      = rule(deployment, wire.MayRead)
	OperateDeployment   = rule(deployment, wire.MayOperate)
	ConfigureDeployment = rule(deployment, wire.MayConfigure)

	Administer = rule(server, wire.MayConfigure)
)

// IsPublic reports whether the call needs no token.
func (r Rule) IsPublic() bool { return r.target == public }

// Submits reports whether the call takes messages or ticket commands.
func (r Rule) Submits() bool {
	return r.target != public && len(r.anyOf) < len(wire.Permissions()) && slices.Contains(r.anyOf, wire.MaySend)
}

// Changes reports whether the call operates or configures something.
func (r Rule) Changes() bool {
	return len(r.anyOf) == 1 && (r.anyOf[0] == wire.MayOperate || r.anyOf[0] == wire.MayConfigure)
}

// NamesRoute reports whether the route in the call's path must be one that the caller [Caller.SeesRoute].
func (r Rule) NamesRoute() bool { return r.target == pathRoute }

// Check refuses a caller who may not make the call, whatever it names.
func (r Rule) Check(c *Caller) error {
	switch {
	case r.target == nothing:
		return problem.New(wire.CodeForbidden, "no token may make this call")
	case !slices.ContainsFunc(r.anyOf, c.Has) && c.Name == SendName:
		return problem.New(wire.CodeForbidden, "the send token may only submit messages and ticket commands; this call needs the server's --token")
	case !slices.ContainsFunc(r.anyOf, c.Has):
		return problem.New(wire.CodeForbidden, "this token may %s, and this call needs one that may %s", join(c.May, " and "), join(r.anyOf, " or "))
	case r.target >= deployment && c.Narrowed():
		return problem.New(wire.CodeForbidden, "this call is about the whole deployment, and this token reaches only what it names")
	case r.target == server && !c.hasAll(wire.Permissions()):
		return problem.New(wire.CodeForbidden, "a config file defines tokens and reads the server's secrets, so applying one needs the server's --token, "+
			"or a token that may %s", join(wire.Permissions(), " and "))
	}
	return nil
}

func join(permissions []wire.Permission, word string) string {
	names := make([]string, len(permissions))
	for i, p := range permissions {
		names[i] = string(p)
	}
	return strings.Join(names, word)
}
