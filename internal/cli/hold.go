package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/whatif"
)

// acknowledgeWithin is how long a change waits for the controller to act on it.
const acknowledgeWithin = 5 * time.Second

var holdManual = manual{
	name: "hold", arguments: "GUARD",
	about: `Stop a guard from admitting drains, and take back the members that have not left.
To hold every guard, set BULKHEAD_HOLD in the ConfigMap bulkhead-config.`,
	examples: `  $ hold -n storage minio --reason "restoring a backup"
  $ hold rook-ceph/rook-ceph-osd --reason "replacing a switch"`,
}

var releaseManual = manual{
	name: "release", arguments: "GUARD",
	about:    "Lift a guard's hold, so that waiting drains go on.",
	examples: "  $ release -n storage minio",
}

func runHold(ctx context.Context, args []string, streams Streams) int {
	c := newCall(streams, holdManual)
	c.addNamespaceFlag()
	text := c.flags.String("reason", "", "why, for whoever finds a drain waiting (required)")
	guard, err := c.parse(args)
	if err != nil {
		return c.finish(err, exitFailed)
	}
	reason := strings.Join(strings.Fields(*text), " ")
	switch length := utf8.RuneCountInString(reason); {
	case length == 0:
		err = misusef("say why with --reason: whoever finds a drain waiting will read it")
	case length > api.MaxText:
		err = misusef("--reason has %d characters, and may have %d", length, api.MaxText)
	default:
		err = c.setHold(ctx, guard, reason)
	}
	return c.finish(err, exitFailed)
}

func runRelease(ctx context.Context, args []string, streams Streams) int {
	c := newCall(streams, releaseManual)
	c.addNamespaceFlag()
	guard, err := c.parse(args)
	if err == nil {
		err = c.setHold(ctx, guard, "")
	}
	return c.finish(err, exitFailed)
}

// guardName reads NAME, kubectl's drainguard/NAME, or NAMESPACE/NAME as status prints it.
func (c *call) guardName(argument string) (string, error) {
	prefix, name, qualified := strings.Cut(argument, "/")
	kind := strings.TrimSuffix(prefix, "."+api.Group)
	switch {
	case !qualified:
		name = argument
	case kind == "drainguard" || kind == api.DrainGuards.Resource:
	case len(validation.IsDNS1123Label(prefix)) > 0:
		return "", misusef("%q is not the name of a namespace", prefix)
	case c.namespace != "" && c.namespace != prefix:
		return "", misusef("-n says %s, and the guard's name says %s", c.namespace, prefix)
	default:
		c.namespace = prefix
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", misusef("%q is not the name of a guard", name)
	}
	return name, nil
}

// setHold lifts the hold if reason is empty.
func (c *call) setHold(ctx context.Context, argument, reason string) error {
	name, err := c.guardName(argument)
	if err != nil {
		return err
	}
	if err := c.connect(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	before, err := c.getGuard(ctx, name)
	if apierrors.IsNotFound(err) {
		return c.noSuchGuard(ctx, name)
	}
	if err != nil {
		return err
	}
	outcome := holdReport{guard: c.namespace + "/" + name, was: before.Spec.Hold, is: reason}
	generation := before.Generation
	if reason != before.Spec.Hold {
		if generation, err = c.patchHold(ctx, name, reason); err != nil {
			return fmt.Errorf("change guard %s: %w", outcome.guard, err)
		}
	}
	outcome.status = c.awaitStatus(ctx, name, generation)
	return c.print(outcome)
}

func (c *call) getGuard(ctx context.Context, name string) (*api.DrainGuard, error) {
	object, err := c.env.Dynamic.Resource(api.DrainGuards).Namespace(c.namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	guard := &api.DrainGuard{}
	return guard, kube.Decode(object, guard)
}

func (c *call) patchHold(ctx context.Context, name, reason string) (generation int64, err error) {
	var patch struct {
		Spec struct {
			Hold *string `json:"hold"` // null removes it
		} `json:"spec"`
	}
	if reason != "" {
		patch.Spec.Hold = &reason
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return 0, err
	}
	patched, err := c.env.Dynamic.Resource(api.DrainGuards).Namespace(c.namespace).
		Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: kube.Name + "-hold"})
	if err != nil {
		return 0, err
	}
	return patched.GetGeneration(), nil
}

// awaitStatus returns nil if no controller acts on the generation in time.
func (c *call) awaitStatus(ctx context.Context, name string, generation int64) *api.Status {
	ctx, cancel := context.WithTimeout(ctx, acknowledgeWithin)
	defer cancel()
	for {
		if guard, err := c.getGuard(ctx, name); err == nil && guard.Status.ObservedGeneration >= generation {
			return &guard.Status
		}
		if !pause(ctx, 100*time.Millisecond) {
			return nil
		}
	}
}

func (c *call) noSuchGuard(ctx context.Context, name string) error {
	var near []string
	if all, err := c.env.Metadata.Resource(api.DrainGuards).List(ctx, metav1.ListOptions{}); err == nil {
		for _, g := range all.Items {
			if g.Name == name || g.Namespace == c.namespace {
				near = append(near, g.Namespace+"/"+g.Name)
			}
		}
	}
	hint := fmt.Sprintf("`%s status -A` lists them all", c.program())
	slices.Sort(near)
	if len(near) > 0 {
		hint = "there is " + whatif.Few(near)
	}
	return fmt.Errorf("no guard %s in namespace %s; %s", name, c.namespace, hint)
}

type holdReport struct {
	guard, was, is string
	// status is nil if the controller has not acted.
	status *api.Status
}

func (r holdReport) render(p *page) {
	switch {
	case r.is != "" && r.was != "" && r.was != r.is:
		p.line(strong, r.guard+" held", fmt.Sprintf(": %s (was: %s)", r.is, r.was))
	case r.is != "":
		p.line(strong, r.guard+" held", ": "+r.is)
	case r.was != "":
		p.line(strong, r.guard+" released", fmt.Sprintf(" (was: %s)", r.was))
	default:
		p.line(strong, r.guard+" had no hold", "")
	}
	switch {
	case r.status == nil:
		p.item(caution, "warning", "no controller has acted on this within %s, so its budget is as it was; see `%s status -A`",
			acknowledgeWithin, p.program)
	case r.is == "" && r.status.Phase == api.Held:
		p.item(caution, "warning", "%s", r.status.Message)
	}
}
