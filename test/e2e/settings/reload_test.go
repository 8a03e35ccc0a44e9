//go:build e2e

package settings_test

import (
	"fmt"
	"strings"
	"testing"

	"bulkhead.dev/bulkhead/test/lab"
)

const readLine = "Reading the settings"

func TestConfigMapBeatsEnvironmentAndReverts(t *testing.T) {
	fresh(t)
	c := run(t, "settings", "BULKHEAD_WIPES_PER_NODE=3")
	waitAdded(t, c, "WipesPerNode", "3")

	set(t, data{"BULKHEAD_WIPES_PER_NODE": " 4 ", "BULKHEAD_CANARIES": "False\n", "BULKHEAD_WIPE_MODE": "Zero"})
	waitAdded(t, c, "WipesPerNode", "4")
	waitAdded(t, c, "Canaries", "false")
	waitAdded(t, c, "WipeMode", `"zero"`)

	set(t, data{"BULKHEAD_WIPE_MODE": "zero"})
	waitAdded(t, c, "WipesPerNode", "3")
	waitAdded(t, c, "Canaries", "true")

	cluster.Kubectl(t, "-n", system, "delete", "configmap", configName)
	waitAdded(t, c, "WipeMode", `"signatures"`)
	cluster.In(t, system).NeverTold(lab.AnyObject, "Warning", configName)
}

func TestTypoKeepsTheLastGoodValueAcrossARestart(t *testing.T) {
	fresh(t)
	set(t, data{"BULKHEAD_WIPES_PER_NODE": "5"})
	c := run(t, "settings")
	waitStored(t, "configmap.BULKHEAD_WIPES_PER_NODE", "5")

	set(t, data{"BULKHEAD_WIPES_PER_NODE": "five", "BULKHEAD_WIPE_MODE": "discard", "BULKHEAD_CANARY_IMGE": "pause"})
	cluster.In(t, system).Told(configName, `Warning InvalidSetting: BULKHEAD_WIPES_PER_NODE is "five", expected a whole number from 1 to 64; keeping "5"`)
	cluster.In(t, system).Told(configName, "Warning UnknownSetting", "BULKHEAD_CANARY_IMGE", "the nearest is BULKHEAD_CANARY_IMAGE")
	waitAdded(t, c, "WipeMode", `"discard"`)
	waitAdded(t, c, "WipesPerNode", "5")
	waitStored(t, "warnings", "five")
	c.Kill()

	mark := cluster.Mark(t)
	c = run(t, "settings")
	waitAdded(t, c, "WipesPerNode", "5")
	c.WaitLog(t, "five")
	cluster.NoWrites(t, mark, quietTime)
}

func TestOnlyDataWakesTheController(t *testing.T) {
	fresh(t)
	mark := cluster.Mark(t)
	c := run(t, "settings")
	c.WaitLog(t, readLine)
	cluster.NoWrites(t, mark, quietTime) // with nothing set there is nothing to store

	set(t, data{"BULKHEAD_CANARY_RESOURCES": "limits: {memory: 1Gi}"})
	waitStored(t, "configmap.BULKHEAD_CANARY_RESOURCES", "1Gi")
	reads := strings.Count(c.Log(), readLine)
	cluster.Kubectl(t, "-n", system, "annotate", "configmap", configName, "note=1")
	cluster.ReplaceConfigMap(t, system, "bystander", data{"BULKHEAD_HOLD": "no entry"})
	lab.Consistently(t, "no sync", quietTime, func() error {
		if now := strings.Count(c.Log(), readLine); now != reads {
			return fmt.Errorf("%d more", now-reads)
		}
		return nil
	})

	set(t, data{"BULKHEAD_CANARY_RESOURCES": "limits:\r\n  memory: 1024Mi\r\n"})
	waitStored(t, "configmap.BULKHEAD_CANARY_RESOURCES", "1024Mi")
	if changes := strings.Count(c.Log(), "Settings changed"); changes != 1 {
		t.Errorf("%d changes are logged, want 1: 1024Mi is 1Gi", changes)
	}
}

func TestLogLevel(t *testing.T) {
	fresh(t)
	set(t, data{"BULKHEAD_LOG_LEVEL": "0"})
	c := run(t, "settings") // with -v=2
	waitStored(t, "configmap.BULKHEAD_LOG_LEVEL", "0")
	reads := strings.Count(c.Log(), readLine)

	set(t, data{"BULKHEAD_WIPES_PER_NODE": "6"})
	waitAdded(t, c, "WipesPerNode", "6")
	if strings.Count(c.Log(), readLine) != reads {
		t.Error("a line of level 2 was logged at level 0")
	}
	set(t, data{"BULKHEAD_WIPES_PER_NODE": "7"})
	waitAdded(t, c, "WipesPerNode", "7")
	if strings.Count(c.Log(), readLine) == reads {
		t.Error("the level did not revert to the flag's")
	}
}
