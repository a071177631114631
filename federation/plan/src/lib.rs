//! Pure decisions: placement, rendering, per-kind rules and status.
