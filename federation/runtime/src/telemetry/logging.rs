//! The log on standard error, whose level and format may change while the process runs.

use std::{
    io::{self, IsTerminal},
    sync::{Arc, OnceLock},
};

use parking_lot::RwLock;
use tracing::{Event, span};
use tracing_subscriber::{
    EnvFilter, Layer, Registry,
    filter::filter_fn,
    fmt::{self, MakeWriter},
    layer::{Context, Layered},
    prelude::*,
    reload,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Text,
    Json,
}

/// Writes each event in the format that is chosen at that moment.
///
/// Both formats record the fields of every span, since a span can outlast a change of format.
struct Output {
    format: Arc<RwLock<Format>>,
    text: Box<dyn Layer<Registry> + Send + Sync>,
    json: Box<dyn Layer<Registry> + Send + Sync>,
}

struct Controls {
    /// The prefixes of the targets that the verbosity applies to. Libraries only warn.
    ours: &'static [&'static str],
    format: Arc<RwLock<Format>>,
    filter: reload::Handle<EnvFilter, Layered<Output, Registry>>,
}

static CONTROLS: OnceLock<Controls> = OnceLock::new();

/// Starts the log, as text. `verbosity` is klog's `--v`; `RUST_LOG` overrides it.
pub fn start(ours: &'static [&'static str], verbosity: u8) {
    let output = Output::new(io::stderr);
    let format = output.format.clone();
    let (filter_layer, filter) = reload::Layer::new(filter(ours, verbosity));
    // kube's client logs whole bodies that it cannot decode, and those may be Secrets.
    let safe = filter_fn(|event| !event.target().starts_with("kube_client"));
    if tracing_subscriber::registry().with(output).with(filter_layer).with(safe).try_init().is_ok() {
        CONTROLS.get_or_init(|| Controls { ours, format, filter });
    }
}

pub fn set_verbosity(verbosity: u8) {
    // Reloading fails only once the subscriber is gone, and a global one stays.
    let _ = CONTROLS.get().map(|controls| controls.filter.reload(filter(controls.ours, verbosity)));
}

pub fn set_format(format: Format) {
    if let Some(controls) = CONTROLS.get() {
        *controls.format.write() = format;
    }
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
    with_error_spans(&from_environment.unwrap_or(by_verbosity))
}

/// Returns a filter that also enables the spans at the level `ERROR`, which say what a line is about, in modules that
/// `directives` do not name.
fn with_error_spans(directives: &str) -> EnvFilter {
    EnvFilter::new(format!("error,{directives}"))
}

impl Output {
    fn new(writer: impl for<'a> MakeWriter<'a> + Clone + Send + Sync + 'static) -> Self {
        let layer = || fmt::layer().with_writer(writer.clone()).log_internal_errors(false);
        Self {
            format: Arc::new(RwLock::new(Format::Text)),
            text: layer().with_ansi(io::stderr().is_terminal()).boxed(),
            json: layer().json().flatten_event(true).with_current_span(false).boxed(),
        }
    }
}

impl Layer<Registry> for Output {
    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, context: Context<'_, Registry>) {
        self.text.on_new_span(attributes, id, context.clone());
        self.json.on_new_span(attributes, id, context);
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, Registry>) {
        self.text.on_record(id, values, context.clone());
        self.json.on_record(id, values, context);
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, Registry>) {
        let format = *self.format.read();
        match format {
            Format::Text => self.text.on_event(event, context),
            Format::Json => self.json.on_event(event, context),
        }
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use serde_json::{Value, json};

    use super::*;

    #[derive(Clone, Default)]
    struct Log(Arc<Mutex<Vec<String>>>);

    impl io::Write for Log {
        fn write(&mut self, line: &[u8]) -> io::Result<usize> {
            self.0.lock().push(String::from_utf8_lossy(line).into());
            Ok(line.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn a_line_keeps_its_context_when_only_its_own_module_is_enabled() {
        let log = Log::default();
        let writer = log.clone();
        let subscriber = tracing_subscriber::registry().with(Output::new(move || writer.clone()));
        tracing::subscriber::with_default(subscriber.with(with_error_spans("chosen=debug")), || {
            let _span = tracing::error_span!(target: "other", "sync", member = "oslo").entered();
            tracing::debug!(target: "chosen", "shown");
            tracing::warn!(target: "other", "hidden");
        });
        let lines = log.0.lock();
        assert!(lines.len() == 1 && lines[0].contains("oslo") && lines[0].contains("shown"), "{lines:?}");
    }

    #[test]
    fn a_span_keeps_its_fields_when_the_format_changes() {
        let log = Log::default();
        let writer = log.clone();
        let output = Output::new(move || writer.clone());
        let format = output.format.clone();
        tracing::subscriber::with_default(tracing_subscriber::registry().with(output), || {
            let _span = tracing::info_span!("sync", member = "oslo").entered();
            tracing::info!("before");
            *format.write() = Format::Json;
            tracing::info!("after");
        });
        let lines = log.0.lock();
        assert!(lines.len() == 2 && lines[0].contains("oslo") && lines[0].contains("before"), "{lines:?}");
        let entry: Value = serde_json::from_str(&lines[1]).unwrap();
        assert_eq!(entry["message"], "after");
        assert_eq!(entry["spans"], json!([{"name": "sync", "member": "oslo"}]));
    }
}
