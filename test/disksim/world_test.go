package disksim_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/yaml"

	"bulkhead.dev/bulkhead/internal/event"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/ndm"
	"bulkhead.dev/bulkhead/internal/settings"
)

const namespace, host = "openebs", "node"

var (
	jobs       = batchv1.SchemeGroupVersion.WithResource("jobs")
	configMaps = corev1.SchemeGroupVersion.WithResource("configmaps")
	errCrashed = errors.New("the controller has crashed")
)

// world is one node, its API objects, and the truth about both. Its lock makes a step or a request one event.
type world struct {
	sync.Mutex
	*machine
	api     *server
	without safeguard

	// meant is the storage that each device stands for, and taken what each claim has been given.
	meant, taken map[types.UID]area
	// abandoned are devices that the daemon no longer finds its disk under.
	abandoned map[types.UID]bool
	// chores are what the daemon has yet to do after a reboot.
	chores []func()
	serial int

	// faulty lets the controllers crash, and steps come between their requests.
	faulty, crashed bool
	// interrupted allows one such step between two others: each can cause requests, and so more steps.
	interrupted bool
	stop        func()

	story           []string
	violations      []string
	bindings, wipes int
}

func newWorld(seed uint64, without safeguard) *world {
	w := &world{
		machine: newMachine(rand.New(rand.NewPCG(seed, 0))), api: newServer(), without: without,
		meant: map[types.UID]area{}, taken: map[types.UID]area{}, abandoned: map[types.UID]bool{},
	}
	utilruntime.Must(w.api.core.Tracker().Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: host, Labels: map[string]string{corev1.LabelHostname: host}}}))
	w.api.intercept(w.react, func() time.Duration {
		w.Lock()
		defer w.Unlock()
		// Never zero: two processes that disagree for a moment could then write for ever with no time passing.
		return time.Duration(2+w.dice.IntN(3)*w.dice.IntN(20)) * time.Millisecond
	})
	for _, a := range w.areas() {
		w.discover(a, a.String())
	}
	return w
}

func (w *world) tell(format string, args ...any) {
	w.story = append(w.story, fmt.Sprintf(format, args...))
}

func (w *world) failf(format string, args ...any) {
	w.tell("VIOLATION: "+format, args...)
	w.violations = append(w.violations, fmt.Sprintf(format, args...))
}

// start runs that many processes at once, as when a leader that was paused wakes up.
func (w *world) start(processes int) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for range processes {
		env := &kube.Env{Clients: w.api.clients(), Events: event.Recorder{Sink: &record.FakeRecorder{}}, Settings: settings.NewStore(), Namespace: kube.DefaultNamespace, Workers: 2}
		env.Settings.Set(settings.Defaults())
		for _, run := range controllers(env) {
			running.Go(func() { _ = run(ctx) }) // it fails only by being stopped
		}
	}
	w.stop = func() { cancel(); running.Wait() }
}

// react stands between the controllers and the API.
func (w *world) react(action clienttesting.Action) (bool, runtime.Object, error) {
	w.Lock()
	defer w.Unlock()
	if verb := action.GetVerb(); verb == "get" || verb == "list" {
		return false, nil, nil
	}
	if w.faulty && !w.interrupted && w.dice.IntN(5) == 0 {
		w.interrupted = true
		w.step()
	}
	if w.crashed {
		return true, nil, errCrashed
	}
	if w.without == ledger && action.GetResource() == configMaps {
		return true, &corev1.ConfigMap{}, nil
	}
	_, written, err := w.api.write(action)
	if err == nil && written != nil {
		w.observe(written)
	}
	if w.faulty && w.dice.IntN(40) == 0 {
		w.tell("the controllers crash after a %s of %s", action.GetVerb(), action.GetResource().Resource)
		w.crashed = true
		return true, nil, errCrashed
	}
	return true, written, err
}

// observe lets a tenant move in as soon as its claim is Bound.
func (w *world) observe(written object) {
	custom, ok := written.(*unstructured.Unstructured)
	if !ok {
		return
	}
	if custom.GetKind() == "BlockDevice" {
		if d := ndm.ReadDevice(custom); d.ClaimUID != "" {
			w.taken[d.ClaimUID] = w.meant[d.UID]
		}
		return
	}
	c := ndm.ReadClaim(custom)
	if a := w.taken[c.UID]; c.Phase == ndm.Bound && !c.Deleting() && a.tenant[a.halves()[0]] != c.Name {
		w.moveIn(c, a)
	}
}

func (w *world) moveIn(c *ndm.Claim, a area) {
	w.tell("%s is bound to %s, which is %s", c.Name, c.DeviceName, a)
	w.bindings++
	for _, half := range a.halves() {
		if a.tenant[half] != "" {
			w.failf("two tenants: %s and %s have %s", a.tenant[half], c.Name, a)
		} else if a.data[half] != "" {
			w.failf("handed on unwiped: %s gets %s with the data of %s", c.Name, a, a.data[half])
		}
		a.tenant[half], a.data[half] = c.Name, c.Name
	}
}

// erase judges a wipe of the area found, by a Job that was made for the area meant.
func (w *world) erase(job string, found, meant area) {
	w.tell("%s erases %s", job, found)
	w.wipes++
	if found != meant {
		w.failf("wrong disk: %s was released, and %s erased", meant, found)
	}
	for _, half := range found.halves() {
		if found.tenant[half] != "" {
			w.failf("wrong disk: %s was erased under its tenant %s", found, found.tenant[half])
		}
		found.data[half] = ""
	}
}

func (w *world) add(resource schema.GroupVersionResource, text string) object {
	o := &unstructured.Unstructured{}
	utilruntime.Must(o.UnmarshalJSON(toJSON(text)))
	created, err := w.api.create(resource, o)
	utilruntime.Must(err)
	return created
}

// edit does nothing to an object that has gone.
func (w *world) edit(resource schema.GroupVersionResource, name, text string) {
	_, _ = w.api.patch(resource, namespace, name, toJSON(text))
}

func toJSON(text string) []byte {
	data, err := yaml.YAMLToJSON([]byte(text))
	utilruntime.Must(err)
	return data
}

func listOf[T any](w *world, resource schema.GroupVersionResource, kind string, read func(*unstructured.Unstructured) *T) (all []*T) {
	list, err := w.api.tracker(resource).List(resource, resource.GroupVersion().WithKind(kind), namespace)
	utilruntime.Must(err)
	items := list.(*unstructured.UnstructuredList).Items
	slices.SortFunc(items, func(a, b unstructured.Unstructured) int { return strings.Compare(a.GetName(), b.GetName()) })
	for i := range items {
		all = append(all, read(&items[i]))
	}
	return all
}

func (w *world) devices() []*ndm.Device { return listOf(w, ndm.Devices, "BlockDevice", ndm.ReadDevice) }

func (w *world) claims() []*ndm.Claim {
	return listOf(w, ndm.Claims, "BlockDeviceClaim", ndm.ReadClaim)
}

func (w *world) jobs() []batchv1.Job {
	list, err := w.api.tracker(jobs).List(jobs, batchv1.SchemeGroupVersion.WithKind("Job"), namespace)
	utilruntime.Must(err)
	items := list.(*batchv1.JobList).Items
	slices.SortFunc(items, func(a, b batchv1.Job) int { return strings.Compare(a.Name, b.Name) })
	return items
}
