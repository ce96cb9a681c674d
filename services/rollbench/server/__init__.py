"""The gRPC service, its client, and the Prometheus exporter."""
