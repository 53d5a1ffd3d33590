package config

import (
	"math"
	"slices"
	"strings"
	"time"

	"rookery/internal/security/auth"
)

// key describes one setting, or, if its name ends in "*", all the settings with that prefix.
type key struct {
	name string
	// fallback is the default, written as a user would write it.
	fallback string
	traits   traits
	apply    applier
}

type traits uint8

const (
	// guard marks a key that affects security or what counts as a quorum. If it is
	// written in a place where it would be ignored, the server refuses to start.
	guard traits = 1 << iota
	// secret has a value that no message may show.
	secret
	// fileOnly is not a system property in Java, so no -D flag sets it.
	fileOnly
	// bareFlag is a system property without "zookeeper." before it.
	bareFlag
	// eitherFlag is a system property with or without that prefix.
	eitherFlag
	// notHonoured is a key that is refused or has no effect.
	notHonoured
)

const (
	maxInt  = math.MaxInt32
	maxPort = math.MaxUint16
	kib     = int64(1024)
	// maxTick keeps the default session timeout within the protocol's 32 bits.
	maxTick     = maxInt / 20
	maxReactors = 1024
)

func (k *key) isFamily() bool { return strings.HasSuffix(k.name, "*") }

// findKey returns the entry for name, or else the "*" entry that covers it, or else nil.
func findKey(name string) *key {
	var family *key
	for i := range keys {
		k := &keys[i]
		if k.name == name {
			return k
		}
		if k.isFamily() && strings.HasPrefix(name, strings.TrimSuffix(k.name, "*")) {
			family = k
		}
	}
	return family
}

// keys is filled by init because its appliers look keys up.
var keys []key

func init() {
	keys = honouredKeys()
	for _, k := range slices.Concat(refusedKeys(), idleKeys()) {
		k.traits |= notHonoured
		keys = append(keys, k)
	}
}

func honouredKeys() []key {
	return slices.Concat(serverKeys(), limitKeys(), throttleKeys(), operatorKeys(), tlsKeys(), revocationKeys(), metricsTLSKeys(), loginKeys(), httpKeys())
}

func serverKeys() []key {
	return []key{
		{"dataDir", "", fileOnly, path(func(r *reader) *string { return &r.DataDir })},
		{"dataLogDir", "", fileOnly, path(func(r *reader) *string { return &r.DataLogDir })},
		{"datadir.autocreate", "true", 0, boolean(func(r *reader) *bool { return &r.createDirs })},
		{"db.autocreate", "true", guard, negated(boolean, func(r *reader) *bool { return &r.NoAutoCreate })},
		{"autopurge.purgeInterval", "", fileOnly, scaled(time.Hour, -maxInt, 1_000_000, func(r *reader) *time.Duration { return &r.PurgeInterval })},
		{"autopurge.snapRetainCount", "3", fileOnly, atLeast(3, func(r *reader) *int { return &r.SnapRetainCount })},
		{"snapCount", "", 0, atLeast(2, func(r *reader) *int { return &r.SnapCount })},
		{"snapSizeLimitInKb", "4194304", 0, scaled(kib, -maxInt, math.MaxInt64/kib, func(r *reader) *int64 { return &r.SnapSizeLimitBytes })},
		{"preAllocSize", "65536", 0, scaled(kib, -maxInt, maxInt, func(r *reader) *int64 { return &r.PreAllocBytes })},
		{"snapshot.compression.method", "", 0, oneOf(func(r *reader) *string { return &r.SnapshotCompression }, "gz", "snappy", "")},
		{"snapshot.trust.empty", "false", 0, boolean(func(r *reader) *bool { return &r.TrustEmptySnapshot })},
		{"digest.enabled", "true", 0, negated(boolean, func(r *reader) *bool { return &r.NoSnapshotDigest })},
		{"serializeLastProcessedZxid.enabled", "true", 0, negated(boolean, func(r *reader) *bool { return &r.NoSnapshotZxid })},
		{"forceSync", "yes", 0, negated(yesOrNo, func(r *reader) *bool { return &r.NoSync })},
		{"fsync.warningthresholdms", "1000", eitherFlag, millis(0, func(r *reader) *time.Duration { return &r.FsyncWarning })},

		{"clientPort", "", fileOnly, number(0, maxPort, func(r *reader) *int { return &r.clientPort })},
		{"clientPortAddress", "", fileOnly | guard, host(func(r *reader) *string { return &r.clientHost })},
		{"java.net.preferIPv4Stack", "false", bareFlag | guard, boolean(func(r *reader) *bool { return &r.IPv4Only })},
		{"tickTime", "3000", fileOnly, scaled(time.Millisecond, 1, maxTick, func(r *reader) *time.Duration { return &r.Tick })},
		{"minSessionTimeout", "", fileOnly, millis(-1, func(r *reader) *time.Duration { return &r.MinSessionTimeout })},
		{"maxSessionTimeout", "", fileOnly, millis(-1, func(r *reader) *time.Duration { return &r.MaxSessionTimeout })},
		{"maxClientCnxns", "60", fileOnly, atLeast(0, func(r *reader) *int { return &r.MaxClientCnxns })},
		{"maxCnxns", "0", 0, atLeast(0, func(r *reader) *int { return &r.MaxCnxns })},
		{"jute.maxbuffer", "1048575", bareFlag, number(1, maxInt, func(r *reader) *int { return &r.MaxBuffer })},
		{"clientTcpKeepAlive", "false", 0, boolean(func(r *reader) *bool { return &r.ClientTCPKeepAlive })},
		{"4lw.commands.whitelist", "srvr", guard, whitelist},
		{"rookery.proxyAddresses", "", guard | eitherFlag, proxyAddresses},
		{logFormatKey, "text", eitherFlag, logFormat},
		{"rookery.reactors", "0", eitherFlag, number(0, maxReactors, func(r *reader) *int { return &r.Reactors })},
		{"rookery.sessionPasswords", "auto", guard | eitherFlag, passwordPolicy},
		{"rookery.sessionSecretFile", "", guard | eitherFlag, path(func(r *reader) *string { return &r.secretFile })},

		{"extendedTypesEnabled", "false", 0, boolean(func(r *reader) *bool { return &r.ExtendedTypes })},
		{"enforceQuota", "false", guard, boolean(func(r *reader) *bool { return &r.EnforceQuota })},
		{"znode.container.checkIntervalMs", "60000", bareFlag, millis(1, func(r *reader) *time.Duration { return &r.ContainerCheckInterval })},
		{"znode.container.maxPerMinute", "10000", bareFlag, number(1, maxInt, func(r *reader) *int { return &r.ContainerMaxPerMinute })},
		{"znode.container.maxNeverUsedIntervalMs", "0", bareFlag, scaled(time.Millisecond, 0, math.MaxInt64/int64(time.Millisecond), func(r *reader) *time.Duration { return &r.ContainerMaxNeverUsed })},

		{"server.*", "", fileOnly | guard, memberLine},
		{"group.*", "", fileOnly | guard, memberLine},
		{"weight.*", "", fileOnly | guard, memberLine},
		{"version", "", fileOnly, memberLine},
		{"dynamicConfigFile", "", fileOnly | guard, path(func(r *reader) *string { return &r.dynamicFile })},
		{"standaloneEnabled", "true", fileOnly | guard, boolean(func(r *reader) *bool { return &r.standaloneEnabled })},
		{"reconfigEnabled", "false", fileOnly | guard, boolean(func(r *reader) *bool { return &r.Reconfig })},
		{"peerType", "", fileOnly, oneOf(func(r *reader) *string { return &r.peerType }, "participant", "observer")},
		{"initLimit", "", fileOnly, number(0, maxInt, func(r *reader) *int { return &r.ensemble.InitLimit })},
		{"syncLimit", "", fileOnly, number(0, maxInt, func(r *reader) *int { return &r.ensemble.SyncLimit })},
		{"quorumListenOnAllIPs", "false", fileOnly | guard, boolean(func(r *reader) *bool { return &r.ensemble.ListenOnAllIPs })},
		{"tcpKeepAlive", "false", 0, boolean(func(r *reader) *bool { return &r.ensemble.TCPKeepAlive })},
		{"rookery.epochLength", "", eitherFlag, number(1000, maxInt, func(r *reader) *int { return &r.EpochLength })},
		{"leaderServes", "yes", 0, yesOrNo(func(r *reader) *bool { return &r.ensemble.LeaderServes })},
		{"readonlymode.enabled", "false", bareFlag | guard, boolean(func(r *reader) *bool { return &r.ensemble.ReadOnly })},
		{"localSessionsEnabled", "false", fileOnly | guard, boolean(func(r *reader) *bool { return &r.ensemble.LocalSessions })},
		{"localSessionsUpgradingEnabled", "false", fileOnly | guard, boolean(func(r *reader) *bool { return &r.ensemble.UpgradeSessions })},
		{"observerMasterPort", "", fileOnly | guard, observerMasterPort},
		{"cnxTimeout", "5000", 0, millis(1, func(r *reader) *time.Duration { return &r.ensemble.ConnectTimeout })},

		{"skipACL", "no", guard, yesOrNo(func(r *reader) *bool { return &r.Auth.SkipACL })},
		{"DigestAuthenticationProvider.enabled", "true", guard, boolean(func(r *reader) *bool { return &r.digestEnabled })},
		{"DigestAuthenticationProvider.digestAlg", "SHA1", guard, digestAlgorithm},
		{"DigestAuthenticationProvider.superDigest", "", guard | secret, superDigest},
		{"authProvider.*", "", guard, authProvider},
		{"superUser", "", guard, superUser},
		{"superUser.*", "", guard, superUser},
		{"SASLAuthenticationProvider.superPassword", "", guard | secret, text(func(r *reader) *string { return &r.Auth.SASLSuperPassword })},
		{"letAnySaslUserDoX", "", guard, text(func(r *reader) *string { return &r.Auth.AnySASLUserID })},
		{"allowSaslFailedClients", "false", guard, boolean(func(r *reader) *bool { return &r.Auth.AllowSASLFailed })},
		{"sessionRequireClientSASLAuth", "false", guard, boolean(func(r *reader) *bool { return &r.requireSASL })},
		{"requireClientAuthScheme", "none", guard | eitherFlag, oneOf(func(r *reader) *string { return &r.requiredScheme }, auth.SchemeSASL, "none", "")},
		{"enforce.auth.enabled", "false", guard, boolean(func(r *reader) *bool { return &r.enforceAuth })},
		{"enforce.auth.schemes", "", guard, list(func(r *reader) *[]string { return &r.enforcedSchemes })},
		{"ensembleAuthName", "", guard, list(func(r *reader) *[]string { return &r.Auth.EnsembleNames })},

		{"audit.enable", "false", guard, boolean(func(r *reader) *bool { return &r.Audit })},
		{"audit.impl.class", "", guard, text(func(r *reader) *string { return &r.auditClass })},
		{"rookery.auditFile", "", guard | eitherFlag, path(func(r *reader) *string { return &r.AuditFile })},
	}
}

// refusedKeys ask for features that Rookery lacks. They stop the start, since it would be unsafe to ignore them.
func refusedKeys() []key {
	return slices.Concat(refusedTLSKeys(), refusedJVMKeys(), []key{
		{"IPAuthenticationProvider.usexforwardedfor", "", guard, refused("taking a caller's address from X-Forwarded-For", "false")},
		{"serverCnxnFactory", "", guard, refused("a Java class of your own that accepts connections",
			"org.apache.zookeeper.server.NIOServerCnxnFactory", "org.apache.zookeeper.server.NettyServerCnxnFactory")},
		{"metricsProvider.ssl.*", "", fileOnly | guard | secret, refused("this TLS setting for metrics")},
		{"oraclePath", "", fileOnly | guard, refused("a quorum oracle")},
		{"multiAddress.enabled", "", guard, refused("more than one address for a server", "false")},
		{"electionAlg", "", fileOnly | guard, refused("any election algorithm but 3", "3")},
		{"emulate353TTLNodes", "", guard, refused("the TTL format of ZooKeeper 3.5.3", "false")},
	})
}

// idleKeys are known to Java and change nothing here.
func idleKeys() []key {
	idle := []key{
		{"txnLogSizeLimitInKb", "", 0, warned("log files have no size limit of their own", "-1", "0")},
	}
	for _, name := range javaTuningKeys {
		idle = append(idle, key{name: name, apply: noEffect})
	}
	return idle
}

var javaTuningKeys = strings.Fields(`
	admin.httpVersion bitHashCacheSize client.secure clientCnxnSocket clientPortListenBacklog
	closeSessionTxn.enabled commitLogCount commitProcessor.* connectToLearnerMasterLimit
	electionPortBindRetry enableEagerACLCheck fastleader.* flushDelay follower.skipLearnerRequestToNextProcessor
	forceSnapshotSync forward_learner_requests_to_commit_processor_disabled globalOutstandingLimit
	intBufferStartingSizeBytes jmx.* jute.maxbuffer.extrasize
	jvm.pause.* kerberos.canonicalizeHostNames kerberos.minReLoginTimeMs kinit
	metricsProvider.maxQueueSize metricsProvider.numWorkerThreads metricsProvider.workerShutdownTimeoutMs
	ssl.handshakeDetectionTimeoutMillis ssl.quorum.handshakeDetectionTimeoutMillis ssl.sslProvider
	largeRequestMaxBytes largeRequestThreshold leader.*
	leaderConnectDelayDuringRetryMs learner.* log.* maxBatchSize maxGetChildrenResponseCacheSize
	maxInProcessingDeadWatchers maxResponseCacheSize maxWriteQueuePollTime messageTracker.*
	multiAddress.* netty.* nio.* observer.* observerMaster.sizeLimit pathStats.* quorum.cnxn.threads.size
	quorumCnxnTimeoutMs request_stale_* request_throttle* requireKerberosConfig root.logger sasl.client*
	server.principal server.realm
	snapshotSizeFactor syncEnabled throttled_op_wait_time watchManagerName watcherClean*`)
