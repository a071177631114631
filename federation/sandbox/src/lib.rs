//! Real Kubernetes control planes as local processes, for the demo and tests.
