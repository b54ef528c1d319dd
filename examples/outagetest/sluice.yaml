routes:
  sms:
    on_end: { route: support, states: [dead] }
    connectors:
      - { name: main, rate: 10/s, http: { url: { env: MAIN_URL } } }
      - { name: spare, standby: true, http: { url: { env: SPARE_URL } } }
  support:
    connectors: [{ name: desk, http: { url: "https://desk.example/undelivered" } }]
