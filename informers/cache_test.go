package informers

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"k8s.io/client-go/tools/cache"
)

// handlerTrap is an informer that only keeps the handler that it is given.
type handlerTrap struct {
	cache.SharedIndexInformer
	handler cache.ResourceEventHandler
}

func (h *handlerTrap) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	h.handler = handler
	return nil, nil
}

func TestEventsAreCountedAndADroppedOneAllocatesNothing(t *testing.T) {
	trap, enqueued := &handlerTrap{}, 0
	filtered := newEventCounter(nil)
	(&Cache[int]{informer: trap, events: filtered}).Handle("test", func(before, after *int) bool { return *before != *after }, func(*int) { enqueued++ })
	one, same, two := new(1), new(1), new(2)

	const runs = 9 // and one to warm up
	if allocations := testing.AllocsPerRun(runs, func() { trap.handler.OnUpdate(one, same) }); allocations > 0 || enqueued > 0 {
		t.Errorf("a dropped event made %v allocations, and enqueued %d keys", allocations, enqueued)
	}
	trap.handler.OnUpdate(one, two)
	trap.handler.OnUpdate(two, two) // a resync
	for result, want := range map[string]float64{"dropped": runs + 1, "passed": 1} {
		if got := testutil.ToFloat64(filtered.WithLabelValues("test", result)); got != want {
			t.Errorf("%v events %s, want %v", got, result, want)
		}
	}
}
