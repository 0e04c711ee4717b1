# autobid and one of each server, to try it out on one machine. The servers have no passwords and are
# reachable only from these containers.
#
#   export AUTOBID_HTTP__TOKEN=$(openssl rand -hex 16)
#   docker compose --file deploy/compose.yml up --build
name: autobid

services:
  autobid:
    build: {context: .., dockerfile: deploy/Dockerfile}
    environment:
      AUTOBID_KAFKA__SERVERS: kafka:9092
      AUTOBID_REDIS__URL: redis://redis:6379
      AUTOBID_INDEX__URL: http://opensearch:9200
      AUTOBID_INDEX__NAME: ads
      AUTOBID_HISTORY__URL: postgresql://autobid@postgres/autobid
      AUTOBID_ROLLOUT__MODE: live
      AUTOBID_PACING__REQUIRE_OPENING_SPEND: "false"
      AUTOBID_HTTP__HOST: 0.0.0.0
      AUTOBID_HTTP__TOKEN: ${AUTOBID_HTTP__TOKEN:?set it to a secret of 16 characters or more}
    ports: ["127.0.0.1:8700:8700"]
    restart: unless-stopped
    stop_grace_period: 45s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8700/ready')"]
      start_period: 60s
    depends_on:
      kafka: {condition: service_started}
      redis: {condition: service_started}
      postgres: {condition: service_started}
      create-index: {condition: service_completed_successfully}

  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]

  redis:
    image: redis:8
    command: [redis-server, --appendonly, "yes"]
    volumes: ["redis:/data"]

  postgres:
    image: postgres:18
    environment: {POSTGRES_USER: autobid, POSTGRES_HOST_AUTH_METHOD: trust}
    volumes: ["postgres:/var/lib/postgresql"]

  opensearch:
    image: opensearchproject/opensearch:3.5.0
    environment:
      discovery.type: single-node
      DISABLE_SECURITY_PLUGIN: "true"
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      OPENSEARCH_JAVA_OPTS: -Xms1g -Xmx1g
    healthcheck:
      test: [CMD, curl, --fail, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow"]
      interval: 5s
      retries: 60
    volumes: ["opensearch:/usr/share/opensearch/data"]

  # autobid never creates the ad index, so this stands in for the team that owns it.
  create-index:
    image: opensearchproject/opensearch:3.5.0
    entrypoint: [sh, -c]
    command:
      - >-
        curl --fail --silent --head opensearch:9200/ads ||
        curl --fail -X PUT opensearch:9200/ads -H 'content-type: application/json' --data @/mapping.json
    volumes: ["./index-mapping.json:/mapping.json:ro"]
    depends_on:
      opensearch: {condition: service_healthy}

volumes: {kafka: {}, redis: {}, postgres: {}, opensearch: {}}
