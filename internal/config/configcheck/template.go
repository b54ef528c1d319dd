package configcheck

import (
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/document"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/internal/suggest"
	"github.com/sluice/sluice/pkg/wire"
)

// The top-level fields that templates can read.
var (
	dueFields     = document.KeysOf(reflect.TypeFor[wire.DueEvent]())
	requestFields = []string{"id", "to", "topic", "payload", "headers", "messages", "payloads"}
	sourceFields  = []string{"subject", "tokens", "headers", "payload"}
)

func (c checker) template(path string, compile func(string) (*render.Template, error), src string, known []string) {
	if t, err := compile(src); err != nil {
		c.Add(path, "", "%v", err)
	} else {
		c.templateFields(path, t.Fields(), known)
	}
}

func (c checker) templateFields(path string, fields, known []string) {
	for _, name := range fields {
		if !slices.Contains(known, name) {
			c.Add(path, "", "the template reads .%s, which is not one of .%s; %s", name, strings.Join(known, ", ."), suggestField(name, known))
		}
	}
}

func suggestField(name string, known []string) string {
	if meant, alike := suggest.Nearest(name, known); alike {
		return "did you mean ." + meant + "?"
	}
	for _, object := range []string{"payload", "answer"} {
		if slices.Contains(known, object) {
			return "did you mean ." + object + "." + name + "?"
		}
	}
	return "did you mean .data." + name + "?"
}

var eventFields = []string{"topic", "tenant", "id", "to", "headers", "payload"}

// answerFields are the top-level fields that a capture can read.
var answerFields = []string{"answer", "headers", "status"}

func (c checker) capture(path string, templates map[string]string) {
	for name, source := range config.Sorted(templates) {
		c.template(document.Child(path, name), render.Text, source, answerFields)
	}
}
