package render

import (
	"bytes"
	"html"
	"strings"
)

// HTML compiles a template for a page. Each value is escaped, so it can open no tag and end no attribute.
func HTML(src string) (*Template, error) { return compile(src, inHTML) }

// unquotedEscaper escapes what would end an attribute's value that has no quotes around it.
var unquotedEscaper = strings.NewReplacer(" ", "&#32;", "\t", "&#9;", "\n", "&#10;", "\f", "&#12;", "\r", "&#13;")

// htmlState follows a page as it is written. Values are escaped, so each < and > in the output is the template's own.
type htmlState struct{ inTag bool }

func (h *htmlState) literal(text []byte) {
	if i := bytes.LastIndexAny(text, "<>"); i >= 0 {
		h.inTag = text[i] == '<'
	}
}

func (h *htmlState) escape(text string) string {
	text = html.EscapeString(text)
	if h.inTag {
		return unquotedEscaper.Replace(text)
	}
	return text
}
