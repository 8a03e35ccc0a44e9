package claim

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/disks"
	"bulkhead.dev/bulkhead/internal/ndm"
)

// rule is one test that a device must pass. rejects completes "3 devices ...".
type rule struct {
	rejects string
	passes  func(*ndm.Device) bool
}

// refusal is why a claim stays Pending, with the reason of its Event.
type refusal struct {
	reason  api.Reason
	message string
}

// rulesFor returns a claim's rules, in the order in which they explain a wait best.
// The rules in situation judge what the device itself does not show.
func rulesFor(c *ndm.Claim, nodeOf func(*ndm.Device) *disks.Node, situation ...rule) ([]rule, *refusal) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(c.Selector, &metav1.LabelSelector{}))
	if err != nil {
		return nil, &refusal{reasonSelectionFailed, "spec.selector is invalid: " + err.Error()}
	}
	requirements, _ := selector.Requirements()
	asksForTag := slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() == ndm.TagLabel })
	rules := []rule{
		{"on another host than " + c.Host, func(d *ndm.Device) bool { return c.Host == "" || d.Host() == c.Host }},
		{"outside spec.selector", func(d *ndm.Device) bool { return selector.Matches(labels.Set(d.Labels)) }},
		{"unreadable", func(d *ndm.Device) bool { return d.Fault == "" }},
		{"without the label kubernetes.io/hostname", func(d *ndm.Device) bool { return d.Host() != "" }},
		{"already claimed", func(d *ndm.Device) bool { return d.ClaimState != ndm.Claimed }},
		{"released and not yet wiped", func(d *ndm.Device) bool { return d.ClaimState != ndm.Released && d.Wipe == nil }},
		{"not Active", func(d *ndm.Device) bool { return d.State == ndm.Active }},
		{"not Unclaimed, or left with a claimRef", func(d *ndm.Device) bool {
			return d.ClaimState == ndm.Unclaimed && d.ClaimName == "" && d.ClaimUID == ""
		}},
		{"being deleted", func(d *ndm.Device) bool { return !d.Deleting() }},
		{"annotated openebs.io/reconcile=false", func(d *ndm.Device) bool { return !d.HandsOff }},
		{"known by a legacy UUID", func(d *ndm.Device) bool { return !d.Legacy }},
		{"reserved by the label " + ndm.TagLabel, func(d *ndm.Device) bool {
			tag, tagged := d.Labels[ndm.TagLabel]
			return !tagged || asksForTag && tag != ""
		}},
	}
	if c.DeviceName != "" {
		return append(rules, situation...), nil
	}
	fit, refused := fitRules(c, nodeOf)
	return slices.Concat(rules, fit, situation), refused
}

// fitRules are those that a claim for a device by name skips.
func fitRules(c *ndm.Claim, nodeOf func(*ndm.Device) *disks.Node) ([]rule, *refusal) {
	size, err := parseStorage(c.Storage)
	if err != nil {
		return nil, &refusal{reasonInvalidCapacity, err.Error()}
	}
	rules := []rule{
		{"sparse", func(d *ndm.Device) bool { return d.Type != ndm.Sparse }},
		{"not of the type " + c.Type, func(d *ndm.Device) bool { return allows(c.Type, d.Type) }},
		{"on another node than " + c.Node, func(d *ndm.Device) bool { return c.Node == "" || d.Node == c.Node }},
	}
	blank := func(d *ndm.Device) bool { return d.FSType == "" && d.MountPoint == "" }
	whole := rule{"holding partitions", func(d *ndm.Device) bool { return !d.Partitioned && !nodeOf(d).HasPartitions(d) }}
	switch strings.ToLower(strings.TrimSpace(c.VolumeMode)) {
	case "":
		// NDM gives a claim without a mode any disk, with whatever is on it.
		rules = append(rules,
			rule{"holding a file system (claim one by name or with blockVolumeMode FileSystem, or annotate it " + ndm.AsIsAnnotation + "=true)",
				func(d *ndm.Device) bool { return blank(d) || d.AsIs }},
			whole)
	case "block":
		rules = append(rules, rule{"holding a file system (claim one by name, or a mounted one with blockVolumeMode FileSystem)", blank}, whole)
	case "filesystem":
		rules = append(rules,
			rule{"without a mounted file system", func(d *ndm.Device) bool { return d.FSType != "" && d.MountPoint != "" }},
			rule{"not formatted as " + c.Format, func(d *ndm.Device) bool { return allows(c.Format, d.FSType) }})
	default:
		return nil, &refusal{
			reasonSelectionFailed, fmt.Sprintf("spec.deviceClaimDetails.blockVolumeMode must be Block or FileSystem, not %q", c.VolumeMode),
		}
	}
	return append(rules, rule{"smaller than " + c.Storage, func(d *ndm.Device) bool { return d.Size >= size }}), nil
}

func allows(wanted, actual string) bool {
	wanted = strings.TrimSpace(wanted)
	return wanted == "" || strings.EqualFold(wanted, actual)
}

// slowToParse matches the quantities that would take minutes to parse.
var slowToParse = regexp.MustCompile(`[eE][+-]?[0-9]{3}|.{64}`)

func parseStorage(text string) (int64, error) {
	if !slowToParse.MatchString(text) {
		if size, err := resource.ParseQuantity(text); err == nil && size.Sign() > 0 && size.CmpInt64(math.MaxInt64) < 0 {
			return size.Value(), nil
		}
	}
	return 0, fmt.Errorf("spec.resources.requests.storage must be a size above 0 and below 8Ei, such as 100Gi, not %.64q", text)
}

// firstBroken returns the index of the first rule that rejects a device, or -1.
func firstBroken(rules []rule, d *ndm.Device) int {
	return slices.IndexFunc(rules, func(r rule) bool { return !r.passes(d) })
}

// choose returns the smallest device that passes all rules, or says which rule rejected how many.
func choose(c *ndm.Claim, rules []rule, devices []*ndm.Device) (*ndm.Device, *refusal) {
	var best *ndm.Device
	rejected, candidates := make([]int, len(rules)), 0
	for _, d := range devices {
		if c.DeviceName != "" && d.Name != c.DeviceName {
			continue
		}
		candidates++
		if i := firstBroken(rules, d); i >= 0 {
			rejected[i]++
		} else if best == nil || cmp.Or(cmp.Compare(d.Size, best.Size), cmp.Compare(d.Name, best.Name)) < 0 {
			best = d
		}
	}
	switch {
	case best != nil:
		return best, nil
	case candidates == 0 && c.DeviceName != "":
		return nil, &refusal{reasonSelectionFailed, fmt.Sprintf("There is no BlockDevice %q in this namespace", c.DeviceName)}
	case candidates == 0:
		return nil, &refusal{reasonSelectionFailed, "There are no BlockDevices in this namespace"}
	case c.DeviceName != "":
		return nil, &refusal{reasonSelectionFailed, fmt.Sprintf("The device %s is %s", c.DeviceName, rules[slices.Index(rejected, 1)].rejects)}
	}
	var counts []string
	for i, count := range rejected {
		if count > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", count, rules[i].rejects))
		}
	}
	return nil, &refusal{reasonSelectionFailed, fmt.Sprintf("0/%d devices fit: %s", candidates, strings.Join(counts, "; "))}
}
