# A starter set of policies. It has no rules and no owner: join it to any team's configuration.
#
#   nodegate validate --config config/nodegate.yaml --config config/policies.yaml

sets:
  # Sets of all files share one namespace, hence the prefix.
  policy-private: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10, "fc00::/7"]

policies:
  # SSH, RDP and WinRM. A wider range or `protocol: all` counts too; security groups pass.
  admin-ports-stay-private:
    type: ingress
    ports: [22, 3389, 5985-5986]
    allow_only: $policy-private

  # SQL Server, Oracle, MySQL, Postgres, Redis, Elasticsearch, Memcached and MongoDB.
  databases-stay-private:
    type: ingress
    ports: [1433, 1521, 3306, 5432, 6379, 9200, 11211, 27017]
    allow_only: $policy-private

  # Docker, etcd and the kubelet.
  node-apis-stay-private:
    type: ingress
    protocol: tcp
    ports: [2375-2376, 2379-2380, 10250, 10255]
    allow_only: $policy-private

  # FTP and Telnet. `deny: true` would also refuse "all traffic" between a cluster's own nodes.
  cleartext-stays-private:
    type: ingress
    protocol: tcp
    ports: [21, 23]
    allow_only: $policy-private
    severity: warn

  rules-say-why:
    require_description: true
    severity: warn
