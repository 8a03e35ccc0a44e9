package settings

import (
	"testing"

	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/internal/settings"
)

func TestEnvironmentAppliesWithoutTheController(t *testing.T) {
	t.Setenv("BULKHEAD_CANARY_IMAGE", "mirror.example/pause:1")
	t.Setenv("BULKHEAD_WIPES_PER_NODE", "many")
	store := settings.NewStore()
	SetFromEnvironment(store)
	if got := store.Get(); got.CanaryImage != "mirror.example/pause:1" || got.WipesPerNode != 2 {
		t.Errorf("values = %+v", got)
	}
}

func TestLogLevelRevertsToTheFlag(t *testing.T) {
	start := newVerbosity()
	defer start.set(nil)
	start.set(new(2)) // as -v=2 does
	v := newVerbosity()
	for _, step := range []struct {
		level *int
		want  klog.Level
	}{{new(4), 4}, {new(0), 0}, {nil, 2}} {
		v.set(step.level)
		if !klog.V(step.want).Enabled() || klog.V(step.want+1).Enabled() {
			t.Errorf("the level is %s, want %d", v.flag, step.want)
		}
	}
}
