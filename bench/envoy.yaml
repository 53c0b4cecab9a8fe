# A keep-alive proxy with one proxy-wasm filter, and no access log or admin listener.
# bench/rivals.py fills in the two ports, and asks for two workers and no hot restart,
# which only the command line can do.
#
# Statistics, request ids and Envoy's own headers are off, so that it pays only for the job.
stats_config:
  stats_matcher:
    reject_all: true

static_resources:
  listeners:
    - address:
        socket_address: { address: 127.0.0.1, port_value: OWN_PORT }
      # This also bounds the body that a filter may hold.
      per_connection_buffer_limit_bytes: 33554432
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: bench
                codec_type: HTTP1
                generate_request_id: false
                route_config:
                  virtual_hosts:
                    - name: agent
                      domains: ["*"]
                      routes:
                        - match: { prefix: / }
                          route: { cluster: agent }
                http_filters:
                  - name: envoy.filters.http.wasm
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
                      config:
                        # Otherwise a filter that holds the headers is never given the body.
                        allow_on_headers_stop_iteration: true
                        vm_config:
                          runtime: envoy.wasm.runtime.v8
                          code:
                            local: { filename: filter.wasm }
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                      dynamic_stats: false
                      suppress_envoy_headers: true

  # Envoy keeps its connections to a cluster alive by default, for any number of requests.
  clusters:
    - name: agent
      per_connection_buffer_limit_bytes: 33554432
      load_assignment:
        cluster_name: agent
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: AGENT_PORT }
