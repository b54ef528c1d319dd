# Sluice's config. It works as it is: run `sluice serve`, and in another terminal
#
#   sluice send hello '{"text": "Hi"}'
#
# After an edit, `sluice check` finds mistakes and `sluice apply` updates a running server.

routes:
  # A route is a named way out. This one prints each message in the server's terminal.
  hello:
    connectors:
      - name: terminal
        rate: 10/s # never more than this; what cannot go yet waits on disk
        stdout: {}

  # A route's connectors share its traffic, each at its own rate.
  # webhook:
  #   connectors:
  #     - name: main
  #       rate: 50/s
  #       http:
  #         url: https://example.com/hook
  #         secret: { env: HOOK_SECRET } # signs each request

  # With `bundle`, messages for one recipient leave together.
  # chat:
  #   bundle: { max_messages: 20, wait: 30s }
  #   connectors:
  #     - name: slack
  #       slack: { url: { env: SLACK_WEBHOOK } }

policies:
  # A ticket that no one attends to climbs this ladder: `sluice ticket open support T-1`
  support:
    # calendar: office # count working hours only
    levels:
      - { after: 8h, name: low, priority: 4, notify: [{ route: hello }] }
      - { after: 12h, name: medium, priority: 3, notify: [{ route: hello }] }
      - { after: 16h, name: high, priority: 2, notify: [{ route: hello }] }
      - { after: 20h, name: urgent, priority: 1, notify: [{ route: hello }] }

# calendars:
#   office:
#     zone: Europe/Berlin
#     hours: { mon-fri: ["09:00-17:00"] }
#     holidays: [2027-12-25]
