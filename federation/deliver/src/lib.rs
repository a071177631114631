//! One member: connection, health, watches, lane, apply, drift and removal.
