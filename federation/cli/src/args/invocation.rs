//! How the program was called: under which name, and with which of KubeFed's log flags.

use std::{env, path::PathBuf};

use clap::{Arg, ArgAction, Parser, parser::ValueSource};
use federation_runtime::config::flags::Switch;

use crate::terminal::output;

const KUBECTL_PLUGIN: &str = "kubectl-federation";

/// Flags of Go's log library, which scripts pass to KubeFed. It spells each with dashes or with underscores.
const LOG_SWITCHES: [(&str, Option<&str>); 6] = [
    ("add-dir-header", Some("add_dir_header")),
    ("alsologtostderr", None),
    ("logtostderr", None),
    ("one-output", Some("one_output")),
    ("skip-headers", Some("skip_headers")),
    ("skip-log-headers", Some("skip_log_headers")),
];
const LOG_SETTINGS: [(&str, Option<&str>); 7] = [
    ("log-backtrace-at", Some("log_backtrace_at")),
    ("log-dir", Some("log_dir")),
    ("log-file", Some("log_file")),
    ("log-file-max-size", Some("log_file_max_size")),
    ("log-flush-frequency", Some("log_flush_frequency")),
    ("stderrthreshold", None),
    ("vmodule", None),
];

/// The name of the link that the program was started through, if it is one that we answer to.
pub fn program_name() -> &'static str {
    let path = PathBuf::from(env::args_os().next().unwrap_or_default());
    ["kubefedctl", KUBECTL_PLUGIN].into_iter().find(|name| path.ends_with(name)).unwrap_or("federation")
}

/// Parses the command line, or exits with help or a usage error.
pub fn parse<Arguments: Parser>() -> Arguments {
    let name = program_name();
    let hidden = |(flag, alias): (&'static str, Option<&'static str>)| {
        Arg::new(flag).long(flag).aliases(alias).global(true).hide(true).action(ArgAction::Set)
    };
    let matches = Arguments::command()
        .name(name)
        .bin_name(if name == KUBECTL_PLUGIN { "kubectl federation" } else { name })
        .args(LOG_SWITCHES.map(hidden).map(|flag| flag.switch(false)))
        .args(LOG_SETTINGS.map(hidden))
        .get_matches();
    for (flag, _) in LOG_SWITCHES.into_iter().chain(LOG_SETTINGS) {
        if !flag.ends_with("logtostderr") && matches.value_source(flag) == Some(ValueSource::CommandLine) {
            output::note(format_args!("warning: --{flag} is ignored: the log goes to standard error, as -v says"));
        }
    }
    Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}
