package disks

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"bulkhead.dev/bulkhead/internal/ndm"
)

// parse reads a device such as "sdb id:wwn slot:pci-1 serial:S Claimed". It is Active and Unclaimed unless it says otherwise.
func parse(name, text string) *ndm.Device {
	words := strings.Fields(text)
	d := &ndm.Device{Path: "/dev/" + words[0], Size: 100, State: ndm.Active, ClaimState: ndm.Unclaimed}
	d.Name, d.Namespace, d.UID, d.Generation, d.ResourceVersion = name, "ns", types.UID(name), 1, "1"
	for _, word := range words[1:] {
		switch key, value, _ := strings.Cut(word, ":"); key {
		case "id":
			d.ByID = append(d.ByID, "/dev/disk/by-id/"+value)
		case "slot":
			d.ByPath = append(d.ByPath, "/dev/disk/by-path/"+value)
		case "serial":
			d.Serial = strings.ReplaceAll(value, "+", " ")
		case "small":
			d.Size = 50
		case "sparse":
			d.Type = ndm.Sparse
		case "Inactive", "Unknown":
			d.State = ndm.State(key)
		default:
			d.ClaimState = ndm.ClaimState(key)
		}
	}
	return d
}

// users has Bound claims and running Jobs, by the device's name.
type users struct {
	bound  map[string]*ndm.Claim
	wiping map[string]string
}

func (u users) BoundTo(_, device string) []*ndm.Claim {
	if claim := u.bound[device]; claim != nil {
		return []*ndm.Claim{claim}
	}
	return nil
}

func (u users) Wiping(_, device string) string { return u.wiping[device] }

func nodeOf(devices ...*ndm.Device) *Node {
	return NewNode(NewLedger("system", "host"), devices, users{})
}

// then returns the node after its ledger has been stored, and its devices have become these.
func (n *Node) then(u users, devices ...*ndm.Device) *Node {
	stored := &corev1.ConfigMap{ObjectMeta: n.ledger.ObjectMeta, Data: Encode(n.Tenancies)}
	return NewNode(ReadLedger(stored), devices, u)
}

func TestWhichDevicesShareADisk(t *testing.T) {
	for name, c := range map[string]struct {
		a, b string
		same bool
	}{
		"two disks":                          {"sdb id:a serial:A", "sdc id:b serial:B", false},
		"two disks with one outdated path":   {"sdb id:a", "sdb id:b", false},
		"renamed":                            {"sdb id:a serial:A", "sdc id:a serial:A", true},
		"renamed, with a link more":          {"sdb id:a slot:1", "sdc id:a id:new slot:1 slot:1.0", true},
		"another link, and the serial":       {"sdb id:wwn serial:wd+12", "sdb id:ata serial:WD_12+", true},
		"another source of the serial":       {"sdb id:a slot:1 serial:A", "sdb id:a slot:1 serial:B", true},
		"moved to another slot":              {"sdb id:a slot:1 Inactive", "sdc id:a slot:2", true},
		"moved while the daemon restarts":    {"sdb id:a slot:1 Unknown", "sdc id:a slot:2", true},
		"twins in two slots":                 {"sdb id:a slot:1 serial:A", "sdc id:a slot:2 serial:A", false},
		"twins with links of their own":      {"sdb id:wwn id:a Inactive", "sdc id:wwn id:b", false},
		"namespaces of one NVMe drive":       {"nvme0n1 id:eui.1 serial:A", "nvme0n2 id:eui.2 serial:A", false},
		"a new disk in the old one's slot":   {"sdb id:a slot:1 Inactive", "sdb id:b slot:1", false},
		"a link as the path":                 {"disk/by-id/a", "sdc id:a", true},
		"a partition, by its link":           {"sdb id:a", "sdc1 id:a-part1 small", true},
		"a partition, by its kernel name":    {"nvme0n1", "nvme0n1p2 small", true},
		"a partition of a loop device":       {"loop1", "loop1p1 small", true},
		"two loop devices":                   {"loop1", "loop11", false},
		"two partitions":                     {"sdb1 id:a-part1", "sdb2 id:a-part2", false},
		"a twin's partition":                 {"sdb id:a slot:1", "sdc1 id:a-part1 slot:2-part1 small", false},
		"LVM's link, which a copy shares":    {"sdb id:lvm-pv-uuid-1", "sdc id:lvm-pv-uuid-1", false},
		"kernel names alone":                 {"sdb", "sdc", false},
		"kernel names alone, and one away":   {"sdb Inactive", "sdc", true},
		"and of another size":                {"sdb Inactive", "sdc small", false},
		"one file":                           {"a.img sparse", "./a.img sparse", true},
		"two files":                          {"a.img sparse Inactive", "b.img sparse", false},
		"slots alone":                        {"vdb slot:1 Inactive", "vdb slot:2", false},
		"a slot alone, and its other device": {"vdb slot:1", "vdc slot:1 id:a", true},
	} {
		for _, pair := range [][2]string{{c.a, c.b}, {c.b, c.a}} {
			tenant, free := parse("tenant", pair[0]+" Claimed"), parse("free", pair[1])
			n := nodeOf(tenant, free)
			if inUse, occupied := n.InUse(free), n.Occupied(free); (inUse != "") != c.same || occupied != inUse {
				t.Errorf("%s: beside a tenant on %q, %q is in use: %q; occupied: %q", name, pair[0], pair[1], inUse, occupied)
			}
		}
	}
}

func TestProof(t *testing.T) {
	const none = "no proof"
	for name, c := range map[string]struct{ released, other, want string }{
		"its links, and its slot as a check":  {"sdb id:b id:a slot:1", "sdc id:c", "[a b] [1]"},
		"a shared link gives way to its own":  {"sdb id:wwn id:a", "sdc id:wwn id:b", "[a] []"},
		"or to its slot":                      {"sdb id:a slot:1 serial:A", "sdc id:a slot:2 serial:A", "[1] []"},
		"also when the other is away":         {"sdb id:a slot:1", "sdc id:a slot:2 Inactive", "[1] []"},
		"a kernel name that two devices give": {"sdb", "sdb", none},
		"a shared link alone":                 {"sdb id:a serial:A", "sdc id:a serial:A", none},
		"a shared link as the path":           {"disk/by-id/a", "sdc id:a", none},
		"a shared link, and its own serial":   {"sdb id:a serial:A", "sdc id:a serial:B", "[sdb] []"},
		"a shared slot and link":              {"sdb id:a slot:1 slot:x", "sdc id:a slot:1 slot:y", "[x] []"},
		"a second device for the same disk":   {"sdb id:a slot:1", "sdc id:a slot:1", "[a] [1]"},
		"its disk's device":                   {"sdb1 id:a-part1 small", "sdb id:a", "[a-part1] []"},
		"a twin that may have partitions":     {"sdb1 id:a-part1 slot:1-part1 small", "sdc id:a slot:2", "[1-part1] []"},
		"the slot of a replaced disk":         {"sdb slot:1 serial:B", "sdb slot:1 serial:A Inactive", "[1] []"},
		"a serial alone":                      {"sdb serial:A", "sdc serial:B", "[sdb] []"},
		"a shared serial alone":               {"sdb serial:A", "sdc serial:A", none},
		"a size of its own":                   {"sdb small", "sdc id:c", "[sdb] []"},
		"a kernel name alone":                 {"sdb", "sdc id:c", none},
		"a name that someone chose":           {"vg/data", "vg/logs", "[vg/data] []"},
	} {
		released := parse("released", c.released+" Released")
		proof, err := nodeOf(released, parse("other", c.other)).Prove(released)
		got := strings.NewReplacer("/dev/disk/by-id/", "", "/dev/disk/by-path/", "", "/dev/", "").Replace(fmt.Sprint(proof.Names, proof.Slots))
		if err != nil {
			got = none
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func says(t *testing.T, what, got, want string) {
	t.Helper()
	if (got == "") != (want == "") || !strings.Contains(got, want) {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func TestATenancyOutlivesItsDevice(t *testing.T) {
	lost, again := parse("lost", "sdb id:a slot:1 Claimed"), parse("again", "sdc id:a slot:1")
	claim := &ndm.Claim{}
	claim.Name, claim.UID, lost.ClaimName, lost.ClaimUID = "tenant", "uid", "tenant", "uid"
	n := nodeOf(lost)
	says(t, "while its claim is there", n.then(users{bound: map[string]*ndm.Claim{"lost": claim}}, again).InUse(again), "the claim tenant is still bound")
	says(t, "while its Job runs", n.then(users{wiping: map[string]string{"lost": "Job j"}}, again).InUse(again), "the Job j of the lost device")
	says(t, "afterwards", n.then(users{}, again).Occupied(again), `Released to have it wiped. To hand it out as it is, run: kubectl -n system patch configmap bulkhead-disks-host --type=merge -p '{"data":{"lost":null}}'`)

	for text, ends := range map[string]bool{
		"sdc id:a slot:1": true, "sdc id:a": true, "sdc id:a slot:2": false, "sdc1 id:a-part1 slot:1-part1 small": false, "sdb id:b slot:1": false,
	} {
		wiped := parse("wiped", text+" Released")
		if ended := n.then(users{}, wiped).MarkWiped(wiped); (len(ended) == 1) != ends {
			t.Errorf("a wipe of %q ends %v", text, ended)
		}
	}
}

func TestATenancyStaysWithTheDiskWhenItsDeviceIsPointedAtAnother(t *testing.T) {
	old := parse("old", "sdb id:a")
	n := nodeOf(parse("d", "sdb id:a Claimed")).then(users{}, parse("d", "sdb id:b Claimed"), old)
	says(t, "the old disk", n.Occupied(old), "the data of an earlier tenant")
}

func TestABoundClaimShowsATenancyThatNoLedgerKnew(t *testing.T) {
	claim, again := &ndm.Claim{}, parse("d", "sdb id:a")
	claim.UID = "uid"
	n := nodeOf().then(users{bound: map[string]*ndm.Claim{"d": claim}}, again).then(users{}, again)
	says(t, "after the claim has gone", n.Occupied(again), "the data of an earlier tenant")
}

func TestOnlyAPersonsUnclaimedIsAWaiver(t *testing.T) {
	released, free := parse("d", "sdb Released"), parse("d", "sdb")
	free.Generation, free.ResourceVersion = 2, "2"
	wiped, reserved := nodeOf(released), nodeOf(parse("d", "sdb"))
	wiped.MarkWiped(released)
	reserved.Reserve(parse("d", "sdb"), &ndm.Claim{})
	for name, c := range map[string]struct {
		before *Node
		waived int
	}{"by hand": {nodeOf(released), 1}, "wiped": {wiped, 0}, "reserved in vain": {reserved, 0}} {
		n := c.before.then(users{}, free)
		if len(n.Waived) != c.waived || len(n.Tenancies) > 0 || n.then(users{}, free).Changed() {
			t.Errorf("%s: %d waivers, and the tenancies %v", name, len(n.Waived), n.Tenancies)
		}
	}
	double := parse("double", "sdb")
	says(t, "a reservation", reserved.then(users{}, parse("d", "sdb"), double).Occupied(double), "the device d may be on the same disk")
}

func TestLedgerFormat(t *testing.T) {
	stored := map[string]string{"uid": `{"version":1,"disk":{"ids":["/dev/disk/by-id/a"],"slots":["/dev/disk/by-path/1"],"serial":"A","path":"/dev/sdb","partition":"2","size":100},` +
		`"namespace":"ns","device":"uid","claim":"tenant","claimUID":"c"}`}
	d := parse("uid", "sdb2 id:a-part2 slot:1-part2 serial:a Claimed")
	d.ClaimName, d.ClaimUID = "tenant", "c"
	if diff := cmp.Diff(stored, Encode(nodeOf(d).Tenancies)); diff != "" {
		t.Error(diff)
	}
	for _, text := range []string{"", "{", `{"version":2}`} {
		n := NewNode(ReadLedger(&corev1.ConfigMap{Data: map[string]string{"key": text}}), []*ndm.Device{d}, users{})
		if says(t, text, n.InUse(d), "damaged or from a later release"); n.Changed() {
			t.Errorf("%q would be overwritten", text)
		}
	}
	if name := NewLedger("ns", "Node_1").Name; !strings.HasPrefix(name, ledgerPrefix) || strings.ContainsAny(name, "N_") {
		t.Errorf("the ledger is named %s", name)
	}
}
