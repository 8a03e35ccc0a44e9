package csi

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/csispec"
	"bulkhead.dev/bulkhead/internal/keys"
)

var shorten = strings.NewReplacer(csispec.ImageSetName, "images", csispec.OperatorConfigName, "defaults", "ns.", "", ".csi.ceph.com", "")

// world makes a snapshot from words. Each is "cluster", a KEY=value, or an
// object with its traits: rbd:ours:used.
func world(words string) *snapshot {
	used, given := map[string]bool{}, map[string]string{}
	s := &snapshot{namespace: "ns", inUse: func(driver string) bool { return used[driver] }}
	for _, kind := range csispec.Kinds {
		s.accounts = append(s.accounts, string(kind)+"-nodeplugin-sa", string(kind)+"-ctrlplugin-sa")
	}
	for word := range strings.FieldsSeq(words) {
		if name, value, isKey := strings.Cut(word, "="); isKey {
			given[name] = value
			s.given = append(s.given, name)
			continue
		}
		traits, o := strings.Split(word, ":"), &informers.CSIObject{}
		switch traits[0] {
		case "cluster":
			s.hasCluster = true
		case "images":
			o.Name, s.imageSet = csispec.ImageSetName, o
		case "defaults":
			o.Name, s.defaults = csispec.OperatorConfigName, o
		default:
			o.Name, s.drivers = "ns."+traits[0]+".csi.ceph.com", append(s.drivers, o)
		}
		used[o.Name] = slices.Contains(traits, "used")
		if slices.Contains(traits, "ours") {
			metav1.SetMetaDataAnnotation(&o.ObjectMeta, informers.CSICreatedAnnotation, o.Name)
		}
		if slices.Contains(traits, "handed") {
			metav1.SetMetaDataAnnotation(&o.ObjectMeta, api.ManageAnnotation, "true")
		}
		if slices.Contains(traits, "going") {
			o.DeletionTimestamp = &metav1.Time{}
		}
	}
	s.settings = new(csispec.Table.Resolve(keys.Layers{ConfigMap: given}, keys.Layers{}).Values)
	return s
}

// summary gives +written, -removed and each warning.
func summary(p plan) string {
	var words []string
	if p.imageSet {
		words = append(words, "+images")
	}
	if p.defaults != nil {
		words = append(words, "+defaults")
	}
	for _, d := range p.drivers {
		words = append(words, "+"+d.name)
	}
	for _, o := range p.remove {
		words = append(words, "-"+o.name)
	}
	for _, w := range p.warnings {
		words = append(words, string(w.Reason)+":"+w.About.Name)
	}
	return shorten.Replace(strings.Join(words, " "))
}

func TestDecide(t *testing.T) {
	const shared = " images:ours defaults:ours"
	for given, want := range map[string]string{
		"":                                  "",
		"cluster":                           "+images +defaults +cephfs +rbd",
		"cluster rbd:ours:going" + shared:   "+images +defaults +cephfs",
		"cluster nfs:ours" + shared:         "+images +defaults +cephfs +rbd -nfs",
		"cluster nfs:ours:used" + shared:    "+images +defaults +cephfs +nfs +rbd DriverInUse:nfs",
		"cluster nfs:handed" + shared:       "+images +defaults +nfs",
		"cluster nfs" + shared:              "+images +defaults NotManaged:nfs",
		"cluster rbd cephfs":                "NotManaged:cephfs NotManaged:rbd",
		"cluster images defaults":           "+cephfs +rbd NotManaged:defaults NotManaged:images",
		"rbd:ours" + shared:                 "-rbd -defaults -images",
		"rbd:ours:used cephfs:ours":         "+images +defaults +rbd -cephfs DriverInUse:rbd",
		"rbd:handed images:handed defaults": "+images +rbd",
		"rbd:used" + shared:                 "+images +defaults",
		"nvmeof:used" + shared:              "+images +defaults",
		"nvmeof" + shared:                   "-defaults -images",

		"cluster ROOK_CSI_ENABLE_NFS=false rbd:ours nfs:handed" + shared: "+images +defaults +rbd -nfs",
		"cluster ROOK_CSI_ENABLE_NFS=false nfs:handed:used" + shared:     "+images +defaults +nfs DriverInUse:nfs",
		"cluster ROOK_CSI_DISABLE_DRIVER=true nfs:handed":                "-nfs",
		"cluster ROOK_CSI_ENABLE_RBD=true nfs":                           "+images +defaults +rbd NotManaged:nfs",
		"cluster ROOK_CSI_ENABLE_RBD=true x.rbd":                         "NotManaged:x.rbd",
		"cluster ROOK_CSI_ENABLE_RBD=true x.rbd:handed":                  "+images +defaults +x.rbd",

		"cluster CSI_DRIVER_NAME_PREFIX=x rbd:ours cephfs:handed" + shared: "+images +defaults +cephfs +x.cephfs +x.rbd -rbd",
	} {
		if got := summary(decide(world(given))); got != want {
			t.Errorf("%q:\n got %q\nwant %q", given, got, want)
		}
	}
}
