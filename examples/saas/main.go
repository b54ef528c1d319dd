// Saas is a small invoicing service that sends webhooks to its customers. Sluice keeps their endpoints, and gives them
// the page on which to manage those, so the service makes two calls: one for that page, and one for each event.
//
//	export SLUICE_TOKEN=$(openssl rand -hex 24)
//	sluice serve --portal-origin http://127.0.0.1:3000 --allow-network 127.0.0.0/8
//	go run ./examples/saas    # and open http://127.0.0.1:3000/acme
package main

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"html/template"
	"log"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/wire"
)

func main() {
	sluice, err := client.New(cmp.Or(os.Getenv("SLUICE_SERVER"), "http://127.0.0.1:8420"), client.Options{Token: os.Getenv("SLUICE_TOKEN")})
	if err != nil {
		log.Fatal(err)
	}
	server := &http.Server{Addr: "127.0.0.1:3000", Handler: app{sluice}.handler(), ReadHeaderTimeout: 10 * time.Second}
	log.Print("open http://127.0.0.1:3000/acme")
	log.Fatal(server.ListenAndServe())
}

type app struct{ sluice *client.Client }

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
	issued, err := a.sluice.Tokens.Issue(r.Context(), customer, wire.TokenRequest{Topics: []string{"invoice.*"}})
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	w.Header().Set("Cache-Control", "no-store") // the page holds the token
	if err := page.Execute(w, map[string]string{"Customer": customer, "Portal": issued.PortalURL, "Invoice": "in_" + rand.Text()}); err != nil {
		log.Print(err)
	}
}

// payInvoice publishes one event. Each of the customer's endpoints that subscribes to it gets a copy.
func (a app) payInvoice(w http.ResponseWriter, r *http.Request) {
	customer, invoice := r.PathValue("customer"), r.FormValue("invoice")
	if customer == wire.AllTenants {
		http.NotFound(w, r)
		return
	}
	payload, _ := json.Marshal(map[string]string{"type": "invoice.paid", "invoice": invoice}) // strings always encode
	// The id follows from what happened, so publishing it again makes no second webhook.
	paid := wire.Message{Topic: "invoice.paid", Tenant: customer, ID: invoice + "-paid", Payload: payload}
	if _, err := a.sluice.Send(r.Context(), paid); err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	http.Redirect(w, r, "/"+url.PathEscape(customer), http.StatusSeeOther)
}
