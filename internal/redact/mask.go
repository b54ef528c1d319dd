package redact

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/pkg/wire"
)

// A secret may be written in the config as plain text, and a route made through the API has no other way.
// So a plain value is taken for one when its name or its looks suggest it.
var (
	credentialName = regexp.MustCompile(`(?i)auth|key|token|secret|pass|pwd|sig|assertion|cookie|credential|session|^code$`)
	// ordinaryWord holds a part of a credential's name by chance.
	ordinaryWord = regexp.MustCompile(`(?i)authors?([^i]|$)|assign|design|signal|keyword|keyboard|passenger|idempotency.?key`)
	longWord     = regexp.MustCompile(`[A-Za-z0-9_-]{20,}`)
	queryField   = regexp.MustCompile(`[?&]([^?&=]+)=([^&]*)`)
	action       = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
)

func namesCredential(name string) bool {
	return credentialName.MatchString(ordinaryWord.ReplaceAllString(name, " $1"))
}

// Literals returns the text of a template around its actions.
func Literals(template string) []string { return action.Split(template, -1) }

// Mask returns a template with its likely secrets masked, and those secrets. The name is that of the header or
// field whose value it is, if any. Actions are left as they are.
func Mask(name, template string) (masked string, secrets []string) {
	var m masker
	masked = m.template(template, namesCredential(name))
	return masked, m.secrets
}

// MaskJSON is [Mask] for each value in the template of a JSON body.
func MaskJSON(template []byte) (masked []byte, secrets []string) {
	var m masker
	masked = m.appendJSON(nil, gjson.ParseBytes(template), false)
	return masked, m.secrets
}

// masker collects the secrets that it masks.
type masker struct{ secrets []string }

func (m *masker) hide(secret string) string {
	m.secrets = append(m.secrets, secret)
	return wire.Masked
}

// template masks all the literal text of a credential, and of anything else what looks like one.
func (m *masker) template(src string, credential bool) string {
	actions := append(action.FindAllString(src, -1), "")
	var out strings.Builder
	for i, text := range Literals(src) {
		if credential && text != "" {
			if _, afterScheme, ok := strings.Cut(text, " "); ok { // as in "Bearer ..."
				m.hide(afterScheme)
			}
			text = m.hide(text)
		}
		out.WriteString(m.text(text) + actions[i])
	}
	return out.String()
}

// text masks query values that are named like credentials, and long words with digits in them.
func (m *masker) text(text string) string {
	text = queryField.ReplaceAllStringFunc(text, func(field string) string {
		name, value, _ := strings.Cut(field, "=")
		if value == "" || !namesCredential(name[1:]) {
			return field
		}
		if decoded, err := url.QueryUnescape(value); err == nil && decoded != value {
			m.hide(decoded)
		}
		return name + "=" + m.hide(value)
	})
	return longWord.ReplaceAllStringFunc(text, func(word string) string {
		if strings.ContainsAny(word, "0123456789") {
			return m.hide(word)
		}
		return word
	})
}

// appendJSON appends value, masked. All that lies under a credential's name is a credential.
func (m *masker) appendJSON(out []byte, value gjson.Result, credential bool) []byte {
	switch {
	case value.Type == gjson.String:
		if masked := m.template(value.Str, credential); masked != value.Str {
			return gjson.AppendJSONString(out, masked)
		}
	case value.Type == gjson.Number && credential:
		return gjson.AppendJSONString(out, m.hide(value.Raw))
	case value.Type == gjson.JSON:
		raw := strings.TrimSpace(value.Raw)
		out = append(out, raw[0])
		separator := ""
		for key, member := range value.ForEach {
			out, separator = append(out, separator...), ","
			if value.IsObject() {
				out = append(append(out, key.Raw...), ':')
			}
			out = m.appendJSON(out, member, credential || namesCredential(key.Str))
		}
		return append(out, raw[len(raw)-1])
	}
	return append(out, value.Raw...)
}
