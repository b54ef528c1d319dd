// Saas is a small invoicing service that sends webhooks to its customers. Sluice keeps their endpoints, and gives them
// the page on which to manage those, so the service makes two calls: one for that page, and one for each event.
//
//	export SLUICE_TOKEN=$(openssl rand -hex 24)
//	sluice serve --portal-origin http://127.0.0.1:3000 --allow-network 127.0.0.0/8
//	go run ./examples/saas    # and open http://127.0.0.1:3000/acme
package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"html/template"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"time"
)

func main() {
	a := app{sluice: cmp.Or(os.Getenv("SLUICE_SERVER"), "http://127.0.0.1:8420"), token: os.Getenv("SLUICE_TOKEN")}
	server := &http.Server{Addr: "127.0.0.1:3000", Handler: a.handler(), ReadHeaderTimeout: 10 * time.Second}
	log.Print("open http://127.0.0.1:3000/acme")
	log.Fatal(server.ListenAndServe())
}

type app struct{ sluice, token string }

// handler takes the customer from the path. A real service must take it from the session of whoever is signed in.
func (a app) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{customer}", a.showWebhooks)
	mux.HandleFunc("POST /{customer}/pay", a.payInvoice)
	return http.NewCrossOriginProtection().Handler(mux)
}

var page = template.Must(template.New("").Parse(`<!doctype html>
<title>Webhooks</title>
<h1>Webhooks of {{.Customer}}</h1>
<form method="post" action="/{{.Customer}}/pay">
  <input type="hidden" name="invoice" value="{{.Invoice}}"><button>Pay an invoice</button>
</form>
<iframe src="{{.Portal}}" title="Endpoints" style="width: 100%; height: 80vh; border: 0"></iframe>
`))

// showWebhooks frames the portal, under a token that reaches only this customer's endpoints.
func (a app) showWebhooks(w http.ResponseWriter, r *http.Request) {
	customer := r.PathValue("customer")
	var issued struct {
		PortalURL string `json:"portal_url"`
	}
	request := map[string][]string{"topics": {"invoice.*"}}
	if err := post(r.Context(), a, "/v1/tenants/"+url.PathEscape(customer)+"/tokens", request, &issued); err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	w.Header().Set("Cache-Control", "no-store") // the page holds the token
	if err := page.Execute(w, map[string]string{"Customer": customer, "Portal": issued.PortalURL, "Invoice": "in_" + rand.Text()}); err != nil {
		log.Print(err)
	}
}

type event struct {
	Topic  string `json:"topic"`
	Tenant string `json:"tenant"`
	// ID follows from what happened, so that publishing it again makes no second webhook.
	ID      string            `json:"id"`
	Payload map[string]string `json:"payload"`
}

// payInvoice publishes one event. Each of the customer's endpoints that subscribes to it gets a copy.
func (a app) payInvoice(w http.ResponseWriter, r *http.Request) {
	customer, invoice := r.PathValue("customer"), r.FormValue("invoice")
	paid := event{Topic: "invoice.paid", Tenant: customer, ID: invoice + "-paid", Payload: map[string]string{"type": "invoice.paid", "invoice": invoice}}
	if customer == "*" { // which would reach every customer
		http.NotFound(w, r)
	} else if err := post(r.Context(), a, "/v1/messages", paid, &struct{}{}); err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
	} else {
		http.Redirect(w, r, "/"+url.PathEscape(customer), http.StatusSeeOther)
	}
}

func post[Request, Answer any](ctx context.Context, a app, path string, request Request, answer *Answer) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, a.sluice+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+a.token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		problem, _ := io.ReadAll(resp.Body)
		return fmt.Errorf("sluice answered %s: %s", resp.Status, problem)
	}
	return json.NewDecoder(resp.Body).Decode(answer)
}
