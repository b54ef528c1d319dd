version: "2"
run:
  tests: true
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, durationcheck, errorlint, gocritic, misspell, nolintlint, revive, unconvert, usestdlibvars, wastedassign]
  exclusions:
    presets: [std-error-handling, common-false-positives]
  settings:
    revive:
      rules:
        - name: package-comments
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,testing.TB" }]
        - name: error-return
        - name: error-naming
        - name: indent-error-flow
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-naming
    # Imports run one way: cmd and sluicetest, app, services, internal, and the rest of pkg.
    depguard:
      rules:
        libraries:
          files: ["**/pkg/delayq/*.go", "**/pkg/bundleq/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        wire:
          files: ["**/pkg/wire/*.go"]
          deny:
            - { pkg: github.com/sluice/sluice/internal, desc: wire is at the bottom }
            - { pkg: github.com/sluice/sluice/services, desc: wire is at the bottom }
        client:
          files: ["**/pkg/client/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/oklog/ulid/v2, github.com/sluice/sluice/pkg/wire]
        internal:
          files: ["**/internal/**", "!**/services/**", "!**/cmd/**", "!**/e2e/**", "!$test"]
          deny:
            - { pkg: github.com/sluice/sluice/services, desc: only app wires services }
            - { pkg: github.com/sluice/sluice/app, desc: app is at the top }
        ingest:
          files: ["**/services/ingest/**"]
          list-mode: lax
          allow: [github.com/sluice/sluice/services/ingest]
          deny: &apart
            - { pkg: github.com/sluice/sluice/services, desc: services share nothing but subjects }
            - { pkg: github.com/sluice/sluice/app, desc: app is at the top }
        bundler:
          files: ["**/services/bundler/**"]
          list-mode: lax
          allow: [github.com/sluice/sluice/services/bundler]
          deny: *apart
        dispatcher:
          files: ["**/services/dispatcher/**"]
          list-mode: lax
          allow: [github.com/sluice/sluice/services/dispatcher]
          deny: *apart
        escalator:
          files: ["**/services/escalator/**"]
          list-mode: lax
          allow: [github.com/sluice/sluice/services/escalator]
          deny: *apart
        cores:
          files: ["**/dispatcher/internal/queue/*", "**/dispatcher/internal/breaker/*", "**/dispatcher/internal/pacer/*"]
          list-mode: lax
          allow: [github.com/sluice/sluice/services/dispatcher/internal/slab]
          deny:
            - { pkg: github.com/sluice/sluice/services, desc: "the queue, the breaker and the pacer know nothing of each other" }
            - { pkg: github.com/sluice/sluice/internal/journal, desc: "they return decisions, which the route stores" }
formatters:
  enable: [gofmt, goimports]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
