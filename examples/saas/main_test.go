package main

import (
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/pkg/sluicetest"
)

func TestACustomerGetsItsOwnEventsOnce(t *testing.T) {
	p := sluicetest.Start(t, `routes: {}`)
	service := httptest.NewServer(app{p.Client()}.handler())
	defer service.Close()
	do := func(method, url, body, header, value string) string {
		t.Helper()
		req, _ := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
		req.Header.Set(header, value)
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		answer, _ := io.ReadAll(resp.Body)
		if resp.StatusCode/100 != 2 {
			t.Fatalf("%s %s: %s %s", method, url, resp.Status, answer)
		}
		return string(answer)
	}

	// Each customer opens its page, and adds an endpoint with the call that the portal makes.
	for _, customer := range []string{"acme", "globex"} {
		page := html.UnescapeString(do("GET", service.URL+"/"+customer, "", "Accept", "text/html"))
		token := regexp.MustCompile(`/portal#token=([^"]+)`).FindStringSubmatch(page)[1]
		do("PUT", p.URL()+"/v1/routes/"+customer+"-billing",
			`{"subscribe": {"topics": ["invoice.*"]}, "connectors": [{"name": "main", "http": {"url": "https://customer.test/hook"}}]}`, "Authorization", "Bearer "+token)
	}
	for range 2 {
		do("POST", service.URL+"/acme/pay", "invoice=in_7", "Content-Type", "application/x-www-form-urlencoded")
	}

	if sent := p.Requests("acme-billing"); len(sent) != 1 || !strings.Contains(sent[0].Body, "in_7") {
		t.Errorf("acme got %+v, want one webhook", sent)
	}
	if sent := p.Requests("globex-billing"); len(sent) != 0 {
		t.Errorf("globex got %+v", sent)
	}
}
