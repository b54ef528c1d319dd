package answer

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/redact"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// MaxCaptured bounds what is captured of one answer, as JSON.
const MaxCaptured = 1 << 10

// Capture takes values from answers, by a template for each. The zero value takes none.
type Capture struct {
	names     []string // sorted
	templates map[string]*render.Template
}

// NewCapture compiles a connector's capture.
func NewCapture(sources map[string]string) (Capture, error) {
	c := Capture{names: slices.Sorted(maps.Keys(sources)), templates: map[string]*render.Template{}}
	for name, source := range sources {
		var err error
		c.templates[name], err = render.Text(source)
		if err != nil {
			return Capture{}, fmt.Errorf("capture.%s: %w", name, err)
		}
	}
	return c, nil
}

// Uses reports whether any template may read that field.
func (c *Capture) Uses(field string) bool {
	return slices.ContainsFunc(c.names, func(name string) bool { return c.templates[name].Uses(field) })
}

// Take returns a JSON object of the values, with the secrets masked, or "" if there are none. It leaves out a value
// that is empty, whose template fails, or for which there is no room.
func (c *Capture) Take(a connector.Answer, secrets redact.Redactor) string {
	if len(c.names) == 0 {
		return ""
	}
	data, object := c.data(a), []byte{}
	for _, name := range c.names {
		value, err := c.templates[name].Render(data)
		if err != nil || value == "" || len(value) > MaxCaptured {
			continue
		}
		member, _ := json.Marshal(map[string]string{name: secrets.Text(value)}) // strings always encode
		if len(object)+len(member) <= MaxCaptured {
			object = append(append(object, ','), member[1:len(member)-1]...)
		}
	}
	if len(object) == 0 {
		return ""
	}
	return "{" + string(object[1:]) + "}"
}

func (c *Capture) data(a connector.Answer) render.Data {
	fields := []render.Field{render.Raw("status", strconv.AppendInt(nil, int64(a.Status), 10))}
	switch {
	case !c.Uses("answer"):
	case wire.CheckJSON(a.Body) == nil:
		fields = append(fields, render.Raw("answer", a.Body))
	default:
		fields = append(fields, render.String("answer", strings.ToValidUTF8(string(a.Body), "\uFFFD")))
	}
	if c.Uses("headers") {
		headers := make(map[string]string, len(a.Header))
		for name, values := range a.Header {
			headers[name] = strings.Join(values, ", ")
		}
		object, _ := json.Marshal(headers)
		fields = append(fields, render.Headers("headers", object))
	}
	return render.Fields(fields...)
}
