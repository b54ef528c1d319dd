package httpout

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/render"
)

var methods = []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodGet, http.MethodDelete}

// methodTemplate is a connector's method.
type methodTemplate struct {
	fixed    string // "" if it varies
	template *render.Template
}

func parseMethod(src string) (m methodTemplate, err error) {
	if !config.IsTemplate(src) {
		m.fixed = src
	}
	m.template, err = render.Text(src)
	return m, err
}

// render returns one of methods, so that no value reaches the request line.
func (m *methodTemplate) render(data render.Data) (string, error) {
	if m.fixed != "" {
		return m.fixed, nil
	}
	text, err := m.template.Render(data)
	if err != nil {
		return "", err
	}
	i := slices.Index(methods, strings.ToUpper(strings.TrimSpace(text)))
	if i < 0 {
		return "", fmt.Errorf("%.40q is not one of %s", text, strings.Join(methods, ", "))
	}
	return methods[i], nil
}
