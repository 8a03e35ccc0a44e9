// Package live follows a table of keys through the edits of a ConfigMap. It
// adds what a pure Resolve cannot have: a memory, kept in a ConfigMap of its
// own, of the last good values and of the warnings already given.
package live

import (
	"context"
	"fmt"
	"maps"
	"os"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/event"
	"bulkhead.dev/bulkhead/internal/keys"
	"bulkhead.dev/bulkhead/internal/kube"
)

// maxProblems bounds the Events that one ConfigMap can cause at a time.
const maxProblems = 50

const reasonTooManyProblems api.Reason = "TooManyProblems"

// Warning returns the Event for a state that lasts, with the key under which a Tracker stores it.
func Warning(about *corev1.ObjectReference, reason api.Reason, message string) event.Event {
	return event.Event{
		About: about, Type: event.Warning, Reason: reason, Message: message, Key: about.Kind + " " + about.Name + ": " + message,
	}
}

// Tracker is for one goroutine.
type Tracker[S any] struct {
	env         *kube.Env
	table       keys.Table[S]
	source      cache.ObjectName
	stateName   string
	environment map[string]string

	state  *state            // nil until read back
	stored map[string]string // what the state ConfigMap holds
	values S
	logged []string
}

// NewTracker follows the ConfigMap source and the process's environment. Its
// memory is the ConfigMap stateName in Bulkhead's namespace.
func NewTracker[S any](env *kube.Env, table keys.Table[S], source cache.ObjectName, stateName string) *Tracker[S] {
	return &Tracker[S]{
		env: env, table: table, source: source, stateName: stateName,
		environment: keys.Environ(os.Environ()),
		values:      table.Resolve(keys.Layers{}, keys.Layers{}).Values,
	}
}

// Reading is the settings as of one version of the ConfigMap.
type Reading[S any] struct {
	Values S
	// Given names the keys that have a good value of their own, and not the default.
	Given []string
	// Changed is true of the first reading, and of each whose values differ from the last.
	Changed  bool
	Warnings []event.Event
}

// Read resolves the settings and logs any change. A ConfigMap that does not exist is nil.
func (t *Tracker[S]) Read(ctx context.Context, configMap *informers.SettingsMap) (Reading[S], error) {
	first := t.state == nil
	if first {
		if err := t.recall(ctx); err != nil {
			return Reading[S]{}, err
		}
	}
	input := keys.Layers{Environment: t.environment}
	about := &corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: t.source.Namespace, Name: t.source.Name}
	if configMap != nil {
		input.ConfigMap, about.UID = configMap.Data, configMap.UID
	}
	result := t.table.Resolve(input, t.state.good)
	diff := keys.Diff(t.values, result.Values)
	if diff != "" {
		klog.FromContext(ctx).Info("Settings changed", "configMap", t.source, "diff", diff)
	}
	t.state.good, t.values = result.Good, result.Values
	return Reading[S]{
		Values: result.Values, Given: result.Good.Names(),
		Changed: first || diff != "", Warnings: warnings(about, result.Problems),
	}, nil
}

func warnings(about *corev1.ObjectReference, problems []keys.Problem) (list []event.Event) {
	for _, p := range problems[:min(len(problems), maxProblems)] {
		list = append(list, Warning(about, p.Reason, p.Message))
	}
	if more := len(problems) - maxProblems; more > 0 {
		list = append(list, Warning(about, reasonTooManyProblems, fmt.Sprintf("%d more keys have no effect; mend the others to see them", more)))
	}
	return list
}

func (t *Tracker[S]) recall(ctx context.Context) error {
	stored, err := t.env.Core.CoreV1().ConfigMaps(t.env.Namespace).Get(ctx, t.stateName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		t.state = &state{}
		t.stored = t.state.encode()
	case err != nil:
		return fmt.Errorf("read the last good settings: %w", err)
	default:
		t.state, t.stored = decodeState(stored.Data), stored.Data
	}
	return nil
}

// Save takes every Warning that applies after a Read, emits the new ones,
// and stores the tracker's memory if that has changed.
func (t *Tracker[S]) Save(ctx context.Context, current []event.Event) error {
	// Events expire, so each process's log tells of old warnings too.
	for _, w := range event.Untold(t.logged, current...) {
		klog.FromContext(ctx).Info("Warning", "reason", w.Reason, "message", w.Key)
	}
	t.env.Events.Emit(event.Untold(t.state.warnings, current...)...)
	t.logged, t.state.warnings = event.Keys(current), event.Keys(current)

	data := t.state.encode()
	if maps.Equal(data, t.stored) {
		return nil
	}
	_, err := t.env.Core.CoreV1().ConfigMaps(t.env.Namespace).Apply(ctx,
		applycorev1.ConfigMap(t.stateName, t.env.Namespace).WithData(data),
		metav1.ApplyOptions{FieldManager: kube.Name, Force: true})
	if err != nil {
		return fmt.Errorf("store the last good settings: %w", err)
	}
	t.stored = data
	return nil
}
