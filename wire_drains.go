package main

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"bulkhead.dev/bulkhead/controllers/canary"
	"bulkhead.dev/bulkhead/controllers/pdb"
	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/health"
	"bulkhead.dev/bulkhead/internal/metrics"
)

func init() {
	controllers["pdb"] = controller{build: buildPDB}
	controllers["canary"] = controller{build: buildCanary}
}

func buildPDB(ctx context.Context, w *wiring) (runner, error) {
	caches, err := w.drainCaches(ctx)
	if err != nil {
		return nil, err
	}
	options := pdb.Options{NoCanaries: !slices.Contains(w.chosen, "canary")}
	if options.Checks.HTTP, err = health.NewHTTP(w.env); err != nil {
		return nil, err
	}
	options.Checks.Ceph = w.cephClient()
	guards := metrics.NewGuards(time.Now)
	prometheus.MustRegister(guards)
	options.Checks, options.Observe = metrics.Checks(options.Checks), guards.Observe
	return pdb.New(w.env, caches, options), nil
}

func buildCanary(ctx context.Context, w *wiring) (runner, error) {
	caches, err := w.drainCaches(ctx)
	if err != nil {
		return nil, err
	}
	return canary.New(w.env, caches), nil
}

// drainCaches makes the caches for whichever of the two controllers asks first.
func (w *wiring) drainCaches(ctx context.Context) (_ *informers.Drains, err error) {
	if w.drains == nil {
		if w.drains, err = informers.NewDrains(ctx, w.env); err != nil {
			return nil, err
		}
		w.runners = append(w.runners, w.drains)
	}
	return w.drains, nil
}
