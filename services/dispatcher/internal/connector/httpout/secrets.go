package httpout

import (
	"maps"
	"net/http"
	"net/netip"
	"slices"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/redact"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/credentials"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
)

// minOpaque is the length from which a header's value or a part of the URL is kept out of outcomes, whatever it looks like.
const minOpaque = 8

// publicHeaders are never secret, and their values turn up in answers for other reasons.
var publicHeaders = map[string]bool{"Accept": true, "Content-Type": true, "Idempotency-Key": true, "User-Agent": true}

// configuredSecrets returns every setting that may come from env or a file.
func configuredSecrets(h *config.HTTP) []config.Secret {
	secrets := append(signingSecrets(h), h.URL)
	secrets = slices.AppendSeq(slices.AppendSeq(secrets, maps.Values(h.Headers)), maps.Values(h.Form))
	if h.BasicAuth != nil {
		secrets = append(secrets, h.BasicAuth.User, h.BasicAuth.Password)
	}
	if h.OAuth2 != nil {
		secrets = append(secrets, h.OAuth2.ClientID, h.OAuth2.ClientSecret)
	}
	return secrets
}

// secretValues returns all that no outcome's Detail may hold. It errs on the side of hiding.
func secretValues(service Service, u urlTemplate, d transport.Dialer, values credentials.Values) []string {
	h := service.Config
	_, all := redact.MaskJSON(h.JSON)
	addLikely := func(name, template string) {
		_, found := redact.Mask(name, template)
		all = append(all, found...)
	}
	for secret, value := range values {
		if !secret.IsPlain() && secret != h.URL || slices.Contains(signingSecrets(h), secret) {
			all = append(all, value)
		}
	}
	addLikely("", u.target)
	for _, part := range redact.Literals(u.target) {
		if service.SecretURL || !h.URL.IsPlain() || len(part) >= minOpaque {
			all = append(all, part)
		}
	}
	if _, err := netip.ParseAddr(u.origin.Hostname()); err != nil && !h.URL.IsPlain() {
		all = append(all, u.origin.Hostname())
	}
	for name, secret := range h.Headers {
		value := values[secret]
		addLikely(name, value)
		if !publicHeaders[http.CanonicalHeaderKey(name)] && !config.IsTemplate(value) && len(value) >= minOpaque {
			all = append(all, value)
		}
	}
	for name, secret := range h.Form {
		addLikely(name, values[secret])
	}
	if user, password, ok := basicCredentials(h, u, values); ok {
		all = append(all, credentials.BasicSecrets(user, password)...)
	}
	if h.OAuth2 != nil {
		all = append(all, credentials.OAuth2Secrets(h.OAuth2, values)...)
	}
	if d.Proxy != nil && d.Proxy.User != nil {
		password, _ := d.Proxy.User.Password()
		all = append(all, credentials.BasicSecrets(d.Proxy.User.Username(), password)...)
	}
	return all
}
