package blockdevice

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/tools/cache"

	"bulkhead.dev/bulkhead/internal/ndm"
)

// Metrics counts wipes. Its series are there also while the controller is off.
type Metrics struct {
	succeeded, failed prometheus.Counter
	// These hold the devices of which their last sync found that to be true.
	running, failing sync.Map
}

// NewMetrics registers them, unless with is nil.
func NewMetrics(with prometheus.Registerer) *Metrics {
	attempts := promauto.With(with).NewCounterVec(prometheus.CounterOpts{
		Name: "bulkhead_wipes_total", Help: "Attempts to wipe a device, by result: succeeded or failed.",
	}, []string{"result"})
	m := &Metrics{succeeded: attempts.WithLabelValues("succeeded"), failed: attempts.WithLabelValues("failed")}
	promauto.With(with).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "bulkhead_wipes_running", Help: "Wipe Jobs that have been started and have not finished.",
	}, counter(&m.running))
	promauto.With(with).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "bulkhead_wipes_failing", Help: "Released devices whose wipe has failed, or cannot begin.",
	}, counter(&m.failing))
	return m
}

func counter(devices *sync.Map) func() float64 {
	return func() (count float64) {
		for range devices.Range {
			count++
		}
		return count
	}
}

func (m *Metrics) observe(key cache.ObjectName, d *ndm.Device, s step) {
	mark(&m.running, key, s.job != nil && !s.job.Parked && !s.job.Finished())
	mark(&m.failing, key, s.action != ignore && d.ClaimState == ndm.Released && (s.record == nil || s.record.Failures > 0))
}

func mark(devices *sync.Map, key cache.ObjectName, holds bool) {
	if holds {
		devices.Store(key, true)
	} else {
		devices.Delete(key)
	}
}
