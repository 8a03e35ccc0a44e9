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
	"bulkhead.dev/bulkhead/internal/tenancy"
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
	if err := w.prepareDevices(); err != nil {
		return nil, err
	}
	return blockdevice.New(w.env, w.storage, w.tenancies, blockdevice.JobOptions{
		Image:          image,
		ServiceAccount: strings.TrimSpace(os.Getenv("SERVICE_ACCOUNT")),
		PullSecrets:    strings.FieldsFunc(os.Getenv("OPENEBS_IO_IMAGE_PULL_SECRETS"), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }),
	}), nil
}

func buildClaim(_ context.Context, w *wiring) (runner, error) {
	if err := w.prepareDevices(); err != nil {
		return nil, err
	}
	return claim.New(w.env, w.storage, w.tenancies), nil
}

// prepareDevices makes the caches and the keeper of tenancies for whichever of the two controllers asks first.
func (w *wiring) prepareDevices() error {
	if w.storage != nil {
		return nil
	}
	namespace := strings.TrimSpace(os.Getenv("WATCH_NAMESPACE"))
	if namespace != "" {
		if err := validNamespace("WATCH_NAMESPACE", namespace); err != nil {
			return err
		}
	}
	w.storage = informers.NewStorage(w.env, namespace)
	w.tenancies = tenancy.New(w.env, w.storage)
	w.runners = append(w.runners, w.storage, w.tenancies)
	return nil
}
