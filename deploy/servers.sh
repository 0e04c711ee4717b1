#!/usr/bin/env bash
# Real servers on loopback, without containers, for tests, drills and benchmarks. Not for production.
set -euo pipefail

usage() {
    cat >&2 <<'END'
usage: servers.sh [--state DIR] [--offset N] COMMAND [SERVER...]

COMMAND  install | start | stop | kill | restart | status | env
SERVER   kafka | redis | postgres | opensearch | elasticsearch   (default: all)

  --state DIR  data, logs and pid files (default: $AUTOBID_SERVERS_STATE, else beside the programs)
  --offset N   added to every port, in steps of 10 (default: $AUTOBID_SERVERS_OFFSET, else 0)

`start` installs what is missing. `kill` is `stop` with SIGKILL. `env` prints the addresses.
Programs go to $AUTOBID_SERVERS_HOME (default: /var/tmp/autobid-servers-UID). They come from
conda-forge, through micromamba, mamba or conda, and from Maven Central.
END
    exit 2
}

KAFKA_VERSION=4.1.1
OPENSEARCH_VERSION=3.5
ELASTICSEARCH_VERSION=8.17.0
PASSWORD=loopback-only

home=${AUTOBID_SERVERS_HOME:-/var/tmp/autobid-servers-$(id -u)}
state=${AUTOBID_SERVERS_STATE:-$home/state}
offset=${AUTOBID_SERVERS_OFFSET:-0}
while [[ ${1:-} == --* ]]; do
    case $1 in
        --state) state=${2:?} ;;
        --offset) offset=${2:?} ;;
        *) usage ;;
    esac
    shift 2
done
[[ $# -gt 0 && $offset =~ ^[0-9]+$ ]] || usage
command=$1
shift
servers=("$@")
[[ $# -gt 0 ]] || servers=(kafka redis postgres opensearch elasticsearch)
[[ $state == /* ]] || state=$PWD/$state

base=$((21000 + offset))
kafka_port=$base kafka_tls_port=$((base + 1)) kafka_quorum_port=$((base + 2))
redis_port=$((base + 3)) redis_tls_port=$((base + 4))
postgres_port=$((base + 5))
opensearch_port=$((base + 6)) opensearch_node_port=$((base + 7))
elasticsearch_port=$((base + 8)) elasticsearch_node_port=$((base + 9))

fail() {
    echo "servers.sh: $*" >&2
    exit 1
}

# OpenSearch, Elasticsearch and PostgreSQL refuse to run as root.
unprivileged=(env)
[[ $EUID -ne 0 ]] || unprivileged=(setpriv --reuid=nobody "--regid=$(id -g nobody)" --clear-groups)

# ---- Installing ----

from_conda() {
    local tool
    tool=$(command -v micromamba mamba conda | head -n 1) || true
    [[ $tool ]] || fail "$1 comes from conda-forge: install micromamba, mamba or conda"
    "$tool" create --quiet --yes --prefix "$home/$1" --override-channels --channel conda-forge "${@:2}"
}

need_java() {
    [[ -x $home/java/bin/java ]] || from_conda java openjdk=21
}

maven() {
    if ! command -v mvn >/dev/null; then
        [[ -x $home/maven/bin/mvn ]] || from_conda maven maven
        local -x PATH=$home/maven/bin:$PATH JAVA_HOME=$home/maven/lib/jvm
    fi
    mvn --quiet --batch-mode "$@"
}

install_kafka() {
    need_java
    mkdir -p "$home/kafka"
    cat >"$home/kafka/pom.xml" <<END
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>autobid</groupId><artifactId>kafka</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$KAFKA_VERSION</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
END
    maven --file "$home/kafka/pom.xml" dependency:copy-dependencies "-DoutputDirectory=$home/kafka/libs"
}

install_redis() { from_conda redis redis-server; }

install_postgres() { from_conda postgres postgresql; }

install_opensearch() {
    from_conda opensearch "opensearch=$OPENSEARCH_VERSION"
    mkdir -p "$home/opensearch/libexec/opensearch/"{plugins,extensions}
}

# The build that Elastic publishes for integration tests: the real server and its security, few modules.
install_elasticsearch() {
    need_java
    (cd "$home" && maven dependency:copy "-DoutputDirectory=$home/elasticsearch" \
        "-Dartifact=org.elasticsearch.distribution.integ-test-zip:elasticsearch:$ELASTICSEARCH_VERSION:zip")
    (cd "$home/elasticsearch" && "$home/java/bin/jar" xf ./*.zip && rm ./*.zip && mv elasticsearch-* server)
    chmod +x "$home/elasticsearch/server/bin/"*
}

do_install() {
    [[ ! -e $home/$1.installed ]] || return 0
    echo "installing $1 in $home" >&2
    rm -rf "${home:?}/$1"
    "install_$1" >"$home/$1.log" 2>&1 &
    wait $! || fail "could not install $1: $(tail -n 3 "$home/$1.log")"
    chmod -R a+rX "$home/$1"
    touch "$home/$1.installed"
}

# ---- Starting: each launch_* configures the current folder, then becomes the server ----

become() {
    [[ $EUID -ne 0 ]] || chown -R nobody .
    exec "${unprivileged[@]}" "$@"
}

launch_kafka() {
    cat key.pem certificate.pem >keystore.pem
    cat >server.properties <<END
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$kafka_quorum_port
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:$kafka_port,SASL_SSL://127.0.0.1:$kafka_tls_port,CONTROLLER://127.0.0.1:$kafka_quorum_port
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
ssl.keystore.type=PEM
ssl.keystore.location=$PWD/keystore.pem
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
log.dirs=$PWD/data
log.cleaner.dedupe.buffer.size=4194304
auto.create.topics.enable=false
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
END
    local java=("$home/java/bin/java" -Xmx512m -XX:+UseSerialGC -cp "$home/kafka/libs/*"
        -Dorg.slf4j.simpleLogger.defaultLogLevel=warn)
    [[ -e data/meta.properties ]] || "${java[@]}" kafka.tools.StorageTool format --config server.properties \
        --cluster-id "A$(openssl rand -hex 10)A" --add-scram "SCRAM-SHA-512=[name=autobid,password=$PASSWORD]"
    become "${java[@]}" kafka.Kafka server.properties
}

launch_redis() {
    become "$home/redis/bin/redis-server" --bind 127.0.0.1 --port $redis_port --dir "$PWD" --appendonly yes \
        --tls-port $redis_tls_port --tls-cert-file certificate.pem --tls-key-file key.pem --tls-auth-clients no \
        --user autobid on ">$PASSWORD" '~*' +@all
}

launch_postgres() {
    local bin=$home/postgres/bin
    if [[ ! -e data/PG_VERSION ]]; then
        (become "$bin/initdb" --pgdata data --username postgres --encoding UTF8 --no-locale --no-sync)
        (become "$bin/postgres" --single -D data postgres <<<"CREATE ROLE autobid LOGIN CREATEDB PASSWORD '$PASSWORD'")
        printf '%s\n' "host all postgres 127.0.0.1/32 trust" "hostssl all autobid 127.0.0.1/32 scram-sha-256" \
            >data/pg_hba.conf
    fi
    become "$bin/postgres" -D data -h 127.0.0.1 -p $postgres_port -k "" \
        -c ssl=on -c "ssl_cert_file=$PWD/certificate.pem" -c "ssl_key_file=$PWD/key.pem"
}

configure_search() { # server's folder, name of its settings file, HTTP port, node port
    mkdir -p config logs tmp
    cp "$1/config/log4j2.properties" config/
    grep -vE 'Xlog|logs/|HeapDump|^-Xm[sx]' "$1/config/jvm.options" >config/jvm.options
    cat >"config/$2" <<END
discovery.type: single-node
network.host: 127.0.0.1
http.port: $3
transport.port: $4
path.data: $PWD/data
path.logs: $PWD/logs
cluster.routing.allocation.disk.threshold_enabled: false
END
}

launch_opensearch() {
    local server=$home/opensearch/libexec/opensearch
    configure_search "$server" opensearch.yml $opensearch_port $opensearch_node_port
    export OPENSEARCH_JAVA_HOME=$home/opensearch/lib/jvm OPENSEARCH_PATH_CONF=$PWD/config
    export OPENSEARCH_TMPDIR=$PWD/tmp OPENSEARCH_JAVA_OPTS="-Xms1g -Xmx1g"
    become "$server/bin/opensearch"
}

launch_elasticsearch() {
    local server=$home/elasticsearch/server
    configure_search "$server" elasticsearch.yml $elasticsearch_port $elasticsearch_node_port
    cp certificate.pem key.pem config/
    cat >>config/elasticsearch.yml <<END
xpack.security.enabled: true
xpack.security.http.ssl: {enabled: true, certificate: certificate.pem, key: key.pem}
END
    export ES_JAVA_HOME=$home/java/lib/jvm ES_PATH_CONF=$PWD/config ES_TMPDIR=$PWD/tmp
    export ES_JAVA_OPTS="-Xms1g -Xmx1g"
    if [[ ! -s config/users ]]; then
        touch config/users config/users_roles
        "$server/bin/elasticsearch-users" useradd autobid --password $PASSWORD --roles superuser
        # An account with no more than the rights that docs/deploying.md asks for.
        echo "writer: {indices: [{names: ['*'], privileges: [read, index, view_index_metadata, maintenance]}]}" \
            >config/roles.yml
        "$server/bin/elasticsearch-users" useradd writer --password $PASSWORD --roles writer
    fi
    become "$server/bin/elasticsearch"
}

is_ready() {
    case $1 in
        kafka) port_is_open $kafka_tls_port ;;
        redis) [[ $("$home/redis/bin/redis-cli" -p $redis_port ping) == PONG ]] ;;
        postgres) "$home/postgres/bin/pg_isready" -h 127.0.0.1 -p $postgres_port -U postgres ;;
        opensearch) is_healthy "http://127.0.0.1:$opensearch_port" ;;
        elasticsearch) is_healthy "https://127.0.0.1:$elasticsearch_port" \
            --cacert "$state/certificate.pem" --user "autobid:$PASSWORD" ;;
    esac >/dev/null 2>&1
}

port_is_open() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

is_healthy() {
    curl --fail --noproxy '*' --max-time 5 "$1/_cluster/health?wait_for_status=yellow&timeout=1s" "${@:2}"
}

# The pid file also holds the start time, so a pid that the system has reused is never signalled.
started_at() { TZ=UTC LC_ALL=C ps -o lstart= -p "$1"; }

is_running() {
    [[ -e $state/$1.pid ]] || return 1
    { read -r pid && IFS= read -r started; } <"$state/$1.pid" || return 1
    [[ $(started_at "$pid") == "$started" && $(ps -o stat= -p "$pid") != *Z* ]]
}

do_launch() {
    is_running "$1" && return
    local port=$1_port
    ! port_is_open "${!port}" || fail "port ${!port} is in use: stop what holds it, or pass --offset"
    mkdir -p "$state/$1"
    chmod a+x "$state"
    [[ -e $state/certificate.pem ]] || openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=localhost \
        -addext subjectAltName=IP:127.0.0.1,DNS:localhost \
        -keyout "$state/key.pem" -out "$state/certificate.pem" 2>/dev/null
    cp "$state/certificate.pem" "$state/key.pem" "$state/$1/"
    set -m # its own process group: Ctrl-C leaves it alone, and `kill` reaches its children
    (cd "$state/$1" && "launch_$1") </dev/null >>"$state/$1.log" 2>&1 &
    set +m
    printf '%s\n%s\n' $! "$(started_at $!)" >"$state/$1.pid"
    disown
}

await_ready() {
    local deadline=$((SECONDS + 300))
    until is_ready "$1"; do
        is_running "$1" || fail "$1 did not start: $(tail -n 5 "$state/$1.log")"
        ((SECONDS < deadline)) || fail "$1 is not ready after 5 minutes: see $state/$1.log"
        sleep 0.3
    done
}

# ---- Stopping ----

do_kill() {
    if is_running "$1"; then
        kill -KILL -- "-$pid"
        while is_running "$1"; do sleep 0.1; done
    fi
    rm -f "$state/$1.pid"
}

do_stop() {
    local deadline=$((SECONDS + 60)) signal=TERM
    [[ $1 != postgres ]] || signal=INT # on TERM it waits for its clients
    if is_running "$1"; then kill "-$signal" "$pid"; fi
    while is_running "$1" && ((SECONDS < deadline)); do sleep 0.1; done
    do_kill "$1"
}

do_status() {
    local port=$1_port
    if is_running "$1" && is_ready "$1"; then
        echo "$1 is running on port ${!port} (pid $pid)"
    else
        echo "$1 is not running"
        exit_status=1
    fi
}

print_addresses() {
    cat <<END
KAFKA=127.0.0.1:$kafka_port
KAFKA_TLS=127.0.0.1:$kafka_tls_port
REDIS=redis://127.0.0.1:$redis_port
REDIS_TLS=rediss://autobid:$PASSWORD@127.0.0.1:$redis_tls_port
POSTGRES=postgresql://postgres@127.0.0.1:$postgres_port/postgres
POSTGRES_TLS=postgresql://autobid:$PASSWORD@127.0.0.1:$postgres_port/postgres?sslmode=verify-full&sslrootcert=$state/certificate.pem
OPENSEARCH=http://127.0.0.1:$opensearch_port
ELASTICSEARCH=https://127.0.0.1:$elasticsearch_port
USERNAME=autobid
PASSWORD=$PASSWORD
CA_FILE=$state/certificate.pem
END
}

each() {
    local step server
    for step in "$@"; do
        for server in "${servers[@]}"; do "$step" "$server"; done
    done
}

for server in "${servers[@]}"; do
    declare -F "launch_$server" >/dev/null || usage
done
umask 022
mkdir -p "$home"
[[ -O $home ]] || fail "$home belongs to another user: set AUTOBID_SERVERS_HOME"
exit_status=0
case $command in
    install) each do_install ;;
    start) each do_install do_launch await_ready ;;
    restart) each do_stop do_install do_launch await_ready ;;
    stop) each do_stop ;;
    kill) each do_kill ;;
    status) each do_status ;;
    env) print_addresses ;;
    *) usage ;;
esac
exit $exit_status
