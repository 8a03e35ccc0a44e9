//go:build e2e

// Package settings_test edits bulkhead-config under the real binary.
package settings_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/test/lab"
)

const (
	system     = lab.SystemNamespace
	configName = "bulkhead-config"
	stateName  = "bulkhead-config-state"
	// quietTime is how long a test watches for something that must not happen.
	quietTime = 500 * time.Millisecond
)

type data = map[string]string

var cluster *lab.Lab

func TestMain(m *testing.M) {
	lab.Main(m, func(t lab.TB) {
		cluster = lab.Start(t, lab.Options{Audit: true})
		cluster.Install(t)
	})
}

// fresh removes what an earlier test left. There is one bulkhead-config, so the tests take turns.
func fresh(t lab.TB) {
	t.Helper()
	core := cluster.Core.CoreV1()
	for _, name := range []string{configName, stateName} {
		_ = core.ConfigMaps(system).Delete(t.Context(), name, metav1.DeleteOptions{})
	}
	lab.Must(t, core.Events(system).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
}

func set(t lab.TB, content data) {
	t.Helper()
	cluster.ReplaceConfigMap(t, system, configName, content)
}

func run(t lab.TB, controllers string, env ...string) *lab.Controller {
	t.Helper()
	return cluster.RunControllerEnv(t, env, "--leader-elect=false", "--controllers="+controllers)
}

// waitAdded waits for a logged diff that adds a line with the field and the value.
func waitAdded(t *testing.T, c *lab.Controller, field, value string) {
	t.Helper()
	lab.Eventually(t, "a diff that sets "+field, func() error {
		last := ""
		for line := range strings.Lines(c.Log()) {
			if strings.HasPrefix(strings.TrimSpace(line), "+") && strings.Contains(line, field+`":`) {
				last = line
			}
		}
		if !strings.HasSuffix(strings.TrimRight(last, ",\n"), " "+value) {
			return fmt.Errorf("the last is %q, want %s", last, value)
		}
		return nil
	})
}

// waitStored waits until the state ConfigMap has text under a key.
func waitStored(t *testing.T, key, text string) {
	t.Helper()
	lab.Eventually(t, "the stored "+key, func() error {
		return lab.ContainsAll(cluster.In(t, system).ConfigMapData(stateName)[key], text)
	})
}
