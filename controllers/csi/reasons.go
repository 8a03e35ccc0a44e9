package csi

import "bulkhead.dev/bulkhead/internal/api"

// The reasons of the Events on CSI objects, beside those of package keys.
const (
	reasonCreated               api.Reason = "Created"
	reasonUpdated               api.Reason = "Updated"
	reasonDeleted               api.Reason = "Deleted"
	reasonNodePluginsOutdated   api.Reason = "NodePluginsOutdated"
	reasonNodePluginsRestarting api.Reason = "NodePluginsRestarting"
	reasonDriverInUse           api.Reason = "DriverInUse"
	reasonNotManaged            api.Reason = "NotManaged"
	reasonServiceAccountMissing api.Reason = "ServiceAccountMissing"
	reasonWriteRefused          api.Reason = "WriteRefused"
)
