//! Allocation, logging and signals.

pub use federation_runtime::signals::stop_signal;
use federation_runtime::telemetry::{logging, profiling};

#[global_allocator]
static ALLOCATOR: profiling::Allocator = profiling::allocator();

pub fn start_logging(verbosity: u8) {
    logging::start(&["federation"], verbosity);
}
