# Every setting, once. Each value with SECRET in it must never be shown.
routes:
  sms:
    rate: 60/s
    destination_rate: 0.5/s
    window: { calendar: office, except_priority: 1 }
    give_up_after: 2d
    connectors:
      - name: carrier-a
        rate: 50/s
        quota: [20000/d]
        counts: cost
        max_in_flight: 40
        http:
          url: https://user:SECRET1@a.example/botSECRET2/{{.to}}?key=SECRET3
          basic_auth: { user: SECRET4, password: { env: A_PASSWORD } }
          form: { To: "{{.to}}", Body: "{{.payload.text}}", api_secret: SECRET5 }
      - name: carrier-b
        rate: 1200/m
        standby: true
        http:
          url: { file: /run/secrets/b-url }
          headers: { Authorization: Bearer SECRET6 }
          json: { to: '{{trimPrefix "+" .to}}', from: +15550100, pin: 007, price: 1.50, flash: false, key: SECRET7, none: null }
          outcomes:
            - { status: 200, body_matches: '"status":\s*"1"', then: throttled, hold: 1s }
  orders:
    source: { stream: ORDERS, subject: orders.*, start: all }
    ttl: 24h
    retry: { delays: [] }
    connectors:
      - { name: hook, http: { url: "https://c.example/in", secret: whsec_SECRET88, timeout: 5s } }
      - { name: bus, nats: { subject: orders.ship, timeout: 2s } }
      - { name: log, stdout: {} }
  crm:
    bundle: { max_messages: 200, max_bytes: 1MiB, flips: 2 }
    connectors:
      - name: api
        rate: 100/10s
        http:
          method: PATCH
          url: "https://crm.example/{{.to}}"
          tls: { ca: ca.pem, cert: cert.pem, key: key.pem }
          oauth2:
            token_url: https://crm.example/token?k=SECRET9
            client_id: app
            client_secret: SECRET10
            scopes: [write]
            params: { audience: SECRET11 }
          json: { allOrNone: true, records: "{{.payloads}}" }
  mail:
    connectors:
      - name: relay
        smtp: { address: "smtp.example:587", user: app, password: SECRET12, from: app@example.com, tls_mode: starttls }
  ops-chat:
    ordered: true
    bundle: { wait: 30s }
    retry: { delays: [5s, 1m] }
    connectors:
      - { name: hook, slack: { url: "https://hooks.example/SECRET13" } }
policies:
  support:
    calendar: office
    repeat: 4h
    ack_timeout: 2h
    follow_up: true
    on_due: orders
    routing_key: SECRET14
    levels:
      - { after: 0s, name: new }
      - { after: 12h, name: medium, priority: 3, notify: [{ route: mail, to: "{{.data.assignee}}" }] }
      - { after: 16h, name: high, priority: 2, notify: [{ route: ops-chat, text: "Büro: {{.summary}} {{.ack_url}}" }] }
      - { after: 20h, name: urgent, priority: 1, notify: [{ route: sms, to: +15550100 }, { route: sms, to: 007 }] }
calendars:
  office:
    zone: Europe/Berlin
    hours: { mon: ["09:00-12:00", "13:00-17:00"], tue: 09:00-17:00, sat: ["22:00-06:00"] }
    holidays: [2027-01-01]
