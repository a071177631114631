//! The manager's `--config` file. Its keys become flags, so that both are read and checked by the same code.

use std::{
    collections::BTreeMap,
    error::Error,
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, bail};
use clap::{
    ArgMatches, Args, Command, FromArgMatches,
    error::{ContextKind, ErrorKind},
    parser::ValueSource,
};
use federation_manager::Options;
use federation_runtime::config::{files::WatchedFile, input};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde_json::Value;

use crate::terminal::output::inert;

const COMMAND_LINE_ONLY: [&str; 7] = [
    "config",
    "host-cluster-context",
    "kubeconfig",
    "kubefed-config",
    "kubefed-namespace",
    "master",
    "terminate-on-files",
];

/// The manager's flags as they were typed, by name. Those that were not typed are left to the file.
#[derive(Clone)]
pub struct Flags(BTreeMap<String, Vec<OsString>>);

pub struct LoadedOptions {
    pub options: Options,
    /// The options after each change of the file, or what is wrong with it.
    pub reloads: BoxStream<'static, Result<Options, federation_runtime::Failure>>,
}

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        Options::add_to(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Options::add_to(command)
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let typed = |flag: &clap::Arg| {
            let (id, name) = (flag.get_id().as_str(), flag.get_long()?);
            let values = matches.get_raw(id).filter(|_| matches.value_source(id) != Some(ValueSource::DefaultValue))?;
            let words = values.map(|value| [format!("--{name}=").as_ref(), value].into_iter().collect());
            Some((name.into(), words.collect()))
        };
        Ok(Self(Options::command().get_arguments().filter_map(typed).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}

impl Flags {
    /// Reads the file beneath these flags, and watches it.
    pub async fn with_file(self, path: Option<PathBuf>) -> Result<LoadedOptions> {
        let Some(path) = path else {
            return Ok(LoadedOptions { options: self.over(BTreeMap::new())?, reloads: stream::empty().boxed() });
        };
        // The watch begins before the first read, so that no change falls between the two.
        let file = WatchedFile::new(path.clone()).await;
        let options = self.over(read(&path)?)?;
        let reloads = stream::unfold((self, path, file), |(flags, path, mut file)| async move {
            file.changed().await;
            let options = read(&path).and_then(|keys| flags.over(keys)).map_err(|error| format!("{error:#}").into());
            Some((options, (flags, path, file)))
        });
        Ok(LoadedOptions { options, reloads: reloads.boxed() })
    }

    fn over(&self, mut from_file: BTreeMap<String, Vec<OsString>>) -> Result<Options> {
        from_file.extend(self.0.clone());
        Options::parse(from_file.into_values().flatten()).map_err(|error| anyhow!("{}", explain(&error)))
    }
}

fn read(path: &Path) -> Result<BTreeMap<String, Vec<OsString>>> {
    let mut flags = BTreeMap::new();
    for document in input::read(path, "--config")? {
        let Value::Object(keys) = &document.value else {
            bail!("{}: write one setting on each line, such as `workers: 8`", document.origin);
        };
        for (key, value) in keys.iter().filter(|(_, value)| !value.is_null()) {
            let fault = |cause: &str| anyhow!("{}: {}: {}", document.origin.at([key]), inert(key), inert(cause));
            if COMMAND_LINE_ONLY.contains(&key.as_str()) {
                return Err(fault("this cannot change while the manager runs; give it on the command line"));
            }
            let word = |value: &Value| match value {
                Value::String(text) => Ok(format!("--{key}={text}").into()),
                Value::Bool(_) | Value::Number(_) => Ok(format!("--{key}={value}").into()),
                _ => Err(fault("give a plain value; settings are not nested")),
            };
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            let words: Vec<OsString> = values.iter().map(word).collect::<Result<_>>()?;
            if words.is_empty() {
                return Err(fault("the list is empty; remove the setting to have its default"));
            }
            match Options::parse(&words) {
                // A required flag may be among the other settings, which are checked together afterwards.
                Err(error) if error.kind() != ErrorKind::MissingRequiredArgument => {
                    return Err(fault(&explain(&error)));
                }
                _ => flags.insert(key.clone(), words),
            };
        }
    }
    Ok(flags)
}

/// Rewords clap's error as one line about a setting of the file.
fn explain(error: &clap::Error) -> String {
    let detail = |kind| error.get(kind).map(ToString::to_string);
    match (error.kind(), error.source(), detail(ContextKind::ValidValue).filter(|values| !values.is_empty())) {
        (ErrorKind::UnknownArgument, ..) => match detail(ContextKind::SuggestedArg) {
            Some(similar) => format!("there is no such setting; did you mean {}?", similar.trim_start_matches('-')),
            None => "there is no such setting; `federation manager --help` lists them".into(),
        },
        (ErrorKind::ArgumentConflict, ..) if detail(ContextKind::InvalidArg) == detail(ContextKind::PriorArg) => {
            "give one value, not a list".into()
        }
        (_, Some(cause), _) => cause.to_string(),
        (_, _, Some(values)) => format!("give one of {values}"),
        _ => error
            .render()
            .to_string()
            .lines()
            .take_while(|line| !line.is_empty())
            .map(str::trim)
            .collect::<Vec<_>>()
            .join(" "),
    }
}
