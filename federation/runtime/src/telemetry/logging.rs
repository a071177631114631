//! The log on standard error, whose level and format may change while the process runs.

use std::{
    io::{self, IsTerminal},
    sync::OnceLock,
};

use tracing_subscriber::{EnvFilter, Layer, Registry, filter::filter_fn, fmt, layer::Layered, prelude::*, reload};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Text,
    Json,
}

type Lines = Box<dyn Layer<Registry> + Send + Sync>;

struct Controls {
    /// The prefixes of the targets that the verbosity applies to. Libraries only warn.
    ours: &'static [&'static str],
    lines: reload::Handle<Lines, Registry>,
    filter: reload::Handle<EnvFilter, Layered<reload::Layer<Lines, Registry>, Registry>>,
}

static CONTROLS: OnceLock<Controls> = OnceLock::new();

/// Starts the log, as text. `verbosity` is klog's `--v`; `RUST_LOG` overrides it.
pub fn start(ours: &'static [&'static str], verbosity: u8) {
    let (lines_layer, lines) = reload::Layer::new(lines(Format::Text));
    let (filter_layer, filter) = reload::Layer::new(filter(ours, verbosity));
    // kube's client logs whole bodies that it cannot decode, and those may be Secrets.
    let safe = filter_fn(|event| !event.target().starts_with("kube_client"));
    if tracing_subscriber::registry().with(lines_layer).with(filter_layer).with(safe).try_init().is_ok() {
        CONTROLS.get_or_init(|| Controls { ours, lines, filter });
    }
}

pub fn set_verbosity(verbosity: u8) {
    // Reloading fails only once the subscriber is gone, and a global one stays.
    let _ = CONTROLS.get().map(|controls| controls.filter.reload(filter(controls.ours, verbosity)));
}

pub fn set_format(format: Format) {
    let _ = CONTROLS.get().map(|controls| controls.lines.reload(lines(format)));
}

fn filter(ours: &[&str], verbosity: u8) -> EnvFilter {
    let level = match verbosity {
        0 => "warn",
        1..=3 => "info",
        4 | 5 => "debug",
        _ => "trace",
    };
    let from_environment = std::env::var("RUST_LOG").ok().filter(|directives| !directives.is_empty());
    let by_verbosity = ours.iter().fold("warn".to_owned(), |all, prefix| format!("{all},{prefix}={level}"));
    EnvFilter::new(from_environment.unwrap_or(by_verbosity))
}

fn lines(format: Format) -> Lines {
    let layer = fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    match format {
        Format::Text => layer.with_ansi(io::stderr().is_terminal()).boxed(),
        // A span that was entered before the switch has no fields in JSON.
        Format::Json => layer.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
    }
}
