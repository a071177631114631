//! The host's controllers: types, clusters and sync.
