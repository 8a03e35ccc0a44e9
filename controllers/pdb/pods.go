package pdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/internal/admission"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/kube"
)

const (
	labelsAtOnce = 8
	// echoTimeout is how long a label may take to show in the cache, before the pods are listed instead.
	echoTimeout = time.Second
)

// livePods returns a guard's pods as they were at some moment during the call.
func (c *cluster) livePods(ctx context.Context, g *admission.Guard, next *admission.Pod) ([]*admission.Pod, error) {
	if next != nil && !c.env.DryRun {
		pods, err := c.podsAfterLabel(ctx, g, next)
		if err == nil {
			return pods, nil
		}
		klog.FromContext(ctx).V(2).Info("Listing pods, since the cache is not known to be current", "guard", klog.KObj(g), "cause", err)
	}
	return c.caches.LivePods(ctx, g)
}

// podsAfterLabel spares an admission the list, which grows with the guard. A watch
// delivers in order, so a cache that shows our label shows all that came before it.
func (c *cluster) podsAfterLabel(ctx context.Context, g *admission.Guard, pod *admission.Pod) ([]*admission.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, echoTimeout)
	defer cancel()
	// Only a patch that changes the pod gets a resourceVersion of the present, so it must prove that it did.
	labelled, err := c.label(ctx, g, pod, pod.ResourceVersion)
	if err != nil {
		return nil, err
	}
	if labelled.ResourceVersion == pod.ResourceVersion {
		return nil, errors.New("the label changed nothing")
	}
	return c.caches.PodsAt(ctx, g, labelled.ResourceVersion)
}

func (c *cluster) Label(ctx context.Context, g *admission.Guard, pods []*admission.Pod) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	errs := make([]error, len(pods))
	workqueue.ParallelizeUntil(ctx, labelsAtOnce, len(pods), func(i int) {
		_, err := c.label(ctx, g, pods[i], "")
		if apierrors.IsNotFound(err) || wrongUID(err) {
			err = movedOn(g, "pod "+pods[i].Name+" is gone")
		}
		errs[i] = kube.Explain(err)
	})
	return cmp.Or(append(errs, ctx.Err())...)
}

// label is refused unless the pod has this UID, so a namesake is never labelled,
// and is at this resourceVersion, if one is given.
func (c *cluster) label(ctx context.Context, g *admission.Guard, pod *admission.Pod, resourceVersion string) (*metav1.PartialObjectMetadata, error) {
	precondition := ""
	if resourceVersion != "" {
		precondition = fmt.Sprintf(`"resourceVersion":%q,`, resourceVersion)
	}
	patch := fmt.Appendf(nil, `{"metadata":{%[1]s"uid":%[2]q,"labels":{%[3]q:%[2]q}}}`, precondition, pod.UID, api.PodLabel)
	return c.env.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(g.Namespace).
		Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
}

func wrongUID(err error) bool {
	cause, ok := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid)
	return ok && cause.Field == "metadata.uid"
}
