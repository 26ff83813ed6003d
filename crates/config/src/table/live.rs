//! The settings that the server obeys.

use std::path::PathBuf;

use super::{INT, LONG, PORT, ULONG, settings};
use crate::choices::{
    ClientAuth, DisklessLoad, EndpointType, SaveBehavior, ScorerName, Supervised, SyslogFacility, TimeoutPolicy,
    UserField,
};
use crate::modules::AssumedModules;
use crate::names::NameRule;
use crate::syntax::Syntax::{self, *};
use crate::time_series::{ChunkEncoding, ChunkSize, DefaultRule, DuplicatePolicy, ValueDifference};
use crate::values::{ByteShare, PowerOfTwo, Primary};
use crate::{
    AppendFsync, BindAddress, ChannelDefault, EventClasses, EvictionPolicy, LogLevel, OutputLimits, Permission,
    RdbDialect, RedisRelease, Repeated, SaveRule, ShutdownFlags,
};

const MB: i128 = 1 << 20;
const MOST_DATABASES: i128 = 1 << 24;

settings! {
    /// Addresses to listen on. `*` and `::*` are all of IPv4 and IPv6; one with a leading `-` may be missing.
    bind: Vec<BindAddress> = "bind": Addresses, "127.0.0.1 -::1", Mutable;
    /// IP address that connections to other servers come from; empty to let the system choose.
    bind_source_addr: Vec<u8> = "bind-source-addr": Text, "", Mutable;
    /// TCP port; 0 for none.
    port: u16 = "port": PORT, "6379", Mutable;
    /// Length of the queue of connections that wait to be accepted.
    tcp_backlog: u32 = "tcp-backlog": Integer(0, INT), "511", Immutable;
    /// Seconds of silence after which TCP probes a new client's connection; 0 for never.
    tcp_keepalive: u32 = "tcp-keepalive": Integer(0, INT), "300", Mutable;
    /// Mark of the listening sockets and their connections, for routing and filters; 0 for none. Linux only.
    socket_mark_id: u32 = "socket-mark-id": Integer(0, u32::MAX as i128), "0", Immutable;
    /// Listen with Multipath TCP, which serves plain TCP too. Linux only.
    mptcp: bool = "mptcp": YesNo, "no", Immutable;
    /// Path of a Unix socket to listen on.
    unixsocket: Option<PathBuf> = "unixsocket": Text, "", Protected;
    /// Permissions of the Unix socket; 0 leaves them to the umask.
    unixsocketperm: u32 = "unixsocketperm": FileMode, "0", Immutable;
    /// Group that owns the Unix socket, by name.
    unixsocketgroup: Vec<u8> = "unixsocketgroup": Text, "", Immutable;
    /// Refuse clients from other machines while there is no password.
    protected_mode: bool = "protected-mode": YesNo, "yes", Mutable;
    /// Password of the default user; empty for none.
    requirepass: Vec<u8> = "requirepass": Text, "", Mutable;
    /// A user's name and [rules](security.md#users). One line for each user.
    users: Repeated = "user": Words, "", FileOnly;
    /// File that holds the users, in place of `user` lines.
    aclfile: Option<PathBuf> = "aclfile": Text, "", Immutable;
    /// The channels that a new user or selector starts with.
    acl_pubsub_default: ChannelDefault = "acl-pubsub-default": OneOf(ChannelDefault::NAMES), "resetchannels", Mutable;
    /// Entries that `ACL LOG` keeps.
    acllog_max_len: usize = "acllog-max-len": Integer(0, LONG), "128", Mutable;
    /// A command and the name that clients must use for it; an empty one disables it. One line for each command.
    renamed_commands: Repeated = "rename-command": Words, "", FileOnly;
    /// An option or a part of the state of a [sentinel](sentinel.md). One line for each.
    sentinel: Repeated = "sentinel": Words, "", FileOnly;
    /// Who may change protected settings with `CONFIG SET`.
    enable_protected_configs: Permission = "enable-protected-configs": OneOf(Permission::NAMES), "no", Immutable;
    /// Who may run `DEBUG`.
    enable_debug_command: Permission = "enable-debug-command": OneOf(Permission::NAMES), "no", Immutable;

    /// TCP port for the [dashboard and metrics](dashboard.md), on the addresses of `bind`; 0 for none.
    http_port: u16 = "http-port": PORT, "0", Mutable;
    /// Names that `http-port` answers under, besides addresses, `localhost` and those in `bind`; `*` for any.
    http_hosts: Vec<u8> = "http-hosts": Words, "", Mutable;
    /// Serve `http-port` over TLS, with the certificate and `tls-auth-clients` of `tls-port`.
    tls_http: bool = "tls-http": YesNo, "no", Mutable;

    /// TCP port for TLS; 0 for none.
    tls_port: u16 = "tls-port": PORT, "0", Mutable;
    /// PEM file with the server's certificate, followed by its chain.
    tls_cert_file: Option<PathBuf> = "tls-cert-file": Text, "", Mutable;
    /// PEM file with that certificate's private key.
    tls_key_file: Option<PathBuf> = "tls-key-file": Text, "", Mutable;
    /// Passphrase of that key, if it is encrypted.
    tls_key_file_pass: Vec<u8> = "tls-key-file-pass": Text, "", Mutable;
    /// PEM file with the certificate to show to other servers; empty for `tls-cert-file`.
    tls_client_cert_file: Option<PathBuf> = "tls-client-cert-file": Text, "", Mutable;
    /// PEM file with that certificate's private key.
    tls_client_key_file: Option<PathBuf> = "tls-client-key-file": Text, "", Mutable;
    /// Passphrase of that key, if it is encrypted.
    tls_client_key_file_pass: Vec<u8> = "tls-client-key-file-pass": Text, "", Mutable;
    /// PEM file with the parameters for `DHE` ciphers; empty for ones as strong as the key.
    tls_dh_params_file: Option<PathBuf> = "tls-dh-params-file": Text, "", Mutable;
    /// Seconds between checks for changed certificates and keys, which are then loaded; 0 for none.
    tls_auto_reload_interval: u64 = "tls-auto-reload-interval": Integer(0, INT), "0", Mutable;
    /// PEM file with the authorities that sign clients' certificates.
    tls_ca_cert_file: Option<PathBuf> = "tls-ca-cert-file": Text, "", Mutable;
    /// Folder with more of them, named by `openssl rehash`.
    tls_ca_cert_dir: Option<PathBuf> = "tls-ca-cert-dir": Text, "", Mutable;
    /// Whether a client must show a certificate. An optional one must be valid too.
    tls_auth_clients: ClientAuth = "tls-auth-clients": OneOf(ClientAuth::NAMES), "yes", Mutable;
    /// The field of a client's certificate that names the user whom it [logs in](security.md#logging-in-by-certificate).
    tls_auth_clients_user: UserField = "tls-auth-clients-user": OneOf(UserField::NAMES), "off", Mutable;
    /// Any of `TLSv1`, `TLSv1.1`, `TLSv1.2` and `TLSv1.3`; empty for the last two.
    tls_protocols: Vec<u8> = "tls-protocols": Text, "", Mutable;
    /// OpenSSL cipher list for TLS 1.2; empty for [those with forward secrecy](security.md#protocols-and-ciphers).
    tls_ciphers: Vec<u8> = "tls-ciphers": Text, "", Mutable;
    /// Cipher suites for TLS 1.3, separated by colons; empty for OpenSSL's default.
    tls_ciphersuites: Vec<u8> = "tls-ciphersuites": Text, "", Mutable;
    /// Choose the cipher by the server's order rather than the client's.
    tls_prefer_server_ciphers: bool = "tls-prefer-server-ciphers": YesNo, "no", Mutable;
    /// Let clients resume TLS sessions.
    tls_session_caching: bool = "tls-session-caching": YesNo, "yes", Mutable;
    /// Most TLS sessions that are remembered; 0 for no limit.
    tls_session_cache_size: usize = "tls-session-cache-size": Integer(0, INT), "20480", Mutable;
    /// Seconds for which a TLS session can be resumed.
    tls_session_cache_timeout: u64 = "tls-session-cache-timeout": Integer(0, INT), "300", Mutable;
    /// Milliseconds that a TLS handshake may take.
    tls_handshake_timeout: u64 = "tls-handshake-timeout": Integer(1, INT), "10000", Mutable;

    /// Leave the terminal and run in the background.
    daemonize: bool = "daemonize": YesNo, "no", Immutable;
    /// Tell systemd when the server is ready, and then ignore `daemonize`. `auto` does not warn if systemd is absent.
    supervised: Supervised = "supervised": OneOf(Supervised::NAMES), "no", Immutable;
    /// File that holds the process id while the server runs.
    pidfile: Option<PathBuf> = "pidfile": Text, "", Immutable;
    /// The least severe kind of message that is logged.
    loglevel: LogLevel = "loglevel": OneOf(LogLevel::NAMES), "notice", Mutable;
    /// The form of the log's lines.
    log_format: crate::LogFormat = "log-format": OneOf(crate::LogFormat::NAMES), "legacy", Mutable;
    /// The form of their times.
    log_timestamp_format: crate::TimestampFormat = "log-timestamp-format":
        OneOf(crate::TimestampFormat::NAMES), "legacy", Mutable;
    /// Keep keys, values and other text from clients [out of the log](security.md#secrets-and-the-log).
    hide_user_data_from_log: bool = "hide-user-data-from-log": YesNo, "no", Mutable;
    /// File to append the log to; empty for standard output.
    logfile: Option<PathBuf> = "logfile": Text, "", Immutable;
    /// Send the log to syslog too.
    syslog_enabled: bool = "syslog-enabled": YesNo, "no", Immutable;
    /// The program's name in syslog.
    syslog_ident: Vec<u8> = "syslog-ident": Text, "redis", Immutable;
    /// The facility in syslog.
    syslog_facility: SyslogFacility = "syslog-facility": OneOf(SyslogFacility::NAMES), "local0", Immutable;
    /// The folder that relative paths start from.
    dir: PathBuf = "dir": Folder, ".", Protected;
    /// Number of databases.
    databases: u32 = "databases": Integer(1, MOST_DATABASES), "16", Immutable;
    /// The locale in whose order `SORT ALPHA` replies; empty for that of the environment, `C` for the order of bytes.
    locale_collate: crate::Locale = "locale-collate": Text, "", Mutable;
    /// A secret that gives servers [the same order of keys](#settings-that-change-results); empty for a random one.
    hash_seed: Vec<u8> = "hash-seed": Text, "", Immutable;
    /// What `INFO` and `HELLO` tell clients that prefer the replicas in their own zone.
    availability_zone: String = "availability-zone": Text, "", Mutable;
    /// Number of worker threads.
    threads: usize = "threads": Cores, "auto", Immutable;
    /// Rounds of background work, such as expiry, per second.
    hz: u32 = "hz": Clamped(1, 500), "10", Mutable;

    /// Most clients that may be connected at once.
    maxclients: u32 = "maxclients": Integer(1, u32::MAX as i128), "10000", Mutable;
    /// Seconds after which an idle client is disconnected; 0 for never.
    timeout: u32 = "timeout": Integer(0, INT), "0", Mutable;
    /// Longest string in a request or a value.
    proto_max_bulk_len: usize = "proto-max-bulk-len": Memory(MB, LONG), "512mb", Mutable;
    /// Most unprocessed input that one client may have.
    client_query_buffer_limit: usize = "client-query-buffer-limit": Memory(MB, LONG), "1gb", Mutable;
    /// Most unsent output that a client of each class may have; 0 for no limit.
    client_output_buffer_limit: OutputLimits = "client-output-buffer-limit":
        Syntax::OutputLimits, "normal 0 0 0 replica 256mb 64mb 60 pubsub 32mb 8mb 60", Mutable;
    /// Most memory for all clients together, or a share of `maxmemory`; 0 for no limit.
    maxmemory_clients: ByteShare = "maxmemory-clients": MemoryOrPercent, "0", Mutable;
    /// Milliseconds that a script may run before other clients are answered `BUSY`.
    busy_reply_threshold: u64 = "busy-reply-threshold" | "lua-time-limit": Integer(0, LONG), "5000", Mutable;
    /// Most memory that each Lua interpreter may hold.
    lua_memory_limit: usize = "lua-memory-limit": Memory(MB, 2048 * MB), "1gb", Mutable;
    /// Give scripts `getfenv` and `setfenv`, with which one script can spoil another.
    lua_enable_deprecated_api: bool = "lua-enable-deprecated-api" | "lua-enable-insecure-api": YesNo, "no", Immutable;
    /// Whether scripts and functions may touch only the keys that they are given, which lets them run side by side.
    lua_declared_keys_only: bool = "lua-declared-keys-only": YesNo, "no", Mutable;
    /// Which keyspace events are published.
    notify_keyspace_events: EventClasses = "notify-keyspace-events": Syntax::EventClasses, "", Mutable;

    /// Microseconds from which on a command enters the slow log; -1 for never.
    slowlog_log_slower_than: i64 = "slowlog-log-slower-than" | "commandlog-execution-slower-than":
        Integer(-1, LONG), "10000", Mutable;
    /// Most entries in the slow log.
    slowlog_max_len: usize = "slowlog-max-len" | "commandlog-slow-execution-max-len": Integer(0, LONG), "128", Mutable;
    /// Most words of a command that the slow log keeps.
    slowlog_entry_max_argc: usize = "slowlog-entry-max-argc": Integer(2, INT), "32", Mutable;
    /// Most bytes of a word that the slow log keeps.
    slowlog_entry_max_string_len: usize = "slowlog-entry-max-string-len": Integer(1, LONG), "128", Mutable;
    /// Bytes above which a request enters `COMMANDLOG`; -1 for never.
    commandlog_request_larger_than: i64 = "commandlog-request-larger-than": Integer(-1, LONG), "1048576", Mutable;
    /// Most entries in the log of large requests.
    commandlog_large_request_max_len: usize = "commandlog-large-request-max-len": Integer(0, LONG), "128", Mutable;
    /// Bytes above which a reply enters `COMMANDLOG`; -1 for never.
    commandlog_reply_larger_than: i64 = "commandlog-reply-larger-than": Integer(-1, LONG), "1048576", Mutable;
    /// Most entries in the log of large replies.
    commandlog_large_reply_max_len: usize = "commandlog-large-reply-max-len": Integer(0, LONG), "128", Mutable;
    /// Milliseconds from which on `LATENCY` records a spike; 0 for never.
    latency_monitor_threshold: u64 = "latency-monitor-threshold": Integer(0, LONG), "0", Mutable;
    /// Keep a histogram of each command's running time.
    latency_tracking: bool = "latency-tracking": YesNo, "yes", Mutable;
    /// The percentiles that `INFO latencystats` shows.
    latency_tracking_info_percentiles: Vec<u8> = "latency-tracking-info-percentiles":
        Percentiles, "50 99 99.9", Mutable;
    /// Most keys whose readers `CLIENT TRACKING` remembers; 0 for no limit.
    tracking_table_max_keys: usize = "tracking-table-max-keys": Integer(0, LONG), "1000000", Mutable;

    /// Pairs of seconds and changes: save once both have passed since the last save. Empty for never.
    save: Vec<SaveRule> = "save": SaveRules, "3600 1 300 100 60 10000", Mutable;
    /// Name of the RDB file. With an empty one, none is loaded, and saving fails.
    dbfilename: PathBuf = "dbfilename": FileName("dbfilename"), "dump.rdb", Protected;
    /// Whose format to write for data that Redis 6.2's cannot hold. Older ones note less about streams.
    rdb_dialect: RdbDialect = "rdb-dialect": OneOf(RdbDialect::NAMES), "redis", Mutable;
    /// Most side files, which hold data that was dropped or overwritten; 0 makes none.
    side_files_max_count: usize = "side-files-max-count": Integer(0, 1000), "16", Mutable;
    /// Most bytes in side files. The newest and the largest ones stay even if they do not fit.
    side_files_max_size: u64 = "side-files-max-size": Memory(0, LONG), "1gb", Mutable;
    /// Seconds after which a side file is removed.
    side_files_max_age: u64 = "side-files-max-age": Integer(1, LONG), "1209600", Mutable;
    /// Most memory for [old values that wait for a snapshot](persistence.md#snapshots); 0 for half the data, and at least 256 MB.
    snapshot_buffer_limit: usize = "snapshot-buffer-limit": Memory(0, LONG), "0", Mutable;
    /// Compress long strings in RDB files and `DUMP` payloads.
    rdbcompression: bool = "rdbcompression": YesNo, "yes", Mutable;
    /// Write and verify the checksum of RDB files.
    rdbchecksum: bool = "rdbchecksum": YesNo, "yes", Immutable;
    /// Sync an RDB file every 32 MB while writing it.
    rdb_save_incremental_fsync: bool = "rdb-save-incremental-fsync": YesNo, "yes", Mutable;
    /// Refuse writes while there are `save` rules and the last background save has failed.
    stop_writes_on_bgsave_error: bool = "stop-writes-on-bgsave-error": YesNo, "yes", Mutable;
    /// The options of `SHUTDOWN` that SIGINT stands for.
    shutdown_on_sigint: ShutdownFlags = "shutdown-on-sigint": AnyOf(ShutdownFlags::NAMES), "default", Mutable;
    /// The options of `SHUTDOWN` that SIGTERM stands for.
    shutdown_on_sigterm: ShutdownFlags = "shutdown-on-sigterm": AnyOf(ShutdownFlags::NAMES), "default", Mutable;
    /// Log every write to the append-only file, and load that at start-up.
    appendonly: bool = "appendonly": YesNo, "no", Mutable;
    /// When the append-only file is synced: once a second, before each reply, or when the system likes.
    appendfsync: AppendFsync = "appendfsync": OneOf(AppendFsync::NAMES), "everysec", Mutable;
    /// What the names of the append-only file's parts start with.
    appendfilename: PathBuf = "appendfilename": FileName("appendfilename"), "appendonly.aof", Immutable;
    /// Name of the folder for the append-only file's parts.
    appenddirname: PathBuf = "appenddirname": FileName("appenddirname"), "appendonlydir", Immutable;
    /// Do not sync the append-only file during a background save or rewrite.
    no_appendfsync_on_rewrite: bool = "no-appendfsync-on-rewrite": YesNo, "no", Mutable;
    /// Rewrite the append-only file when it has grown by this share since the last rewrite; 0 for never.
    auto_aof_rewrite_percentage: u64 = "auto-aof-rewrite-percentage": Integer(0, INT), "100", Mutable;
    /// Size below which growth starts no rewrite.
    auto_aof_rewrite_min_size: u64 = "auto-aof-rewrite-min-size": Memory(0, LONG), "64mb", Mutable;
    /// Start even if the append-only file ends in the middle of a command or transaction.
    aof_load_truncated: bool = "aof-load-truncated": YesNo, "yes", Mutable;
    /// Most bytes of a damaged end of the append-only file that start-up may cut off.
    aof_load_corrupt_tail_max_size: u64 = "aof-load-corrupt-tail-max-size": Integer(0, LONG), "0", Mutable;
    /// Sync the base of the append-only file every 32 MB while writing it.
    aof_rewrite_incremental_fsync: bool = "aof-rewrite-incremental-fsync": YesNo, "yes", Mutable;
    /// Also note the time in the append-only file as `redis-check-aof` reads it. Ruddle's tools need no setting.
    aof_timestamp_enabled: bool = "aof-timestamp-enabled": YesNo, "no", Mutable;
    /// For tests: microseconds to pause after saving each key, or if negative, keys to save per microsecond of pause.
    rdb_key_save_delay: i64 = "rdb-key-save-delay": Integer(-INT - 1, INT), "0", Hidden;
    /// For tests: the same for each key or command that is loaded.
    key_load_delay: i64 = "key-load-delay": Integer(-INT - 1, INT), "0", Hidden;

    /// The `host:port` of each member of this server's [group](groups.md). Once it has joined, the group's own list counts.
    group_members: Vec<crate::MemberAddress> = "group-members": Words, "", Immutable;
    /// Which of the members this server is; empty to find that out.
    group_address: Option<crate::MemberAddress> = "group-address": Text, "", Immutable;
    /// Milliseconds of silence from the leader after which a follower has stood for election, at the latest.
    group_election_timeout: u64 = "group-election-timeout": Integer(140, 600_000), "1400", Immutable;
    /// Milliseconds that a request waits for a leader before it gets `MASTERDOWN`.
    group_leader_wait: u64 = "group-leader-wait": Integer(1, INT), "3000", Mutable;
    /// Whether the leader has a majority confirm each read, or [trusts its lease](groups.md#reads).
    group_reads: crate::GroupReads = "group-reads": OneOf(crate::GroupReads::NAMES), "confirm", Mutable;
    /// TCP port at which a member tells Sentinel clients who leads; 0 for none.
    group_sentinel_port: u16 = "group-sentinel-port": PORT, "0", Immutable;
    /// Whether that port asks for the same passwords as the server's own.
    group_sentinel_auth: bool = "group-sentinel-auth": YesNo, "yes", Mutable;
    /// The name under which Sentinel clients ask for the leader.
    group_name: String = "group-name": Name(NameRule::Node), "mymaster", Immutable;

    /// Host and port of the primary to [follow](replication.md). `REPLICAOF` changes it.
    replicaof: Option<Primary> = "replicaof" | "slaveof": Words, "", Immutable;
    /// Password with which a replica logs in to its primary, and a member of a group to the others.
    masterauth: Vec<u8> = "masterauth" | "primaryauth": Text, "", Mutable;
    /// User of that password; empty for the default one.
    masteruser: Vec<u8> = "masteruser" | "primaryuser": Text, "", Mutable;
    /// Reach the primary, or the other members of a group, through TLS.
    tls_replication: bool = "tls-replication": YesNo, "no", Mutable;
    /// Refuse the writes of a replica's clients.
    replica_read_only: bool = "replica-read-only" | "slave-read-only": YesNo, "yes", Mutable;
    /// Answer reads while the link to the primary is down.
    replica_serve_stale_data: bool = "replica-serve-stale-data" | "slave-serve-stale-data": YesNo, "yes", Mutable;
    /// Sentinel promotes the replica with the lowest; 0 for never.
    replica_priority: u32 = "replica-priority" | "slave-priority": Integer(0, INT), "100", Mutable;
    /// Let Sentinel tell its clients of this replica.
    replica_announced: bool = "replica-announced": YesNo, "yes", Mutable;
    /// Address under which the primary lists this replica; empty for the one that it connects from.
    replica_announce_ip: Vec<u8> = "replica-announce-ip" | "slave-announce-ip": Text, "", Mutable;
    /// Port under which the primary lists this replica; 0 for the one that it listens on.
    replica_announce_port: u16 = "replica-announce-port" | "slave-announce-port": PORT, "0", Mutable;
    /// Leave eviction to the primary.
    replica_ignore_maxmemory: bool = "replica-ignore-maxmemory" | "slave-ignore-maxmemory": YesNo, "yes", Mutable;
    /// Go on following the primary while the append-only file cannot be written.
    replica_ignore_disk_write_errors: bool = "replica-ignore-disk-write-errors": YesNo, "no", Mutable;
    /// Whether a command that fails [stops a link](replication.md#a-stopped-link), and with `panic` the loading of an AOF.
    propagation_error_behavior: crate::PropagationErrors = "propagation-error-behavior":
        OneOf(crate::PropagationErrors::NAMES), "panic-on-replicas", Mutable;
    /// How much of the latest writes is kept for replicas that return.
    repl_backlog_size: u64 = "repl-backlog-size": Memory(1, LONG), "1048576", Mutable;
    /// Seconds for which a primary without replicas keeps that; 0 for ever.
    repl_backlog_ttl: u64 = "repl-backlog-ttl": Integer(0, LONG), "3600", Mutable;
    /// Send a snapshot while it is made, rather than from a file afterwards.
    repl_diskless_sync: bool = "repl-diskless-sync": YesNo, "yes", Mutable;
    /// Seconds to wait for more replicas that can share it.
    repl_diskless_sync_delay: u64 = "repl-diskless-sync-delay": Integer(0, INT), "5", Mutable;
    /// Replicas with which that wait ends early; 0 for no number.
    repl_diskless_sync_max_replicas: usize = "repl-diskless-sync-max-replicas": Integer(0, INT), "0", Mutable;
    /// With `swapdb`, a replica keeps a snapshot in memory beside its old data, and otherwise in a file.
    repl_diskless_load: DisklessLoad = "repl-diskless-load": OneOf(DisklessLoad::NAMES), "disabled", Mutable;
    /// The release of Redis that a replica is taken for if it cannot be asked.
    repl_assumed_release: RedisRelease = "repl-assumed-release": OneOf(RedisRelease::NAMES), "6.2", Mutable;
    /// The modules that such a replica is taken to have.
    repl_assumed_modules: AssumedModules = "repl-assumed-modules": AssumedModules::SYNTAX, "none", Mutable;
    /// How many databases a Redis or Valkey replica is taken to have if it does not say.
    repl_assumed_databases: u32 = "repl-assumed-databases": Integer(1, MOST_DATABASES), "16", Mutable;
    /// Seconds between the signs of life that a primary sends.
    repl_ping_replica_period: u64 = "repl-ping-replica-period" | "repl-ping-slave-period":
        Integer(1, INT), "10", Mutable;
    /// Seconds of silence after which either end gives up a link.
    repl_timeout: u64 = "repl-timeout": Integer(1, INT), "60", Mutable;
    /// Refuse writes while fewer replicas are in touch.
    min_replicas_to_write: usize = "min-replicas-to-write" | "min-slaves-to-write": Integer(0, INT), "0", Mutable;
    /// Seconds since its last acknowledgement for which a replica counts as in touch; 0 turns the check off.
    min_replicas_max_lag: u64 = "min-replicas-max-lag" | "min-slaves-max-lag": Integer(0, INT), "10", Mutable;
    /// Seconds that a shutdown waits for replicas to catch up.
    shutdown_timeout: u64 = "shutdown-timeout": Integer(0, INT), "10", Mutable;

    /// Most memory for keys and values, or a share of the container's or the machine's; 0 for what fits the container.
    maxmemory: ByteShare = "maxmemory": MemoryOrShare, "0", Mutable;
    /// Which keys go when `maxmemory` is reached.
    maxmemory_policy: EvictionPolicy = "maxmemory-policy": OneOf(EvictionPolicy::NAMES), "noeviction", Mutable;
    /// Keys that are compared for each one that is evicted.
    maxmemory_samples: usize = "maxmemory-samples": Capped(1, 64), "5", Mutable;
    /// How long eviction may delay a command: 10 for half a millisecond, 100 for as long as it takes.
    maxmemory_eviction_tenacity: u32 = "maxmemory-eviction-tenacity": Integer(0, 100), "10", Mutable;
    /// Minutes without use after which a key's LFU counter drops by one; 0 for never.
    lfu_decay_time: u32 = "lfu-decay-time": Integer(0, INT), "1", Mutable;
    /// The higher this is, the more uses it takes to raise an LFU counter.
    lfu_log_factor: u32 = "lfu-log-factor": Integer(0, INT), "10", Mutable;
    /// Move data out of sparse pages, so that they can go back to the system.
    activedefrag: bool = "activedefrag": YesNo, "yes", Mutable;
    /// Least waste at which the background starts to defragment.
    active_defrag_ignore_bytes: usize = "active-defrag-ignore-bytes": Memory(1, LONG), "104857600", Mutable;
    /// The same, in percent of the memory in use. Both must be reached.
    active_defrag_threshold_lower: usize = "active-defrag-threshold-lower": Integer(0, 1000), "10", Mutable;
    /// Percentage of waste at which defragmenting takes the most time.
    active_defrag_threshold_upper: usize = "active-defrag-threshold-upper": Integer(0, 1000), "100", Mutable;
    /// Percentage of one thread's time for defragmenting at the lower threshold.
    active_defrag_cycle_min: usize = "active-defrag-cycle-min": Integer(1, 99), "1", Mutable;
    /// The same at the upper threshold.
    active_defrag_cycle_max: usize = "active-defrag-cycle-max": Integer(1, 99), "25", Mutable;
    /// Microseconds of defragmenting after which the thread's connections get a turn.
    active_defrag_cycle_us: u64 = "active-defrag-cycle-us": Integer(0, 100_000), "500", Mutable;
    /// About how many elements of large values are defragmented under one lock.
    active_defrag_max_scan_fields: usize = "active-defrag-max-scan-fields": Integer(1, LONG), "1000", Mutable;

    /// Run as a node of a [cluster](cluster.md), which has one database.
    cluster_enabled: bool = "cluster-enabled": YesNo, "no", Immutable;
    /// Serve reads of the node's own slots while the cluster is down.
    cluster_allow_reads_when_down: bool = "cluster-allow-reads-when-down": YesNo, "no", Mutable;
    /// Serve the shard channels of the node's own slots while the cluster is down.
    cluster_allow_pubsubshard_when_down: bool = "cluster-allow-pubsubshard-when-down": YesNo, "yes", Mutable;
    /// What `CLUSTER SLOT-STATS` reports besides the number of keys.
    cluster_slot_stats_enabled: crate::SlotMetrics = "cluster-slot-stats-enabled":
        AnyOf(&["no", "yes", "cpu", "net", "mem"]), "no", Mutable;
    /// Use TLS on the cluster bus and for `MIGRATE`.
    tls_cluster: bool = "tls-cluster": YesNo, "no", Mutable;
    /// The file in which the node keeps its view of the cluster.
    cluster_config_file: PathBuf = "cluster-config-file": Text, "nodes.conf", Immutable;
    /// Whether a node that cannot write that file stays off the bus until it can, or carries on.
    cluster_config_save_behavior: SaveBehavior = "cluster-config-save-behavior":
        OneOf(SaveBehavior::NAMES), "sync", Mutable;
    /// TCP port of the cluster bus; 0 for the clients' port plus 10000.
    cluster_port: u16 = "cluster-port": PORT, "0", Immutable;
    /// Milliseconds without an answer after which a node is suspected to have failed.
    cluster_node_timeout: u64 = "cluster-node-timeout": Integer(0, LONG), "15000", Mutable;
    /// For tests: milliseconds between pings to a node; 0 for half the node timeout.
    cluster_ping_interval: u64 = "cluster-ping-interval": Integer(0, LONG), "0", Hidden;
    /// Refuse all keys while any slot has no working primary.
    cluster_require_full_coverage: bool = "cluster-require-full-coverage": YesNo, "yes", Mutable;
    /// Node timeouts for which a replica may have lost its primary and still take over by itself; 0 for any time.
    cluster_replica_validity_factor: u64 = "cluster-replica-validity-factor" | "cluster-slave-validity-factor":
        Integer(0, INT), "10", Mutable;
    /// Take over from the primary only on `CLUSTER FAILOVER`.
    cluster_replica_no_failover: bool = "cluster-replica-no-failover" | "cluster-slave-no-failover":
        YesNo, "no", Mutable;
    /// Milliseconds that `CLUSTER FAILOVER` may take. The primary holds back writes for twice as long at most.
    cluster_manual_failover_timeout: u64 = "cluster-manual-failover-timeout": Integer(1, INT), "5000", Mutable;
    /// Move to a primary that has lost its last replica, and follow the node that takes a primary's last slot.
    cluster_allow_replica_migration: bool = "cluster-allow-replica-migration": YesNo, "yes", Mutable;
    /// Working replicas that must stay with a primary when one moves.
    cluster_migration_barrier: usize = "cluster-migration-barrier": Integer(0, INT), "1", Mutable;
    /// Seconds for which gossip cannot bring back a node after `CLUSTER FORGET`.
    cluster_blacklist_ttl: u64 = "cluster-blacklist-ttl": Integer(0, LONG), "60", Mutable;
    /// Most unsent bytes on one link of the bus, and of messages that wait for the AOF; 0 for no limit.
    cluster_link_sendbuf_limit: usize = "cluster-link-sendbuf-limit": Memory(0, ULONG), "256mb", Mutable;
    /// The address at which nodes and clients reach this node; empty for the one that its packets come from.
    cluster_announce_ip: String = "cluster-announce-ip": Name(NameRule::Address), "", Mutable;
    /// The port at which clients reach this node; 0 for `port`.
    cluster_announce_port: u16 = "cluster-announce-port": PORT, "0", Mutable;
    /// The same for TLS; 0 for `tls-port`.
    cluster_announce_tls_port: u16 = "cluster-announce-tls-port": PORT, "0", Mutable;
    /// The port at which nodes reach this node's bus; 0 for the one that it listens on.
    cluster_announce_bus_port: u16 = "cluster-announce-bus-port": PORT, "0", Mutable;
    /// A host name for clients.
    cluster_announce_hostname: String = "cluster-announce-hostname": Name(NameRule::Host), "", Mutable;
    /// A name for this node in the logs of all nodes.
    cluster_announce_human_nodename: String = "cluster-announce-human-nodename": Name(NameRule::Node), "", Mutable;
    /// What redirections and `CLUSTER SLOTS` give as a node's host.
    cluster_preferred_endpoint_type: EndpointType = "cluster-preferred-endpoint-type":
        OneOf(EndpointType::NAMES), "ip", Mutable;

    /// Most fields in a packed hash.
    hash_max_listpack_entries: usize = "hash-max-listpack-entries" | "hash-max-ziplist-entries":
        Integer(0, LONG), "512", Mutable;
    /// Longest field or value in a packed hash.
    hash_max_listpack_value: usize = "hash-max-listpack-value" | "hash-max-ziplist-value":
        Memory(0, LONG), "64", Mutable;
    /// Most elements in one block of a list, or its size: -1 to -5 for 4, 8, 16, 32 and 64 KB.
    list_max_listpack_size: i64 = "list-max-listpack-size" | "list-max-ziplist-size":
        Integer(-INT - 1, INT), "-2", Mutable;
    /// How many blocks at each end of a list stay as they are, while those between are compressed. 0 compresses none.
    list_compress_depth: usize = "list-compress-depth": Integer(0, INT), "0", Mutable;
    /// Most members in a packed set of integers.
    set_max_intset_entries: usize = "set-max-intset-entries": Integer(0, LONG), "512", Mutable;
    /// Most members in a packed set of strings.
    set_max_listpack_entries: usize = "set-max-listpack-entries": Integer(0, LONG), "128", Mutable;
    /// Longest member in a packed set of strings.
    set_max_listpack_value: usize = "set-max-listpack-value": Integer(0, LONG), "64", Mutable;
    /// Most members in a packed sorted set.
    zset_max_listpack_entries: usize = "zset-max-listpack-entries" | "zset-max-ziplist-entries":
        Integer(0, LONG), "128", Mutable;
    /// Longest member in a packed sorted set.
    zset_max_listpack_value: usize = "zset-max-listpack-value" | "zset-max-ziplist-value":
        Memory(0, LONG), "64", Mutable;
    /// Indexes in one slice of an [array](arrays.md#arinfo), as `ARINFO` counts them; a power of two.
    array_slice_size: PowerOfTwo = "array-slice-size": Integer(256, 65_536), "4096", Mutable;
    /// Most elements in a slice that `ARINFO` calls sparse.
    array_sparse_kmax: u64 = "array-sparse-kmax": Integer(0, 256), "10", Mutable;
    /// False-positive rate of a Bloom filter that is created without one.
    bf_error_rate: f64 = "bf-error-rate": Fraction, "0.01", Mutable;
    /// Capacity of a Bloom filter that is created without one.
    bf_initial_size: u64 = "bf-initial-size": Integer(1, 1 << 30), "100", Mutable;
    /// How much larger each sub-filter is than the last, in a Bloom filter created without saying; 0 for no growth.
    bf_expansion_factor: u32 = "bf-expansion-factor": Integer(0, 32_768), "2", Mutable;
    /// Capacity of a cuckoo filter that is created without one. It is raised to two buckets.
    cf_initial_size: u64 = "cf-initial-size": Integer(4, 1 << 30), "1024", Mutable;
    /// Fingerprints in each bucket of a cuckoo filter that is created without saying.
    cf_bucket_size: u32 = "cf-bucket-size": Integer(1, 255), "2", Mutable;
    /// Most fingerprints that one insert moves, in a cuckoo filter created without saying.
    cf_max_iterations: u32 = "cf-max-iterations": Integer(1, 65_535), "20", Mutable;
    /// How much larger each sub-filter is than the last, in a cuckoo filter created without saying; 0 for no growth.
    cf_expansion_factor: u32 = "cf-expansion-factor": Integer(0, 32_768), "1", Mutable;
    /// The number of sub-filters at which a cuckoo filter refuses items.
    cf_max_expansions: usize = "cf-max-expansions": Integer(1, 65_536), "32", Mutable;
    /// Whether `VSIM` keeps its key locked while it searches, so that one vector set is searched by one thread at a time.
    vset_force_single_threaded_execution: bool = "vset-force-single-threaded-execution": YesNo, "no", Mutable;
    /// Most tokens of [`CACHE.GET`](recipes.md#cache-commands) at one time. One counts again for each KB of its key.
    cache_max_leases: usize = "cache-max-leases": Integer(0, LONG), "100000", Mutable;
    /// Milliseconds for which such a token outlives its lease.
    cache_token_grace: i64 = "cache-token-grace": Integer(0, 86_400_000), "60000", Mutable;
    /// Largest sparse HyperLogLog.
    hll_sparse_max_bytes: usize = "hll-sparse-max-bytes": Memory(0, LONG), "3000", Mutable;
    /// Seconds for which a stream remembers a message of an idempotent producer, unless `XCFGSET` says otherwise.
    stream_idmp_duration: usize = "stream-idmp-duration": Integer(1, 86_400), "100", Mutable;
    /// Most messages that a stream remembers of one idempotent producer, unless `XCFGSET` says otherwise.
    stream_idmp_maxsize: usize = "stream-idmp-maxsize": Integer(1, 10_000), "100", Mutable;
    /// Largest block of a stream; 0 for no limit.
    stream_node_max_bytes: usize = "stream-node-max-bytes": Memory(0, LONG), "4096", Mutable;
    /// Most entries in one block of a stream; 0 for no limit.
    stream_node_max_entries: usize = "stream-node-max-entries": Integer(0, LONG), "100", Mutable;

    /// Dialect of a [search](search.md) that names none.
    search_default_dialect: u32 = "search-default-dialect": Integer(1, 4), "1", Mutable;
    /// Scorer of a search that names none.
    search_default_scorer: ScorerName = "search-default-scorer": OneOf(ScorerName::NAMES), "BM25STD", Mutable;
    /// What the scorer `BM25STD.TANH` divides by.
    search_bm25std_tanh_factor: u32 = "search-bm25std-tanh-factor": Integer(1, 10_000), "4", Mutable;
    /// Milliseconds that matching may take in a search without `TIMEOUT`; 0 for no limit.
    search_timeout: u64 = "search-timeout": Integer(0, LONG), "500", Mutable;
    /// Whether a search that runs out of time returns what it has, or [an error](search.md#limits).
    search_on_timeout: TimeoutPolicy = "search-on-timeout": OneOf(TimeoutPolicy::NAMES), "auto", Mutable;
    /// How far the `LIMIT` of `FT.SEARCH` may reach.
    search_max_search_results: usize = "search-max-search-results": Integer(0, LONG), "1000000", Mutable;
    /// How far the `LIMIT` of [`FT.AGGREGATE`](aggregation.md) may reach.
    search_max_aggregate_results: usize = "search-max-aggregate-results": Integer(0, LONG), "2147483648", Mutable;
    /// How many cursors one index may have open.
    search_index_cursor_limit: usize = "search-index-cursor-limit": Integer(0, LONG), "128", Mutable;
    /// Milliseconds after which an idle cursor is closed, at the latest.
    search_cursor_max_idle: u64 = "search-cursor-max-idle": Integer(1, LONG), "300000", Mutable;
    /// Bytes that a prefix, suffix or infix in a query must have to match anything.
    search_min_prefix: usize = "search-min-prefix": Integer(1, LONG), "2", Mutable;
    /// Fewest bytes in a document's word for it to be found by its stem.
    search_min_stem_len: usize = "search-min-stem-len": Integer(2, u32::MAX as i128), "4", Immutable;
    /// The `SLOP` from which on a phrase spans two texts of one JSON array.
    search_multi_text_slop: u32 = "search-multi-text-slop": Integer(1, u32::MAX as i128), "100", Immutable;
    /// How many of the words that fit a pattern add to the score. The others match too.
    search_max_prefix_expansions: usize = "search-max-prefix-expansions": Integer(1, LONG), "200", Mutable;

    /// Milliseconds of samples that a [time series](time-series.md) created without saying keeps; 0 for all.
    ts_retention_policy: u64 = "ts-retention-policy": Integer(0, LONG), "0", Mutable;
    /// Size of the chunks of a time series that is created without one; a multiple of 8.
    ts_chunk_size_bytes: ChunkSize = "ts-chunk-size-bytes": ChunkSize::SYNTAX, "4096", Mutable;
    /// What becomes of a sample whose time is taken, in a time series created without saying.
    ts_duplicate_policy: DuplicatePolicy = "ts-duplicate-policy": OneOf(DuplicatePolicy::NAMES), "block", Mutable;
    /// The milliseconds of `IGNORE`, for a time series that is created without it.
    ts_ignore_max_time_diff: u64 = "ts-ignore-max-time-diff": Integer(0, LONG), "0", Mutable;
    /// The difference in value of `IGNORE`, for a time series that is created without it.
    ts_ignore_max_val_diff: ValueDifference = "ts-ignore-max-val-diff": Text, "0", Mutable;
    /// [Rules](time-series.md#default-rules) for each time series that is created by adding a sample.
    ts_compaction_policy: Vec<DefaultRule> = "ts-compaction-policy": Text, "", Mutable;
    /// Encoding of the time series that those rules write to.
    ts_encoding: ChunkEncoding = "ts-encoding": OneOf(ChunkEncoding::NAMES), "compressed", Mutable;
}
