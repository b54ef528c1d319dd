package config

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sluice/sluice/internal/config/document"
)

// Hidden stands for a secret wherever one would be shown.
const Hidden = "[hidden]"

// Secret is a value that must not be shown: a plain string, or the name of an
// environment variable or file that holds it. Printing, logging or marshalling
// one never gives the value. Two plain secrets are == only if one is a copy of the other.
type Secret struct {
	env, file string
	// plain is a pointer so that fmt shows only an address when it reaches a
	// Secret through an unexported field, where it cannot call String.
	plain *string
}

// Plain returns the secret whose value is s.
func Plain(s string) Secret { return Secret{plain: &s} }

// FromEnv returns the secret that the environment variable holds.
func FromEnv(name string) Secret { return Secret{env: name} }

// FromFile returns the secret that the file holds.
func FromFile(path string) Secret { return Secret{file: path} }

// IsZero reports whether the secret is not set.
func (s Secret) IsZero() bool { return s == Secret{} }

// IsPlain reports whether the value was written in the config itself.
func (s Secret) IsPlain() bool { return s.plain != nil }

// Resolve returns the value, reading the variable or file anew; "" if the
// secret is not set. White space around what it reads is dropped, and an empty
// variable or file is an error. No error holds the value.
func (s Secret) Resolve() (string, error) {
	switch {
	case s.IsPlain():
		return *s.plain, nil
	case s.env != "":
		value := strings.TrimSpace(os.Getenv(s.env))
		if value == "" {
			return "", fmt.Errorf("the environment variable %s is not set, or is empty", s.env)
		}
		return value, nil
	case s.file != "":
		return readSecret(s.file)
	}
	return "", nil
}

// Variables returns the environment variables that the config's secrets name, sorted and each once.
func (c *Config) Variables() []string {
	names := appendVariables(nil, reflect.ValueOf(c))
	slices.Sort(names)
	return slices.Compact(names)
}

func appendVariables(names []string, v reflect.Value) []string {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Struct:
		if secret, ok := reflect.TypeAssert[Secret](v); ok && secret.env != "" {
			return append(names, secret.env)
		}
		for _, f := range document.FieldsOf(v.Type()) {
			names = appendVariables(names, v.Field(f.Index))
		}
	case reflect.Map, reflect.Slice:
		for _, member := range v.Seq2() {
			names = appendVariables(names, member)
		}
	default:
	}
	return names
}

func readSecret(path string) (string, error) {
	data, err := ReadFile(path, maxSecretBytes)
	if err != nil {
		return "", fmt.Errorf("read secret: %w", err)
	}
	if data, err = document.ToUTF8(data); err != nil {
		return "", fmt.Errorf("read secret %s: %w", path, err)
	}
	// A key that is copied from a web page may bring a space of no width with it.
	value := strings.TrimFunc(string(data), func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
	switch {
	case value == "":
		return "", fmt.Errorf("the secret file %s is empty", path)
	case strings.ContainsRune(value, 0):
		return "", fmt.Errorf("the secret file %s is not UTF-8 text: save it as UTF-8", path)
	}
	return value, nil
}

// String says where the value is kept, never what it is.
func (s Secret) String() string {
	switch {
	case s.IsPlain():
		return Hidden
	case s.env != "":
		return "{env: " + s.env + "}"
	case s.file != "":
		return "{file: " + s.file + "}"
	}
	return ""
}

// LogValue implements slog.LogValuer.
func (s Secret) LogValue() slog.Value { return slog.StringValue(s.String()) }

// MarshalJSON gives the reference, or Hidden for a plain value.
func (s Secret) MarshalJSON() ([]byte, error) {
	switch {
	case s.env != "":
		return json.Marshal(map[string]string{"env": s.env})
	case s.file != "":
		return json.Marshal(map[string]string{"file": s.file})
	}
	return json.Marshal(s.String())
}

// SigningKey returns the key in a resolved Standard Webhooks secret: base64,
// with or without the prefix whsec_. The error does not hold the secret.
func SigningKey(secret string) ([]byte, error) {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil || len(key) == 0 {
		return nil, errors.New(`a signing secret is whsec_ and then base64; make one with: echo "whsec_$(openssl rand -base64 32)"`)
	}
	return key, nil
}

// OldSecret is a signing secret that has been replaced, and is still used for a time.
type OldSecret struct {
	Secret Secret `json:"secret" rule:"required" doc:"The signing key."`
	Until  string `json:"until" rule:"required" doc:"When it stops being used, in RFC 3339."`
}

// End is when the secret stops being used.
func (o OldSecret) End() time.Time {
	end, _ := time.Parse(time.RFC3339, o.Until) // it was checked; the zero time has passed
	return end
}

// MaxOldSecrets is the bound on [HTTP.OldSecrets].
const MaxOldSecrets = 8

// Literal returns the value of a secret that [Secret.IsPlain], and otherwise "".
func (s Secret) Literal() string {
	if !s.IsPlain() {
		return ""
	}
	return *s.plain
}
