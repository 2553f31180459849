# Sample Prometheus rules. They expect the agents under the job "neutron-lsn".
# Each runbook_url is relative to the manual: replace "docs/" with the address of your copy.
groups:
  - name: neutron-lsn
    rules:
      - alert: NeutronLsnAgentDown
        expr: up{job="neutron-lsn"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down. Its LSNs serve on, but follow no change."
          runbook_url: docs/alerts.md#neutronlsnagentdown

      - alert: NeutronLsnAgentDisabled
        expr: neutron_lsn_disabled == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is disabled in Neutron, so it serves no new port."
          runbook_url: docs/alerts.md#neutronlsnagentdisabled

      - alert: NeutronLsnUnhealthy
        expr: neutron_lsn_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot fully use {{ $labels.part }}. /health says why."
          runbook_url: docs/alerts.md#neutronlsnunhealthy

      - alert: NeutronLsnKeaRequestsFail
        expr: increase(neutron_lsn_kea_requests_total{outcome="unreachable"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing a Kea server, and each return costs an audit."
          runbook_url: docs/alerts.md#neutronlsnkearequestsfail

      - alert: NeutronLsnNetworksWait
        expr: neutron_lsn_waiting_networks > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Changes to {{ $value }} networks wait, new ports among them. The log says why."
          runbook_url: docs/alerts.md#neutronlsnnetworkswait

      - alert: NeutronLsnSlowToReady
        expr: >-
          histogram_quantile(0.95, rate(neutron_lsn_event_to_ready_seconds_bucket[10m])) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Instances wait more than 10 s for their ports on {{ $labels.instance }}."
          runbook_url: docs/alerts.md#neutronlsnslowtoready

      - alert: NeutronLsnPortsUnreported
        expr: neutron_lsn_unreported_ports > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} ports are served, but stay DOWN until Neutron takes their report."
          runbook_url: docs/alerts.md#neutronlsnportsunreported

      - alert: NeutronLsnPortsUnserved
        expr: neutron_lsn_unserved_ports > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} ports are left out because of {{ $labels.fault }}. The log says why."
          runbook_url: docs/alerts.md#neutronlsnportsunserved

      - alert: NeutronLsnDeletionsUnconfirmed
        expr: neutron_lsn_unconfirmed_deletions > 0
        labels: {severity: warning}
        annotations:
          summary: "Deletions wait in {{ $value }} networks. See net-sync --dry-run."
          runbook_url: docs/alerts.md#neutronlsndeletionsunconfirmed

      - alert: NeutronLsnKeepsRepairing
        expr: increase(neutron_lsn_repairs_total[15m]) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Events get lost, or something else writes to {{ $labels.store }}."
          runbook_url: docs/alerts.md#neutronlsnkeepsrepairing

      - alert: NeutronLsnNetworksUnserved
        expr: neutron_lsn_unserved_networks > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} networks ask for something that an LSN cannot give."
          runbook_url: docs/alerts.md#neutronlsnnetworksunserved

      - alert: NeutronLsnPoolNearlyFull
        expr: neutron_lsn_pool_used / neutron_lsn_pool_size > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cidr }} on network {{ $labels.network_id }} is over 90% full."
          runbook_url: docs/alerts.md#neutronlsnpoolnearlyfull
