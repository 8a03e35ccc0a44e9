package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"unicode"

	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/controllers/blockdevice"
	"bulkhead.dev/bulkhead/controllers/claim"
	"bulkhead.dev/bulkhead/informers"
)

func init() {
	controllers["blockdevice"] = controller{optIn: true, build: buildBlockDevice}
	controllers["claim"] = controller{optIn: true, build: buildClaim}
}

func buildBlockDevice(_ context.Context, w *wiring) (runner, error) {
	image := strings.TrimSpace(w.env.Image)
	if image == "" {
		return nil, errors.New("--image must name Bulkhead's own image, which the wipe Jobs run")
	}
	if ignored := os.Getenv("CLEANUP_JOB_IMAGE"); ignored != "" {
		klog.InfoS("CLEANUP_JOB_IMAGE is ignored: wipe Jobs run Bulkhead's own image", "ignored", ignored, "image", image)
	}
	storage, err := sharedStorage(w)
	if err != nil {
		return nil, err
	}
	return blockdevice.New(w.env, storage, blockdevice.JobOptions{
		Image:          image,
		ServiceAccount: strings.TrimSpace(os.Getenv("SERVICE_ACCOUNT")),
		PullSecrets:    strings.FieldsFunc(os.Getenv("OPENEBS_IO_IMAGE_PULL_SECRETS"), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }),
	}), nil
}

func buildClaim(_ context.Context, w *wiring) (runner, error) {
	storage, err := sharedStorage(w)
	if err != nil {
		return nil, err
	}
	return claim.New(w.env, storage), nil
}

// sharedStorage returns the one set of caches, which it adds to the runners on first use.
func sharedStorage(w *wiring) (*informers.Storage, error) {
	for _, r := range w.runners {
		if storage, ok := r.(*informers.Storage); ok {
			return storage, nil
		}
	}
	namespace := strings.TrimSpace(os.Getenv("WATCH_NAMESPACE"))
	if namespace != "" {
		if err := validNamespace("WATCH_NAMESPACE", namespace); err != nil {
			return nil, err
		}
	}
	storage := informers.NewStorage(w.env, namespace)
	w.runners = append(w.runners, storage)
	return storage, nil
}
