"""The CPU device. docs/architecture.md explains how its parts fit together."""
