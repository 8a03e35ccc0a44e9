package metrics

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

const root = "../../"

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// ruleSpec returns the spec of the shipped PrometheusRule.
func ruleSpec[T any](t *testing.T) T {
	t.Helper()
	var rule struct{ Spec T }
	if err := yaml.Unmarshal([]byte(read(t, root+"manifests/monitoring/alerts.yaml")), &rule); err != nil {
		t.Fatal(err)
	}
	return rule.Spec
}

func TestAlertsFire(t *testing.T) {
	promtool, err := exec.LookPath("promtool")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	rules, err := yaml.Marshal(ruleSpec[any](t))
	if err != nil {
		t.Fatal(err)
	}
	folder := t.TempDir()
	for name, text := range map[string]string{"rules.yaml": string(rules), "test.yaml": read(t, "testdata/alerts_test.yaml")} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if out, err := exec.Command(promtool, "test", "rules", filepath.Join(folder, "test.yaml")).CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, out)
	}
}

func TestEachAlertIsTestedAndDocumented(t *testing.T) {
	spec := ruleSpec[struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations struct{ Runbook string }
			}
		}
	}](t)
	runbooks := map[string]bool{}
	for _, heading := range regexp.MustCompile(`(?m)^## (.+)$`).FindAllStringSubmatch(read(t, root+"docs/troubleshooting.md"), -1) {
		runbooks["docs/troubleshooting.md#"+strings.ReplaceAll(strings.ToLower(heading[1]), " ", "-")] = true
	}
	manual, tests := read(t, root+"docs/metrics.md"), read(t, "testdata/alerts_test.yaml")
	for _, rule := range spec.Groups[0].Rules {
		if !runbooks[rule.Annotations.Runbook] {
			t.Errorf("%s points to %q, which is no section", rule.Alert, rule.Annotations.Runbook)
		}
		if !strings.Contains(tests, "alertname: "+rule.Alert+"\n") {
			t.Errorf("no test makes %s fire", rule.Alert)
		}
		for _, name := range append(regexp.MustCompile(`(bulkhead|leader)_\w+`).FindAllString(rule.Expr, -1), rule.Alert) {
			if !strings.Contains(manual, "`"+name+"`") {
				t.Errorf("docs/metrics.md lacks %s", name)
			}
		}
	}
}

// An alert on a metric that has been renamed would be silent for ever.
func TestTheManualListsTheMetricsInTheCode(t *testing.T) {
	declared := map[string]bool{}
	for _, pattern := range []string{"informers/*.go", "internal/*/*.go", "controllers/*/*.go"} {
		files, err := filepath.Glob(root + pattern)
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range files {
			if strings.HasSuffix(file, "_test.go") {
				continue
			}
			source := strings.ReplaceAll(read(t, file), `guardDesc("`, `"bulkhead_guard_`)
			for _, found := range regexp.MustCompile(`"(bulkhead_\w+[a-z])"`).FindAllStringSubmatch(source, -1) {
				declared[found[1]] = true
			}
		}
	}
	for _, found := range regexp.MustCompile("(?m)^\\| `(bulkhead_\\w+)`").FindAllStringSubmatch(read(t, root+"docs/metrics.md"), -1) {
		if !declared[found[1]] {
			t.Errorf("docs/metrics.md lists %s, which nothing exports", found[1])
		}
		delete(declared, found[1])
	}
	for name := range declared {
		t.Errorf("docs/metrics.md lacks %s", name)
	}
}

func TestEachReasonToWaitHasARemedy(t *testing.T) {
	manual := read(t, root+"docs/troubleshooting.md")
	for _, reason := range reasons {
		if !strings.Contains(manual, "\n| `"+string(reason)+"` |") {
			t.Errorf("docs/troubleshooting.md has no row for %s", reason)
		}
	}
}
