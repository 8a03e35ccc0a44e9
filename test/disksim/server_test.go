package disksim_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	restfake "k8s.io/client-go/rest/fake"
	clienttesting "k8s.io/client-go/testing"

	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/ndm"
)

type object interface {
	runtime.Object
	metav1.Object
}

// server is client-go's fakes with what they lack: UIDs, resourceVersions, generations and finalizers.
type server struct {
	core    *fake.Clientset
	dynamic *dynamicfake.FakeDynamicClient
	version int
}

func newServer() *server {
	lists := map[schema.GroupVersionResource]string{ndm.Devices: "BlockDeviceList", ndm.Claims: "BlockDeviceClaimList"}
	return &server{core: fake.NewSimpleClientset(), dynamic: dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), lists)}
}

func (s *server) clients() kube.Clients {
	return kube.Clients{Core: withDiscovery{s.core}, Dynamic: s.dynamic}
}

func (s *server) tracker(resource schema.GroupVersionResource) clienttesting.ObjectTracker {
	if resource.Group == ndm.Devices.Group {
		return s.dynamic.Tracker()
	}
	return s.core.Tracker()
}

func (s *server) get(resource schema.GroupVersionResource, namespace, name string) (object, error) {
	found, err := s.tracker(resource).Get(resource, namespace, name)
	if err != nil {
		return nil, err
	}
	return found.(object), nil
}

func (s *server) create(resource schema.GroupVersionResource, o object) (object, error) {
	s.version++
	o.SetUID(types.UID(fmt.Sprint("uid-", s.version)))
	o.SetResourceVersion(strconv.Itoa(s.version))
	o.SetGeneration(1)
	o.SetCreationTimestamp(metav1.Now())
	return o, s.tracker(resource).Create(resource, o, o.GetNamespace())
}

func (s *server) update(resource schema.GroupVersionResource, o object) (object, error) {
	old, err := s.get(resource, o.GetNamespace(), o.GetName())
	switch {
	case err != nil:
		return nil, err
	case old.GetResourceVersion() != o.GetResourceVersion():
		return nil, apierrors.NewConflict(resource.GroupResource(), o.GetName(), errors.New("it has been modified"))
	case reflect.DeepEqual(old, o):
		return o, nil
	case o.GetDeletionTimestamp() != nil && len(o.GetFinalizers()) == 0:
		return o, s.remove(resource, o.GetNamespace(), o.GetName())
	}
	if now, custom := o.(*unstructured.Unstructured); custom {
		was := old.(*unstructured.Unstructured).Object
		if !reflect.DeepEqual(was["spec"], now.Object["spec"]) || !reflect.DeepEqual(was["status"], now.Object["status"]) {
			o.SetGeneration(old.GetGeneration() + 1)
		}
	}
	s.version++
	o.SetResourceVersion(strconv.Itoa(s.version))
	return o, s.tracker(resource).Update(resource, o, o.GetNamespace())
}

func (s *server) patch(resource schema.GroupVersionResource, namespace, name string, patch []byte) (object, error) {
	old, err := s.get(resource, namespace, name)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(old)
	if err != nil {
		return nil, err
	}
	if text, err = jsonpatch.MergePatch(text, patch); err != nil {
		return nil, err
	}
	patched := reflect.New(reflect.TypeOf(old).Elem()).Interface().(object)
	if err := json.Unmarshal(text, patched); err != nil {
		return nil, err
	}
	return s.update(resource, patched)
}

// delete honours finalizers. A Job that may have a pod stays, as in the foreground.
func (s *server) delete(resource schema.GroupVersionResource, namespace, name string) error {
	o, err := s.get(resource, namespace, name)
	if err != nil || o.GetDeletionTimestamp() != nil {
		return err
	}
	if job, isJob := o.(*batchv1.Job); isJob && mayRun(job) {
		o.SetFinalizers([]string{metav1.FinalizerDeleteDependents})
	}
	now := metav1.Now()
	o.SetDeletionTimestamp(&now)
	_, err = s.update(resource, o)
	return err
}

func (s *server) remove(resource schema.GroupVersionResource, namespace, name string) error {
	return s.tracker(resource).Delete(resource, namespace, name)
}

// write carries out a controller's request. It returns false for one that only reads.
func (s *server) write(action clienttesting.Action) (handled bool, written object, err error) {
	resource, namespace := action.GetResource(), action.GetNamespace()
	switch action := action.(type) {
	case clienttesting.CreateActionImpl:
		written, err = s.create(resource, action.Object.DeepCopyObject().(object))
	case clienttesting.UpdateActionImpl:
		written, err = s.update(resource, action.Object.DeepCopyObject().(object))
	case clienttesting.PatchActionImpl:
		written, err = s.patch(resource, namespace, action.Name, action.Patch)
	case clienttesting.DeleteActionImpl:
		err = s.delete(resource, namespace, action.Name)
	default:
		return false, nil, nil
	}
	return true, written, err
}

// intercept sends the controllers' requests to react, and delays each of their watches by what lag returns.
func (s *server) intercept(react clienttesting.ReactionFunc, lag func() time.Duration) {
	for _, f := range []*clienttesting.Fake{&s.core.Fake, &s.dynamic.Fake} {
		f.PrependReactor("*", "*", react)
		f.PrependWatchReactor("*", func(action clienttesting.Action) (bool, watch.Interface, error) {
			resource, options := action.GetResource(), action.(clienttesting.WatchActionImpl).ListOptions
			changes, err := s.tracker(resource).Watch(resource, action.GetNamespace(), options)
			return true, delayed(changes, lag()), err
		})
	}
}

func delayed(changes watch.Interface, lag time.Duration) watch.Interface {
	events := make(chan watch.Event)
	proxy := watch.NewProxyWatcher(events)
	go func() {
		defer changes.Stop()
		for {
			select {
			case event := <-changes.ResultChan():
				time.Sleep(lag)
				select {
				case events <- event:
				case <-proxy.StopChan():
				}
			case <-proxy.StopChan():
				return
			}
		}
	}()
	return proxy
}

// withDiscovery serves NDM's two resources.
type withDiscovery struct{ *fake.Clientset }

type servesDevices struct{ discovery.DiscoveryInterfaces }

func (c withDiscovery) Discovery() discovery.DiscoveryInterfaces {
	return servesDevices{c.Clientset.Discovery()}
}

func (servesDevices) RESTClient() rest.Interface {
	const list = `{"kind":"APIResourceList","apiVersion":"v1","resources":[{"name":"blockdevices"},{"name":"blockdeviceclaims"}]}`
	return &restfake.RESTClient{
		NegotiatedSerializer: scheme.Codecs.WithoutConversion(),
		Resp:                 &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(list))},
	}
}
