"""Manifests, toolchains, builds, processes and the wire."""
