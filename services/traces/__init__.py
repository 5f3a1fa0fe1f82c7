"""OpenTelemetry traces, from OTLP requests to production runs."""
