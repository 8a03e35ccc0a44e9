package informers

import (
	"maps"
	"reflect"
	"slices"

	"bulkhead.dev/bulkhead/internal/disks"
	"bulkhead.dev/bulkhead/internal/ndm"
)

// DeviceChanged passes a change in anything that is read of a device. That includes
// the wipe record: each step of a wipe waits to see the one before it.
func DeviceChanged(before, after *ndm.Device) bool {
	return before == nil || after == nil || ndmObjectChanged(&before.Object, &after.Object) ||
		before.Legacy != after.Legacy || before.Mode != after.Mode || before.AsIs != after.AsIs || !maps.Equal(before.Labels, after.Labels) ||
		!reflect.DeepEqual(before.Wipe, after.Wipe)
}

// LedgerChanged passes a change in any tenancy.
func LedgerChanged(before, after *disks.Ledger) bool {
	return before == nil || after == nil || before.Fault != after.Fault || !reflect.DeepEqual(before.Tenancies, after.Tenancies)
}

// ClaimChanged passes a change in anything that is read of a claim, but the note of a binding.
func ClaimChanged(before, after *ndm.Claim) bool {
	return before == nil || after == nil || ndmObjectChanged(&before.Object, &after.Object)
}

// ndmObjectChanged leans on the generation: with no status subresource, it counts changes of status too.
// The explanation passes, because a sync from a cache that lacked it could not know to remove it.
func ndmObjectChanged(before, after *ndm.Object) bool {
	return before.UID != after.UID || before.Generation != after.Generation || before.HandsOff != after.HandsOff ||
		before.Waiting != after.Waiting || before.Deleting() != after.Deleting() || !slices.Equal(before.Finalizers, after.Finalizers)
}
