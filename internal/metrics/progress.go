package metrics

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Progress tells a planner that is idle from one that is stuck, or fails on every try.
type Progress struct {
	dueSince atomic.Pointer[time.Time]
}

// NewProgress registers its gauge.
func NewProgress(with prometheus.Registerer) *Progress {
	p := &Progress{}
	promauto.With(with).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "bulkhead_planner_stalled_seconds", Help: "How long a plan has been due without one being made; 0 while the planner is idle.",
	}, func() float64 { return p.Stalled().Seconds() })
	return p
}

// Due starts the clock, unless it is running.
func (p *Progress) Due() { p.dueSince.CompareAndSwap(nil, new(time.Now())) }

// Made stops the clock.
func (p *Progress) Made() { p.dueSince.Store(nil) }

// Stalled reads the clock.
func (p *Progress) Stalled() time.Duration {
	if since := p.dueSince.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}
