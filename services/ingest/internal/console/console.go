// Package console serves the operator's web page, and the tenants' portal. Its files are embedded as they are written, and hold
// nothing private: the page gets all that it shows from the HTTP API, with its user's token.
package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

// Path is where the page's scripts and styles are served. The page itself is at "/".
const Path = "/console/"

// policy lets the page load its own files and call its own API, and nothing else. With Trusted Types
// required and none allowed, a browser also refuses to turn any string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'; frame-ancestors "

// PortalPath is the page for a tenant. Its token follows in the URL's fragment, which a browser sends to no server.
const PortalPath = "/portal"

// PortalURL returns the link that opens the portal under a tenant's token.
func PortalURL(publicURL, token string) string { return publicURL + PortalPath + "#token=" + token }

// Portal returns the handler of [PortalPath]. Only pages of those origins may show it in a frame.
func Portal(origins []string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { serve(w, r, page, strings.Join(origins, " ")) }
}

// page is both the console and the portal. Its script tells them apart by the address.
const page = "index.html"

//go:embed index.html static
var files embed.FS

// contentTypes is fixed, as the host's own table may give a script a type that browsers will not run.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Serve answers a GET or HEAD of "/", or of a file under [Path].
func Serve(w http.ResponseWriter, r *http.Request) {
	name := page
	if file, ok := strings.CutPrefix(r.URL.Path, Path); ok {
		name = "static/" + file
	}
	serve(w, r, name, "")
}

func serve(w http.ResponseWriter, r *http.Request, name, frameAncestors string) {
	data, err := files.ReadFile(name)
	if err != nil {
		http.Error(w, "there is no such file; the console is at /", http.StatusNotFound)
		return
	}
	h := w.Header()
	h.Set("Content-Type", contentTypes[path.Ext(name)])
	h.Set("Content-Security-Policy", policy+cmp.Or(frameAncestors, "'none'"))
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	// Checked at each use, so that a browser never keeps the scripts of the version before.
	h.Set("Cache-Control", "no-cache")
	h.Set("ETag", fmt.Sprintf(`"%.16x"`, sha256.Sum256(data)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(data))
}
