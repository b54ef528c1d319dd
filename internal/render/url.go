package render

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"text/template/parse"
	"unicode"
)

// URL compiles a template for an http or https URL. Only the path and query
// may hold actions. A value cannot change the host, add a segment or a
// parameter, or leave its path segment empty, "." or "..".
func URL(src string) (*Template, error) {
	if _, err := Origin(src); err != nil {
		return nil, err
	}
	return compile(src, inURL)
}

// Origin returns the scheme and host of a URL template, which no data can change.
func Origin(src string) (*url.URL, error) {
	fixed, _, templated := strings.Cut(src, "{{")
	scheme, rest, _ := strings.Cut(fixed, "://")
	if !strings.EqualFold(scheme, "http") && !strings.EqualFold(scheme, "https") {
		return nil, errors.New("a URL must start with http:// or https://")
	}
	if end := strings.IndexAny(rest, "/?"); end >= 0 {
		rest = rest[:end]
	} else if templated {
		return nil, errors.New("a URL's host cannot be a template: put a / before the first {{")
	}
	u, err := url.Parse(scheme + "://" + rest) // its error would quote the URL
	if err != nil || u.Hostname() == "" {
		return nil, errors.New("the URL's host or port is not valid")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return nil, errors.New("the URL's port must be from 1 to 65535")
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host}, nil
}

func checkURLLiteral(text string) error {
	if strings.ContainsFunc(text, func(r rune) bool { return r == '#' || unicode.IsSpace(r) || unicode.IsControl(r) }) {
		return errors.New("a URL cannot hold a space, a line break or #: write a space as %20 and # as %23")
	}
	// An unfinished escape could be finished by a value.
	if _, err := url.PathUnescape(text); err != nil {
		return errors.New("a % in a URL must be followed by two hex digits: write % itself as %25")
	}
	return nil
}

// urlState follows a URL as it is written. Values are escaped, so each / and ?
// in the output is the template's own.
type urlState struct {
	inQuery bool
	values  []pathValue
}

// pathValue records which action wrote at an offset of the path.
type pathValue struct {
	offset int
	pipe   *parse.PipeNode
}

func (u *urlState) literal(text []byte) { u.inQuery = u.inQuery || bytes.IndexByte(text, '?') >= 0 }

func (r *evaluation) appendURLValue(pipe *parse.PipeNode, text string) {
	if r.url.inQuery {
		r.out = append(r.out, url.QueryEscape(text)...)
		return
	}
	r.url.values = append(r.url.values, pathValue{len(r.out), pipe})
	r.out = append(r.out, url.PathEscape(text)...)
}

// checkSegments refuses a path that a server would resolve to somewhere else.
func (r *evaluation) checkSegments() error {
	end := -1
	for _, v := range r.url.values {
		if v.offset <= end {
			continue // the same segment as the last
		}
		begin := bytes.LastIndexByte(r.out[:v.offset], '/') + 1
		end = len(r.out)
		if n := bytes.IndexAny(r.out[v.offset:], "/?"); n >= 0 {
			end = v.offset + n
		}
		if end-begin > len("%2e%2e") {
			continue
		}
		if segment, _ := url.PathUnescape(string(r.out[begin:end])); segment == "" || segment == "." || segment == ".." {
			return fmt.Errorf("template field %s makes a segment of the URL's path %q, which would name another resource", v.pipe, segment)
		}
	}
	return nil
}
