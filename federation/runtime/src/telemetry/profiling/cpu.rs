//! Samples stacks on a timer signal.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::{Duration, SystemTime},
};

use pprof::{ProfilerGuardBuilder, Report};
use prost::Message;
use tower::BoxError;

use super::format::{Function, Line, Location, Profile, Sample, ValueType};

/// The sampling rate is not a round number, so that it does not coincide with periodic timers.
const HERTZ: i32 = 99;
/// Unwinding from a signal that interrupted one of these can deadlock, so such samples are dropped.
const UNSAFE_TO_UNWIND: [&str; 4] = ["libc", "libgcc", "pthread", "vdso"];

/// Blocks for `duration`, or until the sender of `abandoned` is dropped.
pub(super) fn sample(duration: Duration, abandoned: &Receiver<Infallible>) -> Result<Vec<u8>, BoxError> {
    let profiler = ProfilerGuardBuilder::default().frequency(HERTZ).blocklist(&UNSAFE_TO_UNWIND).build();
    let profiler = profiler.map_err(|error| format!("{error}; the profiler needs a writable temporary folder"))?;
    if abandoned.recv_timeout(duration) == Err(RecvTimeoutError::Disconnected) {
        return Err("nobody waits for it".into());
    }
    let report = profiler.report().build()?;
    Ok(convert(&report).encode_to_vec())
}

fn convert(report: &Report) -> Profile {
    let nanoseconds = |duration: Duration| i64::try_from(duration.as_nanos()).unwrap_or_default();
    let (count, time) = (ValueType { kind: 1, unit: 2 }, ValueType { kind: 3, unit: 4 });
    let mut profile = Profile {
        strings: ["", "samples", "count", "cpu", "nanoseconds"].map(Into::into).into(),
        sample_types: vec![count, time],
        period_type: Some(time),
        period: 1_000_000_000 / i64::from(HERTZ),
        time_nanos: nanoseconds(report.timing.start_time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()),
        duration_nanos: nanoseconds(report.timing.duration),
        ..Profile::default()
    };
    // A release build has no line numbers, so each function is one location.
    let mut ids = HashMap::new();
    for (stack, hits) in &report.data {
        let locate = |symbol: &pprof::Symbol| {
            *ids.entry(symbol.name()).or_insert_with_key(|name| {
                let id = profile.functions.len() as u64 + 1;
                profile.functions.push(Function { id, name: profile.strings.len() as i64 });
                profile.strings.push(name.clone());
                profile.locations.push(Location { id, lines: vec![Line { function_id: id }] });
                id
            })
        };
        let location_ids = stack.frames.iter().flatten().map(locate).collect();
        profile.samples.push(Sample { location_ids, values: vec![*hits as i64, *hits as i64 * profile.period] });
    }
    profile
}
