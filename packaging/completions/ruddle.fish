# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_ruddle_global_optspecs
    string join \n acl-pubsub-default= aclfile= acllog-max-len= active-defrag-cycle-max= active-defrag-cycle-min= active-defrag-cycle-us= active-defrag-ignore-bytes= active-defrag-max-scan-fields= active-defrag-threshold-lower= active-defrag-threshold-upper= active-expire-effort= activedefrag= activerehashing= always-show-logo= aof-load-corrupt-tail-max-size= aof-load-truncated= aof-rewrite-cpulist= aof-rewrite-incremental-fsync= aof-timestamp-enabled= aof-use-rdb-preamble= aof_rewrite_cpulist= appenddirname= appendfilename= appendfsync= appendonly= array-slice-size= array-sparse-kmax= array-sparse-kmin= auto-aof-rewrite-min-size= auto-aof-rewrite-percentage= availability-zone= bf-error-rate= bf-expansion-factor= bf-initial-size= bgsave-cpulist= bgsave_cpulist= bind= bind-source-addr= bio-cpulist= bio_cpulist= busy-reply-threshold= cache-max-leases= cache-token-grace= cf-bucket-size= cf-expansion-factor= cf-initial-size= cf-max-expansions= cf-max-iterations= client-default-resp= client-output-buffer-limit= client-query-buffer-limit= cluster-allow-pubsubshard-when-down= cluster-allow-reads-when-down= cluster-allow-replica-migration= cluster-announce-bus-port= cluster-announce-client-ipv4= cluster-announce-client-ipv6= cluster-announce-client-port= cluster-announce-client-tls-port= cluster-announce-hostname= cluster-announce-human-nodename= cluster-announce-ip= cluster-announce-port= cluster-announce-tls-port= cluster-blacklist-ttl= cluster-compatibility-sample-ratio= cluster-config-file= cluster-config-save-behavior= cluster-databases= cluster-enabled= cluster-link-sendbuf-limit= cluster-manual-failover-timeout= cluster-migration-barrier= cluster-node-timeout= cluster-port= cluster-preferred-endpoint-type= cluster-replica-no-failover= cluster-replica-validity-factor= cluster-require-full-coverage= cluster-slave-no-failover= cluster-slave-validity-factor= cluster-slot-migration-handoff-max-lag-bytes= cluster-slot-migration-log-max-len= cluster-slot-migration-write-pause-timeout= cluster-slot-stats-enabled= commandlog-execution-slower-than= commandlog-large-reply-max-len= commandlog-large-request-max-len= commandlog-reply-larger-than= commandlog-request-larger-than= commandlog-slow-execution-max-len= crash-log-enabled= crash-memcheck-enabled= daemonize= databases= dbfilename= dir= disable-thp= dual-channel-replication-enabled= dynamic-hz= enable-debug-assert= enable-debug-command= enable-module-command= enable-protected-configs= events-per-io-thread= extended-redis-compatibility= gopher-enabled= group-address= group-election-timeout= group-leader-wait= group-members= group-name= group-reads= group-sentinel-auth= group-sentinel-port= hash-max-listpack-entries= hash-max-listpack-value= hash-max-ziplist-entries= hash-max-ziplist-value= hash-seed= hide-user-data-from-log= hll-sparse-max-bytes= http-hosts= http-port= hz= ignore-warnings= import-mode= io-threads= io-threads-do-reads= jemalloc-bg-thread= key-memory-histograms= latency-monitor-threshold= latency-tracking= latency-tracking-info-percentiles= lazyfree-lazy-eviction= lazyfree-lazy-expire= lazyfree-lazy-server-del= lazyfree-lazy-user-del= lazyfree-lazy-user-flush= lfu-decay-time= lfu-log-factor= list-compress-depth= list-max-listpack-size= list-max-ziplist-size= locale-collate= log-format= log-timestamp-format= logfile= loglevel= lookahead= lua-declared-keys-only= lua-enable-deprecated-api= lua-enable-insecure-api= lua-memory-limit= lua-time-limit= masterauth= masteruser= max-new-connections-per-cycle= max-new-tls-connections-per-cycle= maxclients= maxmemory= maxmemory-clients= maxmemory-eviction-tenacity= maxmemory-policy= maxmemory-samples= min-replicas-max-lag= min-replicas-to-write= min-slaves-max-lag= min-slaves-to-write= mptcp= no-appendfsync-on-rewrite= notify-keyspace-events= oom-score-adj= oom-score-adj-values= pidfile= port= prefetch-batch-max-size= primaryauth= primaryuser= proc-title-template= propagation-error-behavior= protected-mode= proto-max-bulk-len= rdb-del-sync-files= rdb-dialect= rdb-save-incremental-fsync= rdb-version-check= rdbchecksum= rdbcompression= rdma-bind= rdma-completion-vector= rdma-port= rdma-rx-size= repl-assumed-databases= repl-assumed-modules= repl-assumed-release= repl-backlog-size= repl-backlog-ttl= repl-disable-tcp-nodelay= repl-diskless-load= repl-diskless-sync= repl-diskless-sync-delay= repl-diskless-sync-max-replicas= repl-mptcp= repl-ping-replica-period= repl-ping-slave-period= repl-timeout= replica-announce-ip= replica-announce-port= replica-announced= replica-full-sync-buffer-limit= replica-ignore-disk-write-errors= replica-ignore-maxmemory= replica-lazy-flush= replica-priority= replica-read-only= replica-serve-stale-data= replicaof= requirepass= sanitize-dump-payload= save= search-bg-index-sleep-gap= search-bm25std-tanh-factor= search-conn-per-shard= search-cursor-max-idle= search-cursor-reply-threshold= search-default-dialect= search-default-scorer= search-enable-unstable-features= search-ext-load= search-fork-gc-clean-threshold= search-fork-gc-retry-interval= search-fork-gc-run-interval= search-fork-gc-sleep-before-exit= search-friso-ini= search-gc-scan-size= search-index-cursor-limit= search-indexer-yield-every-ops= search-io-threads= search-max-aggregate-results= search-max-doctablesize= search-max-prefix-expansions= search-max-search-results= search-min-operation-workers= search-min-phonetic-term-len= search-min-prefix= search-min-stem-len= search-multi-text-slop= search-no-gc= search-no-mem-pools= search-on-oom= search-on-timeout= search-partial-indexed-docs= search-raw-docid-encoding= search-threads= search-tiered-hnsw-buffer-limit= search-timeout= search-topology-validation-timeout= search-union-iterator-heap= search-vss-max-resize= search-workers= search-workers-priority-bias-threshold= server-cpulist= server_cpulist= set-max-intset-entries= set-max-listpack-entries= set-max-listpack-value= set-proc-title= shutdown-on-sigint= shutdown-on-sigterm= shutdown-timeout= side-files-max-age= side-files-max-count= side-files-max-size= slave-announce-ip= slave-announce-port= slave-ignore-maxmemory= slave-lazy-flush= slave-priority= slave-read-only= slave-serve-stale-data= slaveof= slot-migration-max-failover-repl-bytes= slowlog-entry-max-argc= slowlog-entry-max-string-len= slowlog-log-slower-than= slowlog-max-len= snapshot-buffer-limit= socket-mark-id= stop-writes-on-bgsave-error= stream-idmp-duration= stream-idmp-maxsize= stream-node-max-bytes= stream-node-max-entries= supervised= syslog-enabled= syslog-facility= syslog-ident= tcp-backlog= tcp-keepalive= threads= timeout= tls-auth-clients= tls-auth-clients-user= tls-auto-reload-interval= tls-ca-cert-dir= tls-ca-cert-file= tls-cert-file= tls-ciphers= tls-ciphersuites= tls-client-cert-file= tls-client-key-file= tls-client-key-file-pass= tls-cluster= tls-dh-params-file= tls-handshake-timeout= tls-http= tls-key-file= tls-key-file-pass= tls-port= tls-prefer-server-ciphers= tls-protocols= tls-replication= tls-session-cache-size= tls-session-cache-timeout= tls-session-caching= tracking-table-max-keys= ts-chunk-size-bytes= ts-compaction-policy= ts-duplicate-policy= ts-encoding= ts-ignore-max-time-diff= ts-ignore-max-val-diff= ts-libmr-protocol= ts-num-threads= ts-retention-policy= unixsocket= unixsocketgroup= unixsocketperm= vset-force-single-threaded-execution= zset-max-listpack-entries= zset-max-listpack-value= zset-max-ziplist-entries= zset-max-ziplist-value= h/help V/version
end

function __fish_ruddle_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_ruddle_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_ruddle_using_subcommand
    set -l cmd (__fish_ruddle_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c ruddle -n "__fish_ruddle_needs_command" -l acl-pubsub-default -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l aclfile -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l acllog-max-len -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l active-defrag-cycle-max -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l active-defrag-cycle-min -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l active-defrag-cycle-us -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l active-defrag-ignore-bytes -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l active-defrag-max-scan-fields -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l active-defrag-threshold-lower -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l active-defrag-threshold-upper -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l active-expire-effort -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l activedefrag -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l activerehashing -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l always-show-logo -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l aof-load-corrupt-tail-max-size -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l aof-load-truncated -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l aof-rewrite-cpulist -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l aof-rewrite-incremental-fsync -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l aof-timestamp-enabled -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l aof-use-rdb-preamble -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l aof_rewrite_cpulist -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l appenddirname -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l appendfilename -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l appendfsync -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l appendonly -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l array-slice-size -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l array-sparse-kmax -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l array-sparse-kmin -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l auto-aof-rewrite-min-size -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l auto-aof-rewrite-percentage -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l availability-zone -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l bf-error-rate -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l bf-expansion-factor -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l bf-initial-size -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l bgsave-cpulist -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l bgsave_cpulist -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l bind -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l bind-source-addr -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l bio-cpulist -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l bio_cpulist -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l busy-reply-threshold -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cache-max-leases -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cache-token-grace -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cf-bucket-size -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cf-expansion-factor -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cf-initial-size -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cf-max-expansions -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cf-max-iterations -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l client-default-resp -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l client-output-buffer-limit -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l client-query-buffer-limit -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-allow-pubsubshard-when-down -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-allow-reads-when-down -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-allow-replica-migration -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-announce-bus-port -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-announce-client-ipv4 -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-announce-client-ipv6 -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-announce-client-port -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-announce-client-tls-port -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-announce-hostname -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-announce-human-nodename -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-announce-ip -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-announce-port -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-announce-tls-port -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-blacklist-ttl -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-compatibility-sample-ratio -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-config-file -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-config-save-behavior -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-databases -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-enabled -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-link-sendbuf-limit -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-manual-failover-timeout -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-migration-barrier -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-node-timeout -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-port -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-preferred-endpoint-type -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-replica-no-failover -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-replica-validity-factor -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-require-full-coverage -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-slave-no-failover -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-slave-validity-factor -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-slot-migration-handoff-max-lag-bytes -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-slot-migration-log-max-len -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-slot-migration-write-pause-timeout -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l cluster-slot-stats-enabled -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l commandlog-execution-slower-than -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l commandlog-large-reply-max-len -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l commandlog-large-request-max-len -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l commandlog-reply-larger-than -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l commandlog-request-larger-than -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l commandlog-slow-execution-max-len -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l crash-log-enabled -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l crash-memcheck-enabled -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l daemonize -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l databases -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l dbfilename -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l dir -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l disable-thp -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l dual-channel-replication-enabled -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l dynamic-hz -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l enable-debug-assert -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l enable-debug-command -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l enable-module-command -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l enable-protected-configs -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l events-per-io-thread -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l extended-redis-compatibility -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l gopher-enabled -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l group-address -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l group-election-timeout -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l group-leader-wait -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l group-members -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l group-name -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l group-reads -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l group-sentinel-auth -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l group-sentinel-port -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l hash-max-listpack-entries -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l hash-max-listpack-value -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l hash-max-ziplist-entries -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l hash-max-ziplist-value -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l hash-seed -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l hide-user-data-from-log -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l hll-sparse-max-bytes -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l http-hosts -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l http-port -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l hz -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l ignore-warnings -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l import-mode -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l io-threads -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l io-threads-do-reads -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l jemalloc-bg-thread -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l key-memory-histograms -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l latency-monitor-threshold -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l latency-tracking -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l latency-tracking-info-percentiles -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l lazyfree-lazy-eviction -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l lazyfree-lazy-expire -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l lazyfree-lazy-server-del -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l lazyfree-lazy-user-del -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l lazyfree-lazy-user-flush -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l lfu-decay-time -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l lfu-log-factor -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l list-compress-depth -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l list-max-listpack-size -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l list-max-ziplist-size -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l locale-collate -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l log-format -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l log-timestamp-format -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l logfile -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l loglevel -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l lookahead -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l lua-declared-keys-only -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l lua-enable-deprecated-api -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l lua-enable-insecure-api -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l lua-memory-limit -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l lua-time-limit -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l masterauth -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l masteruser -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l max-new-connections-per-cycle -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l max-new-tls-connections-per-cycle -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l maxclients -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l maxmemory -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l maxmemory-clients -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l maxmemory-eviction-tenacity -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l maxmemory-policy -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l maxmemory-samples -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l min-replicas-max-lag -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l min-replicas-to-write -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l min-slaves-max-lag -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l min-slaves-to-write -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l mptcp -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l no-appendfsync-on-rewrite -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l notify-keyspace-events -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l oom-score-adj -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l oom-score-adj-values -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l pidfile -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l port -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l prefetch-batch-max-size -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l primaryauth -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l primaryuser -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l proc-title-template -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l propagation-error-behavior -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l protected-mode -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l proto-max-bulk-len -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l rdb-del-sync-files -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l rdb-dialect -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l rdb-save-incremental-fsync -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l rdb-version-check -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l rdbchecksum -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l rdbcompression -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l rdma-bind -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l rdma-completion-vector -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l rdma-port -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l rdma-rx-size -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l repl-assumed-databases -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l repl-assumed-modules -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l repl-assumed-release -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l repl-backlog-size -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l repl-backlog-ttl -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l repl-disable-tcp-nodelay -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l repl-diskless-load -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l repl-diskless-sync -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l repl-diskless-sync-delay -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l repl-diskless-sync-max-replicas -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l repl-mptcp -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l repl-ping-replica-period -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l repl-ping-slave-period -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l repl-timeout -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l replica-announce-ip -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l replica-announce-port -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l replica-announced -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l replica-full-sync-buffer-limit -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l replica-ignore-disk-write-errors -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l replica-ignore-maxmemory -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l replica-lazy-flush -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l replica-priority -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l replica-read-only -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l replica-serve-stale-data -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l replicaof -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l requirepass -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l sanitize-dump-payload -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l save -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-bg-index-sleep-gap -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-bm25std-tanh-factor -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-conn-per-shard -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-cursor-max-idle -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-cursor-reply-threshold -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-default-dialect -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-default-scorer -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-enable-unstable-features -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-ext-load -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-fork-gc-clean-threshold -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-fork-gc-retry-interval -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-fork-gc-run-interval -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-fork-gc-sleep-before-exit -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-friso-ini -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-gc-scan-size -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-index-cursor-limit -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-indexer-yield-every-ops -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-io-threads -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-max-aggregate-results -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-max-doctablesize -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-max-prefix-expansions -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-max-search-results -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-min-operation-workers -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-min-phonetic-term-len -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-min-prefix -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-min-stem-len -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-multi-text-slop -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-no-gc -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-no-mem-pools -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-on-oom -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-on-timeout -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-partial-indexed-docs -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-raw-docid-encoding -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-threads -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-tiered-hnsw-buffer-limit -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-timeout -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-topology-validation-timeout -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-union-iterator-heap -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-vss-max-resize -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-workers -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l search-workers-priority-bias-threshold -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l server-cpulist -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l server_cpulist -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l set-max-intset-entries -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l set-max-listpack-entries -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l set-max-listpack-value -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l set-proc-title -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l shutdown-on-sigint -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l shutdown-on-sigterm -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l shutdown-timeout -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l side-files-max-age -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l side-files-max-count -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l side-files-max-size -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l slave-announce-ip -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l slave-announce-port -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l slave-ignore-maxmemory -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l slave-lazy-flush -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l slave-priority -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l slave-read-only -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l slave-serve-stale-data -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l slaveof -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l slot-migration-max-failover-repl-bytes -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l slowlog-entry-max-argc -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l slowlog-entry-max-string-len -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l slowlog-log-slower-than -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l slowlog-max-len -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l snapshot-buffer-limit -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l socket-mark-id -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l stop-writes-on-bgsave-error -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l stream-idmp-duration -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l stream-idmp-maxsize -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l stream-node-max-bytes -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l stream-node-max-entries -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l supervised -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l syslog-enabled -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l syslog-facility -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l syslog-ident -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tcp-backlog -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tcp-keepalive -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l threads -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l timeout -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-auth-clients -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-auth-clients-user -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-auto-reload-interval -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-ca-cert-dir -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-ca-cert-file -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-cert-file -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-ciphers -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-ciphersuites -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-client-cert-file -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-client-key-file -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-client-key-file-pass -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-cluster -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-dh-params-file -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-handshake-timeout -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-http -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-key-file -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-key-file-pass -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-port -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-prefer-server-ciphers -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-protocols -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-replication -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-session-cache-size -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-session-cache-timeout -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tls-session-caching -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l tracking-table-max-keys -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l ts-chunk-size-bytes -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l ts-compaction-policy -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l ts-duplicate-policy -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l ts-encoding -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l ts-ignore-max-time-diff -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l ts-ignore-max-val-diff -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l ts-libmr-protocol -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l ts-num-threads -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l ts-retention-policy -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l unixsocket -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l unixsocketgroup -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l unixsocketperm -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l vset-force-single-threaded-execution -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l zset-max-listpack-entries -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l zset-max-listpack-value -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l zset-max-ziplist-entries -r
complete -c ruddle -n "__fish_ruddle_needs_command" -l zset-max-ziplist-value -r
complete -c ruddle -n "__fish_ruddle_needs_command" -s h -l help -d 'Print help'
complete -c ruddle -n "__fish_ruddle_needs_command" -s V -l version -d 'Print version'
complete -c ruddle -n "__fish_ruddle_needs_command" -f -a "cli" -d 'Talks to a Redis-compatible server'
complete -c ruddle -n "__fish_ruddle_needs_command" -f -a "benchmark" -d 'Measures the throughput and latency of a Redis-compatible server'
complete -c ruddle -n "__fish_ruddle_needs_command" -f -a "check-aof" -d 'Check an append-only file, and say what it holds or where it is damaged'
complete -c ruddle -n "__fish_ruddle_needs_command" -f -a "check-rdb" -d 'Check an RDB file, and say what it holds or where it is damaged'
complete -c ruddle -n "__fish_ruddle_needs_command" -f -a "sentinel" -d 'Watches primaries, and replaces one that fails'
complete -c ruddle -n "__fish_ruddle_needs_command" -f -a "completions" -d 'Prints a script that completes ruddle\'s arguments'
complete -c ruddle -n "__fish_ruddle_needs_command" -f -a "backup" -d 'Take a snapshot from a running server or group, check it, and save it as an RDB file'
complete -c ruddle -n "__fish_ruddle_needs_command" -f -a "history" -d 'Show how far back the files of a server go, and find commands in its logs. The server may be running'
complete -c ruddle -n "__fish_ruddle_needs_command" -f -a "restore" -d 'Put a backup in the place of a stopped server\'s data, or take that data back to an earlier time. What is replaced is kept'
complete -c ruddle -n "__fish_ruddle_needs_command" -f -a "preflight" -d 'List what would not come along from a running Redis or Valkey, or from its files. It changes nothing there'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s r -d 'Run the command this often; -1 for ever' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s i -d 'Pause between repeats, samples or steps of a scan' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s X -d 'Read the argument that is spelt like this from standard input' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s h -d 'Server host [default: 127.0.0.1]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s p -d 'Server port [default: 6379]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s s -d 'Unix socket, instead of host and port' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s u -d 'redis://user:password@host:port/db, or rediss:// for TLS' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s a -l pass -d 'Password; the variable REDISCLI_AUTH keeps it out of the process list' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l user -d 'User to log in as' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l sni -d 'Server name to send and to check, instead of the host' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cacert -d 'Authorities to trust, instead of the system\'s' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cacertdir -d 'A folder of authorities to trust, named by `openssl rehash`' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cert -d 'Client certificate' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l key -d 'Private key of the client certificate' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l tls-ciphers -d 'Cipher suites for TLS 1.2, by OpenSSL\'s names' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l tls-ciphersuites -d 'Cipher suites for TLS 1.3' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s n -d 'Database to select' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s t -d 'Give up connecting after this long' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l name -d 'Name of the connection in CLIENT LIST' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s d -d 'What separates the elements of a raw reply [default: a line break]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s D -d 'What ends a raw reply [default: a line break]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l show-pushes -d 'Print pushes such as invalidations [default: yes at a terminal]' -r -f -a "true\t''
false\t''"
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l eval -d 'Run a Lua script; a comma parts its keys from its arguments' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l pipe-timeout -d 'How long --pipe waits for a silent server; 0 for ever' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l memkeys-samples -d 'As --memkeys, judging a value by this many elements; 0 for all' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l hotkeys-seconds -d 'As --hotkeys, counting calls for this long [default: 5, but an LFU policy\'s own counters are read]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l sample -d 'How many keys --prefixes looks at; 0 for all' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l pattern -d 'Only keys that match this glob' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l quoted-pattern -d 'The same, as a quoted string with escapes' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cursor -d 'Begin the scan at this cursor' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l count -d 'Keys to ask for in each step of a scan' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l rdb -d 'Save a snapshot of the server here; - for standard output' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l functions-rdb -d 'The same with functions only' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cluster -d 'create, check, info, add-node, del-node, reshard, rebalance, fix, call, set-timeout or help' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cluster-replicas -d 'create: replicas for each primary' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cluster-master-id -d 'add-node: the primary to replicate [default: one with the fewest replicas]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cluster-from -d 'reshard: the nodes that give slots, separated by commas, or all' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cluster-to -d 'reshard: the node that takes them' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cluster-slots -d 'reshard: how many slots' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cluster-weight -d 'rebalance: a node\'s share, where the default is 1' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cluster-threshold -d 'rebalance: do nothing if no node is further from its share than this' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cluster-timeout -d 'Milliseconds that a node may be silent' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cluster-pipeline -d 'Keys to move at a time' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l group -d 'info, create, add, remove, transfer, recover or help' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l group-timeout -d 'Milliseconds that a member may be silent, or a new one unwell' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s x -d 'Read the last argument from standard input'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l quoted-input -d 'Take arguments as quoted strings with escapes'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s c -d 'Follow the redirections of a cluster'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s e -d 'End with status 1 after an error reply'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l help -d 'Print help'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s v -l version -d 'Print the version'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l askpass -d 'Ask for the password'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l tls -d 'Connect through TLS'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l insecure -d 'Take any certificate'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s 2 -d 'Speak RESP2'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s 3 -d 'Speak RESP3'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s 4 -d 'Prefer IPv4'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -s 6 -d 'Prefer IPv6'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l no-auth-warning -d 'Do not warn of a password on the command line'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l raw -d 'Print replies as they are; the default in a pipe'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l no-raw -d 'Print replies as at a terminal'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l csv -d 'Print CSV'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l json -d 'Print JSON, from RESP3 unless -2 is given'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l quoted-json -d 'Print JSON whose strings are escaped to ASCII'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l pipe -d 'Send standard input as it is, as fast as the server takes it'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l scan -d 'List keys'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l bigkeys -d 'Find the keys with the most elements'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l memkeys -d 'Find the keys that take the most memory'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l hotkeys -d 'Find the keys that are used most'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l prefixes -d 'Add up keys, memory and missing TTLs by prefix, and find the biggest keys'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l stat -d 'Print keys, memory, clients and requests every second'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l latency -d 'Measure the time that PING takes'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l latency-history -d 'The same, afresh every 15 seconds'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cluster-yes -d 'Ask nothing'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l verbose -d 'Name each slot that has moved'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cluster-replica -l cluster-slave -d 'add-node: join as a replica'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cluster-use-empty-masters -d 'rebalance: give slots to primaries that have none'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cluster-simulate -d 'reshard, rebalance: only show the plan'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cluster-replace -d 'Overwrite keys that the receiving node has already'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cluster-search-multiple-owners -d 'check, fix: look for keys on nodes that do not own their slot'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cluster-fix-with-unreachable-masters -d 'fix: give the slots of unreachable primaries to others, without their keys'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cluster-only-masters -d 'call: leave out the replicas'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l cluster-only-replicas -d 'call: leave out the primaries'
complete -c ruddle -n "__fish_ruddle_using_subcommand cli" -l group-yes -d 'recover: do not ask'
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l dbnum -d 'Database to select' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -s c -d 'Connections that send requests' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -s n -d 'Requests in each test' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l duration -d 'Run each test for a time instead' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l rps -d 'Send this many requests a second in all, and count latency from when each was due' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -s P -d 'Requests a connection sends before it waits for their replies' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -s d -d 'Bytes in a value' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -s r -d 'Number of different keys (values of __rand_int__); 0 is as without' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l seed -d 'Seed of the random numbers' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -s k -d '1 keeps connections open; 0 reconnects for every pipeline' -r -f -a "true\t''
false\t''"
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l subscribers -d 'Further connections that only listen to the channel `mychannel`' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l threads -d 'Threads to spread the connections over' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -s t -d 'Standard tests to run, separated by commas [default: all]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l precision -d 'Decimals of a latency in milliseconds' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l percentiles -d 'Latency percentiles to report besides the usual ones, separated by commas' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -s h -d 'Server host [default: 127.0.0.1]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -s p -d 'Server port [default: 6379]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -s s -d 'Unix socket, instead of host and port' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -s u -d 'redis://user:password@host:port/db, or rediss:// for TLS' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -s a -l pass -d 'Password; the variable REDISCLI_AUTH keeps it out of the process list' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l user -d 'User to log in as' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l sni -d 'Server name to send and to check, instead of the host' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l cacert -d 'Authorities to trust, instead of the system\'s' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l cacertdir -d 'A folder of authorities to trust, named by `openssl rehash`' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l cert -d 'Client certificate' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l key -d 'Private key of the client certificate' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l tls-ciphers -d 'Cipher suites for TLS 1.2, by OpenSSL\'s names' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l tls-ciphersuites -d 'Cipher suites for TLS 1.3' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l cluster -d 'Spread the connections over the primaries of the server\'s cluster'
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -s 3 -d 'Speak RESP3'
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l random-data -d 'Make values of random letters, different each time'
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l sequential -d 'Go through the keys in order, one per request'
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -s l -d 'Repeat the tests until interrupted'
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -s q -d 'Print one line per test'
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -s x -d 'Read the command\'s last argument from standard input'
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l enable-tracking -d 'Send CLIENT TRACKING ON first'
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -s e -d 'Show error replies, as is always done'
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l csv -d 'Print CSV'
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l help -d 'Print help'
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -s v -l version -d 'Print the version'
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l askpass -d 'Ask for the password'
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l tls -d 'Connect through TLS'
complete -c ruddle -n "__fish_ruddle_using_subcommand benchmark" -l insecure -d 'Take any certificate'
complete -c ruddle -n "__fish_ruddle_using_subcommand check-aof" -l truncate-to-timestamp -d 'Cut off what was written after this Unix time in seconds, and keep it in a file beside the AOF' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand check-aof" -l fix -d 'Cut off a damaged end, and keep it in a file beside the AOF'
complete -c ruddle -n "__fish_ruddle_using_subcommand check-aof" -s h -l help -d 'Print help'
complete -c ruddle -n "__fish_ruddle_using_subcommand check-rdb" -s h -l help -d 'Print help'
complete -c ruddle -n "__fish_ruddle_using_subcommand sentinel" -s h -l help -d 'Print help'
complete -c ruddle -n "__fish_ruddle_using_subcommand completions" -s h -l help -d 'Print help'
complete -c ruddle -n "__fish_ruddle_using_subcommand backup" -l timeout -d 'Give up if the server is silent for this long' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand backup" -s h -d 'Server host [default: 127.0.0.1]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand backup" -s p -d 'Server port [default: 6379]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand backup" -s s -d 'Unix socket, instead of host and port' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand backup" -s u -d 'redis://user:password@host:port/db, or rediss:// for TLS' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand backup" -s a -l pass -d 'Password; the variable REDISCLI_AUTH keeps it out of the process list' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand backup" -l user -d 'User to log in as' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand backup" -l sni -d 'Server name to send and to check, instead of the host' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand backup" -l cacert -d 'Authorities to trust, instead of the system\'s' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand backup" -l cacertdir -d 'A folder of authorities to trust, named by `openssl rehash`' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand backup" -l cert -d 'Client certificate' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand backup" -l key -d 'Private key of the client certificate' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand backup" -l tls-ciphers -d 'Cipher suites for TLS 1.2, by OpenSSL\'s names' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand backup" -l tls-ciphersuites -d 'Cipher suites for TLS 1.3' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand backup" -l force -d 'Replace the file if it exists, once the new one is checked'
complete -c ruddle -n "__fish_ruddle_using_subcommand backup" -l help -d 'Print help'
complete -c ruddle -n "__fish_ruddle_using_subcommand backup" -l askpass -d 'Ask for the password'
complete -c ruddle -n "__fish_ruddle_using_subcommand backup" -l tls -d 'Connect through TLS'
complete -c ruddle -n "__fish_ruddle_using_subcommand backup" -l insecure -d 'Take any certificate'
complete -c ruddle -n "__fish_ruddle_using_subcommand history" -l find -d 'A command\'s name, and any of its arguments, with wildcards: \'DEL user:*\' [default: FLUSH*, or * within times]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand history" -l since -d 'List no command from before this time' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand history" -l until -d 'List no command from after this time' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand history" -l limit -d 'List at most this many commands' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand history" -l dir -d 'The server\'s folder' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand history" -l config -d 'The server\'s config file, which gives all of these settings' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand history" -l dbfilename -d '[default: dump.rdb]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand history" -l appenddirname -d '[default: appendonlydir]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand history" -l appendfilename -d '[default: appendonly.aof]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand history" -l databases -d '[default: 16]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand history" -s h -l help -d 'Print help'
complete -c ruddle -n "__fish_ruddle_using_subcommand restore" -l to -d 'Go back to this time: 2027-01-31T23:59:59Z, with an offset such as +01:00, or in Unix seconds' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand restore" -l before -d 'Go back to just before a command: its id from `ruddle history`, or a pattern that fits only it, such as FLUSHALL' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand restore" -l output -d 'Write the result to this new RDB file, and leave the server alone. It may be running' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand restore" -l dir -d 'The server\'s folder' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand restore" -l config -d 'The server\'s config file, which gives all of these settings' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand restore" -l dbfilename -d '[default: dump.rdb]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand restore" -l appenddirname -d '[default: appendonlydir]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand restore" -l appendfilename -d '[default: appendonly.aof]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand restore" -l databases -d '[default: 16]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand restore" -l force -d 'Let --output replace a file'
complete -c ruddle -n "__fish_ruddle_using_subcommand restore" -s h -l help -d 'Print help'
complete -c ruddle -n "__fish_ruddle_using_subcommand preflight" -s h -d 'Server host [default: 127.0.0.1]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand preflight" -s p -d 'Server port [default: 6379]' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand preflight" -s s -d 'Unix socket, instead of host and port' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand preflight" -s u -d 'redis://user:password@host:port/db, or rediss:// for TLS' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand preflight" -s a -l pass -d 'Password; the variable REDISCLI_AUTH keeps it out of the process list' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand preflight" -l user -d 'User to log in as' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand preflight" -l sni -d 'Server name to send and to check, instead of the host' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand preflight" -l cacert -d 'Authorities to trust, instead of the system\'s' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand preflight" -l cacertdir -d 'A folder of authorities to trust, named by `openssl rehash`' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand preflight" -l cert -d 'Client certificate' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand preflight" -l key -d 'Private key of the client certificate' -r -F
complete -c ruddle -n "__fish_ruddle_using_subcommand preflight" -l tls-ciphers -d 'Cipher suites for TLS 1.2, by OpenSSL\'s names' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand preflight" -l tls-ciphersuites -d 'Cipher suites for TLS 1.3' -r
complete -c ruddle -n "__fish_ruddle_using_subcommand preflight" -l snapshot -d 'Read a snapshot of the server, which makes it fork. Only that has the definitions of search indexes'
complete -c ruddle -n "__fish_ruddle_using_subcommand preflight" -l help -d 'Print help'
complete -c ruddle -n "__fish_ruddle_using_subcommand preflight" -l askpass -d 'Ask for the password'
complete -c ruddle -n "__fish_ruddle_using_subcommand preflight" -l tls -d 'Connect through TLS'
complete -c ruddle -n "__fish_ruddle_using_subcommand preflight" -l insecure -d 'Take any certificate'
