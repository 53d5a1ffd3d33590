version: "2"
linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    depguard:
      rules:
        # Everything below pipeline/: the stages, and the messages and memory that they share.
        stages:
          files:
            - "**/pipeline/*/*.go"
          list-mode: lax
          allow:
            - rookery/pipeline/message
            - rookery/pipeline/request
            - rookery/pipeline/shared
            - rookery/internal/monitor/figures
          deny:
            - pkg: rookery/pipeline
              desc: a stage imports no other stage and not the driver; send a message
            - pkg: rookery/internal/config
              desc: a stage takes its settings in its own Options
            - pkg: rookery/internal/monitor
              desc: a stage publishes figures, and does not show them
            - pkg: rookery/quorum
              desc: the driver talks to the quorum
            - pkg: rookery/reactor/epoll
              desc: a stage knows no socket
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  build-tags:
    - interop
    - upgrade
    - planted
  allow-parallel-runners: true
