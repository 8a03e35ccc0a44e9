package disksim_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"

	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/ndm"
)

// step does one random thing. Those that are listed more often are more likely.
func (w *world) step() {
	steps := []func(){
		w.addClaim, w.addClaim, w.addClaim, w.deleteClaim, w.deleteClaim, w.runJobs, w.runJobs, w.runJobs,
		w.doChores, w.doChores, w.doChores, w.rediscover, w.rediscover,
		w.restart, w.rename, w.double, w.lose, w.waive, w.releaseWhatIsAdvised,
	}
	steps[w.dice.IntN(len(steps))]()
}

// withOne calls do with one of all, if there is any.
func withOne[T any](w *world, all []T, do func(T)) {
	if len(all) > 0 {
		do(all[w.dice.IntN(len(all))])
	}
}

func (w *world) newName(prefix string) string {
	w.serial++
	return fmt.Sprint(prefix, w.serial)
}

func (w *world) addClaim() {
	wish := "resources: {requests: {storage: 1Mi}}"
	if w.dice.IntN(2) == 0 {
		withOne(w, w.devices(), func(d *ndm.Device) { wish = "blockDeviceName: " + d.Name })
	}
	name := w.newName("claim")
	w.tell("%s asks for %s", name, wish)
	w.add(ndm.Claims, fmt.Sprintf("{apiVersion: openebs.io/v1alpha1, kind: BlockDeviceClaim, metadata: {name: %s, namespace: %s}, spec: {%s}}", name, namespace, wish))
}

func (w *world) deleteClaim() { withOne(w, w.claims(), w.moveOut) }

func (w *world) moveOut(c *ndm.Claim) {
	w.tell("%s is deleted", c.Name)
	for _, d := range w.disks {
		for half := range d.tenant {
			if d.tenant[half] == c.Name {
				d.tenant[half] = ""
			}
		}
	}
	_ = w.api.delete(ndm.Claims, namespace, c.Name) // it was just listed
}

func mayRun(job *batchv1.Job) bool {
	return *job.Spec.Parallelism > 0 && job.Status.Succeeded == 0 && len(job.Status.Conditions) == 0
}

// runJobs also runs those that are being deleted: a kubelet may not have heard of that.
func (w *world) runJobs() {
	for _, job := range w.jobs() {
		if !mayRun(&job) || w.faulty && w.dice.IntN(3) == 0 {
			continue
		}
		args := job.Spec.Template.Spec.Containers[0].Args
		meant := w.meant[job.OwnerReferences[0].UID]
		if w.without == slots && len(meant.ids) > 0 {
			args = []string{"--device=" + meant.links(meant.ids[0])[0]}
		}
		status := `{conditions: [{type: Failed, status: "True"}]}`
		if found := w.find(args); found.disk != nil {
			w.erase(fmt.Sprint(job.Name, args), found, meant)
			status = "{succeeded: 1}"
		}
		w.edit(jobs, job.Name, "{metadata: {finalizers: null}, status: "+status+"}")
	}
}

// describe is the part of a device's spec that NDM's daemon keeps up to date.
func describe(a area) string {
	return fmt.Sprintf("path: %s, devlinks: [{kind: by-id, links: [%s]}, {kind: by-path, links: [%s]}]",
		a.path(), strings.Join(a.links(a.ids...), ","), strings.Join(a.links(a.slot), ","))
}

func (w *world) discover(a area, name string) {
	w.tell("the device %s is made for %s: %s", name, a, describe(a))
	created := w.add(ndm.Devices, fmt.Sprintf(`
apiVersion: openebs.io/v1alpha1
kind: BlockDevice
metadata: {name: %s, namespace: %s, labels: {kubernetes.io/hostname: %s}}
spec: {%s, capacity: {storage: %d}, details: {serial: %q}, partitioned: "No"}
status: {claimState: Unclaimed, state: Active}`, name, namespace, host, describe(a), a.bytes(), a.serial))
	w.meant[created.GetUID()] = a
}

// restart reboots the node, in which a disk may have been moved. The devices are out of date until the daemon has got to each.
func (w *world) restart() {
	w.reboot()
	withOne(w, w.disks, func(d *disk) {
		if len(d.ids) > 0 && w.dice.IntN(3) == 0 {
			w.plugIn(d)
		}
	})
	w.tell("the node reboots")
	w.chores = nil
	for _, scanned := range []bool{false, true} {
		for _, d := range w.devices() {
			w.chores = append(w.chores, func() { w.refresh(d, scanned) })
		}
	}
}

func (w *world) refresh(d *ndm.Device, scanned bool) {
	switch {
	case w.abandoned[d.UID]:
	case scanned:
		w.tell("%s is found: %s", d.Name, describe(w.meant[d.UID]))
		w.edit(ndm.Devices, d.Name, "{spec: {"+describe(w.meant[d.UID])+"}, status: {state: Active}}")
	default:
		w.edit(ndm.Devices, d.Name, "status: {state: Unknown}")
	}
}

func (w *world) doChores() {
	for range min(len(w.chores), 1+w.dice.IntN(12)) {
		w.chores[0]()
		w.chores = w.chores[1:]
	}
}

// rename gives a disk and its twins one more link, as a new udev does.
func (w *world) rename() {
	withOne(w, w.disks, func(chosen *disk) {
		if chosen.serial == "" {
			return
		}
		link := w.newName(byID + "new-")
		for _, d := range w.disks {
			if d.serial == chosen.serial {
				d.ids = append(d.ids, link)
			}
		}
		w.restart()
	})
}

// double makes a second device for the same storage. The first may go out of date.
func (w *world) double() {
	withOne(w, w.devices(), func(d *ndm.Device) {
		a := w.meant[d.UID]
		if len(w.chores) > 0 || w.nameless(a.disk) {
			return
		}
		name := w.newName(a.String() + "-again")
		w.discover(a, name)
		if w.without == names {
			w.edit(ndm.Devices, name, "spec: {path: /dev/elsewhere, devlinks: [], details: null}")
		}
		if w.dice.IntN(2) == 0 {
			w.tell("%s turns Inactive", d.Name)
			w.abandoned[d.UID] = true
			w.edit(ndm.Devices, d.Name, "status: {state: Inactive}")
		}
	})
}

// lose spares nameless disks: with no device of its own, nothing can tell that one exists.
func (w *world) lose() {
	withOne(w, w.devices(), func(d *ndm.Device) {
		if !w.nameless(w.meant[d.UID].disk) {
			w.forceDelete(d)
		}
	})
}

func (w *world) forceDelete(d *ndm.Device) {
	w.tell("the device %s is lost", d.Name)
	_ = w.api.remove(ndm.Devices, namespace, d.Name) // it was just listed
}

func (w *world) rediscover() {
	devices := w.devices()
	for _, a := range w.areas() {
		if len(w.chores) == 0 && !slices.ContainsFunc(devices, func(d *ndm.Device) bool { return d.Name == a.String() }) {
			w.discover(a, a.String())
		}
	}
}

func (w *world) waive() {
	withOne(w, w.devices(), func(d *ndm.Device) {
		if d.ClaimState == ndm.Released {
			w.tell("a person waives the wipe of %s", d.Name)
			w.forgive(w.meant[d.UID])
			w.edit(ndm.Devices, d.Name, "status: {claimState: Unclaimed}")
		}
	})
}

// forgive is a person's wipe by hand, or their word that the data may stay.
func (w *world) forgive(a area) {
	for _, half := range a.halves() {
		if a.tenant[half] == "" {
			a.data[half] = ""
		}
	}
}

func (w *world) releaseWhatIsAdvised() {
	for _, d := range w.devices() {
		if strings.Contains(d.Waiting, "status.claimState to Released") {
			w.tell("a person sets %s to Released, since it says: %s", d.Name, d.Waiting)
			w.edit(ndm.Devices, d.Name, "status: {claimState: Released}")
		}
	}
}

var ledgerAdvice = regexp.MustCompile(`have wiped all that the tenant had, run: .* configmap (\S+) --type=merge -p '(.*)'`)

var lookalikeAdvice = regexp.MustCompile(`from that of the device (\S+), .* delete that device, if it is the same disk`)

// deleteSecondDevice does so only for a disk with no link. Any other must be wiped without help.
func (w *world) deleteSecondDevice() {
	devices := w.devices()
	for _, d := range devices {
		a, advice := w.meant[d.UID], lookalikeAdvice.FindStringSubmatch(d.Waiting)
		if advice == nil || len(a.ids) > 0 || a.slot != "" {
			continue
		}
		named := func(other *ndm.Device) bool {
			return other.Name == advice[1] && w.meant[other.UID] == a && !other.Deleting()
		}
		if slices.ContainsFunc(devices, named) {
			w.tell("a person deletes %s, since %s says: %s", advice[1], d.Name, d.Waiting)
			_ = w.api.delete(ndm.Devices, namespace, advice[1]) // it was just listed
			return
		}
	}
}

// followAdvice does what the devices ask for, which may take work on the node itself.
func (w *world) followAdvice() {
	w.releaseWhatIsAdvised()
	w.deleteSecondDevice()
	for _, d := range w.devices() {
		a := w.meant[d.UID]
		if advice := ledgerAdvice.FindStringSubmatch(d.Waiting); advice != nil {
			w.tell("a person edits the ledger, since %s says: %s", d.Name, d.Waiting)
			w.wipeAllByHand()
			_, _ = w.api.patch(configMaps, kube.DefaultNamespace, advice[1], []byte(advice[2])) // a failure leaves the wait
		}
		if strings.Contains(d.Waiting, "run `bulkhead wipe` on the node yourself") && w.nameless(a.disk) {
			w.forgive(a)
			w.edit(ndm.Devices, d.Name, "status: {claimState: Unclaimed}")
		}
	}
}

func (w *world) wipeAllByHand() {
	for _, a := range w.areas() {
		w.forgive(a)
	}
}
