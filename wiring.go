package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/ceph"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/tenancy"
)

// runner is a controller, or the caches that several share. Run returns when
// ctx ends and its goroutines have, or sooner with the reason it cannot work.
type runner interface {
	Run(ctx context.Context) error
}

// controller is an entry for --controllers.
type controller struct {
	// optIn keeps it off until it is named.
	optIn bool
	// build runs before leader election: it may read, but starts nothing.
	build func(ctx context.Context, w *wiring) (runner, error)
}

// controllers is filled by the wire_*.go files.
var controllers = map[string]controller{}

// wiring is what the controllers are built from.
type wiring struct {
	env *kube.Env
	// chosen are the names of the controllers that will run.
	chosen  []string
	runners []runner
	// Shared by several controllers, and made when the first one asks.
	ceph      *ceph.Client
	drains    *informers.Drains
	storage   *informers.Storage
	tenancies *tenancy.Keeper
}

func build(ctx context.Context, env *kube.Env, chosen []string) ([]runner, error) {
	w := &wiring{env: env, chosen: chosen}
	for _, name := range chosen {
		r, err := controllers[name].build(ctx, w)
		if err != nil {
			return nil, fmt.Errorf("%s controller: %w", name, err)
		}
		w.runners = append(w.runners, r)
	}
	if !slices.Contains(chosen, "settings") {
		if err := fixedSettings(env); err != nil {
			return nil, err
		}
	}
	return w.runners, nil
}

// runAll stops every runner when one fails, and returns after all have.
func runAll(ctx context.Context, runners []runner) error {
	inner, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var running sync.WaitGroup
	for _, r := range runners {
		running.Go(func() {
			if err := r.Run(inner); err != nil {
				stop(err)
			}
		})
	}
	<-inner.Done()
	running.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(inner)
}

// chooseControllers reads --controllers.
func chooseControllers(list string) ([]string, error) {
	on, off := map[string]bool{}, map[string]bool{}
	for word := range strings.SplitSeq(strings.ToLower(list), ",") {
		name, minus := strings.CutPrefix(strings.TrimSpace(word), "-")
		_, known := controllers[name]
		switch {
		case name == "" && !minus:
		case name == "*" && !minus:
			for name, c := range controllers {
				on[name] = on[name] || !c.optIn
			}
		case !known:
			return nil, fmt.Errorf("--controllers: unknown controller %q; %s", strings.TrimSpace(word), describeControllers())
		case minus:
			off[name] = true
		default:
			on[name] = true
		}
	}
	maps.DeleteFunc(on, func(name string, chosen bool) bool { return !chosen || off[name] })
	if len(on) == 0 {
		return nil, fmt.Errorf("--controllers=%q leaves nothing to run; start the list with * to keep the defaults", list)
	}
	return slices.Sorted(maps.Keys(on)), nil
}

func describeControllers() string {
	names := map[bool][]string{}
	for _, name := range slices.Sorted(maps.Keys(controllers)) {
		names[controllers[name].optIn] = append(names[controllers[name].optIn], name)
	}
	return fmt.Sprintf("on by default: %s; off until named: %s", strings.Join(names[false], ", "), strings.Join(names[true], ", "))
}
