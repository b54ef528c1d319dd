package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
)

func get(target, etag string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, target, nil)
	r.Header.Set("If-None-Match", etag)
	Serve(w, r)
	return w
}

var reference = regexp.MustCompile(`(?:href=|src=|\} from )"([^"]+)"`)

func TestThePageReachesEveryFileAndNothingElse(t *testing.T) {
	seen := map[string]bool{}
	var follow func(target string)
	follow = func(target string) {
		if seen[target] {
			return
		}
		seen[target] = true
		w := get(target, "")
		if h := w.Header(); w.Code != http.StatusOK || h.Get("Content-Type") == "" || h.Get("Content-Security-Policy") != policy+"'none'" {
			t.Errorf("%s: got %d with %v", target, w.Code, h)
		}
		for _, match := range reference.FindAllStringSubmatch(w.Body.String(), -1) {
			follow(path.Join(path.Dir(target), match[1]))
		}
	}
	follow("/")
	err := fs.WalkDir(files, "static", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !seen[Path+strings.TrimPrefix(name, "static/")] {
			t.Errorf("nothing uses %s", name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyAnUnchangedFileIsKept(t *testing.T) {
	etag := get(Path+"app.js", "").Header().Get("ETag")
	if code := get(Path+"app.js", etag).Code; code != http.StatusNotModified {
		t.Errorf("the same file: got %d", code)
	}
	if code := get(Path+"api.js", etag).Code; code != http.StatusOK {
		t.Errorf("another file: got %d", code)
	}
}

func TestFoldersAndOtherFilesAreNotFound(t *testing.T) {
	for _, name := range []string{"", "views", "views/", "missing.js", "../index.html", "%2e%2e/console.go"} {
		if code := get(Path+name, "").Code; code != http.StatusNotFound {
			t.Errorf("%q: got %d", name, code)
		}
	}
}
