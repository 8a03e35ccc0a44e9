version: "2"
run:
  build-tags: [e2e, system, soak]
linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        client-go-only:
          deny:
            - {pkg: sigs.k8s.io/controller-runtime, desc: Bulkhead is written on client-go alone}
        controllers-meet-in-the-api:
          files: ["**/controllers/**"]
          deny:
            - {pkg: bulkhead.dev/bulkhead/controllers, desc: controllers do not import one another}
        small-program:
          files: ["!$test", "!**/test/**"]
          deny:
            - {pkg: github.com/google/go-cmp, desc: &keeps-methods "it finds methods by reflection, so the linker keeps all of client-go's"}
            - {pkg: text/template, desc: *keeps-methods}
            - {pkg: html/template, desc: *keeps-methods}
        pure-planner:
          files: ["**/internal/admission/**"]
          deny:
            - {pkg: k8s.io/client-go, desc: decisions are pure functions of a snapshot}
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    modernize:
      disable: [newexpr, omitzero]
    nolintlint: {require-explanation: true, require-specific: true}
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
