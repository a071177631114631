//! Parses the command line, under the name that was called and with KubeFed's log flags.

use clap::{Arg, ArgAction, Parser, parser::ValueSource};
use federation_runtime::config::flags::Switch;

use crate::terminal::{output, program};

/// A flag of Go's log library, which scripts pass to KubeFed.
struct LogFlag {
    flag: &'static str,
    /// The spelling with underscores, which KubeFed takes too.
    alias: Option<&'static str>,
}

const LOG_SWITCHES: [LogFlag; 6] = [
    LogFlag { flag: "add-dir-header", alias: Some("add_dir_header") },
    LogFlag { flag: "alsologtostderr", alias: None },
    LogFlag { flag: "logtostderr", alias: None },
    LogFlag { flag: "one-output", alias: Some("one_output") },
    LogFlag { flag: "skip-headers", alias: Some("skip_headers") },
    LogFlag { flag: "skip-log-headers", alias: Some("skip_log_headers") },
];
const LOG_SETTINGS: [LogFlag; 7] = [
    LogFlag { flag: "log-backtrace-at", alias: Some("log_backtrace_at") },
    LogFlag { flag: "log-dir", alias: Some("log_dir") },
    LogFlag { flag: "log-file", alias: Some("log_file") },
    LogFlag { flag: "log-file-max-size", alias: Some("log_file_max_size") },
    LogFlag { flag: "log-flush-frequency", alias: Some("log_flush_frequency") },
    LogFlag { flag: "stderrthreshold", alias: None },
    LogFlag { flag: "vmodule", alias: None },
];

/// Parses the command line, or exits with help or a usage error.
pub fn parse<Arguments: Parser>() -> Arguments {
    let hidden = |LogFlag { flag, alias }| {
        Arg::new(flag).long(flag).aliases(alias).global(true).hide(true).action(ArgAction::Set)
    };
    let matches = Arguments::command()
        .name(program::name())
        .bin_name(program::command())
        .args(LOG_SWITCHES.map(hidden).map(|flag| flag.switch(false)))
        .args(LOG_SETTINGS.map(hidden))
        .get_matches();
    for LogFlag { flag, .. } in LOG_SWITCHES.into_iter().chain(LOG_SETTINGS) {
        if !flag.ends_with("logtostderr") && matches.value_source(flag) == Some(ValueSource::CommandLine) {
            output::note(format_args!("warning: --{flag} is ignored: the log goes to standard error, as -v says"));
        }
    }
    Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}
