package csispec

// PrefixKey starts the Drivers' names.
const PrefixKey = "CSI_DRIVER_NAME_PREFIX"

// The keys that are needed by name outside the table.
const (
	logLevelKey      = "CSI_LOG_LEVEL"
	grpcTimeoutKey   = "CSI_GRPC_TIMEOUT_SECONDS"
	metadataKey      = "CSI_ENABLE_METADATA"
	omapKey          = "CSI_ENABLE_OMAP_GENERATOR"
	addonsKey        = "CSI_ENABLE_CSIADDONS"
	kernelClientKey  = "CSI_FORCE_CEPHFS_KERNEL_CLIENT"
	hostNetworkKey   = "CSI_ENABLE_HOST_NETWORK"
	replicasKey      = "CSI_PROVISIONER_REPLICAS"
	kubeletDirKey    = "ROOK_CSI_KUBELET_DIR_PATH"
	seLinuxKey       = "CSI_PLUGIN_ENABLE_SELINUX_HOST_MOUNT"
	pullPolicyKey    = "ROOK_CSI_IMAGE_PULL_POLICY"
	leaseDurationKey = "CSI_LEADER_ELECTION_LEASE_DURATION"
	renewDeadlineKey = "CSI_LEADER_ELECTION_RENEW_DEADLINE"
	retryPeriodKey   = "CSI_LEADER_ELECTION_RETRY_PERIOD"
	topologyKey      = "CSI_ENABLE_TOPOLOGY"
	domainLabelsKey  = "CSI_TOPOLOGY_DOMAIN_LABELS"
)

// EnableKey says whether a kind's Driver exists.
func EnableKey(kind Kind) string { return "ROOK_CSI_ENABLE_" + kind.word() }

func attachKey(kind Kind) string         { return "CSI_" + kind.word() + "_ATTACH_REQUIRED" }
func snapshotterKey(kind Kind) string    { return "CSI_ENABLE_" + kind.word() + "_SNAPSHOTTER" }
func fsGroupKey(kind Kind) string        { return "CSI_" + kind.word() + "_FSGROUPPOLICY" }
func strategyKey(kind Kind) string       { return "CSI_" + kind.word() + "_PLUGIN_UPDATE_STRATEGY" }
func maxUnavailableKey(kind Kind) string { return strategyKey(kind) + "_MAX_UNAVAILABLE" }
func volumeKey(kind Kind) string         { return "CSI_" + kind.word() + "_PLUGIN_VOLUME" }
func mountKey(kind Kind) string          { return volumeKey(kind) + "_MOUNT" }
