package blockdevice

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/tools/cache"

	"bulkhead.dev/bulkhead/internal/ndm"
)

var (
	wipesTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "bulkhead_wipes_total",
		Help: "Attempts to wipe a device, by result: succeeded or failed.",
	}, []string{"result"})
	wipesRunning = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "bulkhead_wipes_running",
		Help: "Wipe Jobs that have been started and have not finished.",
	})
	wipesFailing = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "bulkhead_wipes_failing",
		Help: "Released devices whose wipe has failed, or cannot begin.",
	})
)

func init() {
	// A series that first appears at 1 shows no increase.
	wipesTotal.WithLabelValues("succeeded")
	wipesTotal.WithLabelValues("failed")
}

// tally keeps the gauges, from what each device's last sync saw.
type tally struct {
	mu               sync.Mutex
	running, failing map[cache.ObjectName]bool
}

func (t *tally) observe(key cache.ObjectName, d *ndm.Device, s step) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.running == nil {
		t.running, t.failing = map[cache.ObjectName]bool{}, map[cache.ObjectName]bool{}
	}
	delete(t.running, key)
	delete(t.failing, key)
	if s.job != nil && !s.job.Parked && !s.job.Finished() {
		t.running[key] = true
	}
	if s.action != ignore && d.ClaimState == ndm.Released && (s.record == nil || s.record.Failures > 0) {
		t.failing[key] = true
	}
	wipesRunning.Set(float64(len(t.running)))
	wipesFailing.Set(float64(len(t.failing)))
}
