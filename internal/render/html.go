package render

import (
	"html"
	"strings"
)

// HTML compiles a template for a page. Each value is escaped, so it can open no tag and end no attribute.
func HTML(src string) (*Template, error) { return compile(src, inHTML) }

// unquotedEscaper escapes what would end an attribute's value that has no quotes around it.
var unquotedEscaper = strings.NewReplacer(" ", "&#32;", "\t", "&#9;", "\n", "&#10;", "\f", "&#12;", "\r", "&#13;")

// htmlState follows a page as it is written. Values are escaped, so each < and > in the output is the template's own.
type htmlState struct {
	inTag       bool
	afterEquals bool // an attribute's value starts next
	quote       byte // that will end the attribute's value; 0 outside one
}

func (h *htmlState) literal(text []byte) {
	for _, c := range text {
		switch {
		case h.quote != 0:
			if c == h.quote {
				h.quote = 0
			}
		case h.afterEquals && (c == '"' || c == '\''):
			h.afterEquals, h.quote = false, c
		case c == '<' || c == '>':
			h.inTag, h.afterEquals = c == '<', false
		case c > ' ':
			h.afterEquals = h.inTag && c == '='
		}
	}
}

func (h *htmlState) escape(text string) string {
	text = html.EscapeString(text)
	if h.inTag {
		return unquotedEscaper.Replace(text)
	}
	return text
}
