package httpout

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
)

// anyOrigin precedes a target's template, which render takes only as a whole URL.
const anyOrigin = "http://h"

// urlTemplate is a connector's URL, taken apart.
type urlTemplate struct {
	origin   *url.URL      // the scheme and the host, in ASCII
	user     *url.Userinfo // nil if the URL has no credentials
	target   string        // the path and query as written
	template *render.Template
}

// parseURL reads a URL template. No error quotes it.
func parseURL(src string) (u urlTemplate, err error) {
	u.origin, err = render.Origin(src)
	if err != nil {
		return u, err
	}
	name, err := transport.ASCIIDomain(u.origin.Hostname())
	if err != nil {
		return u, errors.New("the URL's host is not valid")
	}
	u.origin.Host = strings.Replace(u.origin.Host, u.origin.Hostname(), name, 1)
	_, authority, _ := strings.Cut(src, "://")
	if end := strings.IndexAny(authority, "/?"); end >= 0 {
		authority, u.target = authority[:end], authority[end:]
	}
	if parsed, err := url.Parse("//" + authority); err == nil {
		u.user = parsed.User
	}
	u.target = "/" + strings.TrimPrefix(u.target, "/")
	u.template, err = render.URL(anyOrigin + u.target)
	return u, err
}

// render returns the path and query for a request line.
func (u *urlTemplate) render(data render.Data) (string, error) {
	target := u.target
	if config.IsTemplate(target) {
		whole, err := u.template.Render(data)
		if err != nil {
			return "", err
		}
		target = whole[len(anyOrigin):]
	}
	if transport.IsASCII(target) {
		return target, nil
	}
	var escaped []byte
	for _, b := range []byte(target) {
		if b < utf8.RuneSelf {
			escaped = append(escaped, b)
		} else {
			escaped = fmt.Appendf(escaped, "%%%02X", b)
		}
	}
	return string(escaped), nil
}
