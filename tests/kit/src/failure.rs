//! Repeats why a test has failed after the programs' logs, since CI may keep only the end of the output.

use std::{cell::RefCell, panic, sync::Once, thread};

thread_local! {
    static LAST_PANIC: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Prints its thread's panic again when it is dropped by that panic.
pub(crate) struct FailureSummary(());

impl FailureSummary {
    pub fn new() -> Self {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let print = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                LAST_PANIC.set(panic.to_string());
                print(panic);
            }));
        });
        Self(())
    }
}

impl Drop for FailureSummary {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- the test {:.900}", LAST_PANIC.take().replace('\n', " "));
        }
    }
}
