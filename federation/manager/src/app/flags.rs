//! The manager's command line: the common flags, and those that the controllers declare.

use std::ffi::OsString;

use clap::{Args, Command, FromArgMatches};

use crate::{
    controllers::CONTROLLERS,
    framework::options::{Flags, Options},
};

impl Options {
    /// Reads flags such as `--workers=8`.
    pub fn parse(flags: impl IntoIterator<Item: Into<OsString> + Clone>) -> Result<Self, clap::Error> {
        let matches = Self::command().try_get_matches_from(flags)?;
        let mut options = Self::from_arg_matches(&matches)?;
        for flags in controller_flags() {
            (flags.parse)(&matches, &mut options.per_controller)?;
        }
        Ok(options)
    }

    pub fn command() -> Command {
        Self::add_to(Command::new("manager").no_binary_name(true).disable_help_flag(true))
    }

    /// Adds every flag of the manager to `command`.
    pub fn add_to(command: Command) -> Command {
        let common = Self::augment_args(command);
        // In place, because `mut_arg` would move the flag to the end.
        let common =
            common.mut_args(|flag| if flag.get_id() == "controllers" { flag.value_parser(parse_choice) } else { flag });
        controller_flags().fold(common, |command, flags| (flags.declare)(command))
    }
}

fn controller_flags() -> impl Iterator<Item = &'static Flags> {
    CONTROLLERS.iter().filter_map(|controller| controller.flags.as_ref())
}

#[derive(Debug, thiserror::Error)]
#[error("there is no such controller; the names are {}", CONTROLLERS.iter().map(|it| it.name).collect::<Vec<_>>().join(", "))]
struct UnknownController;

/// One item of `--controllers`.
fn parse_choice(text: &str) -> Result<String, UnknownController> {
    let choice = text.trim();
    let name = choice.strip_prefix('-').unwrap_or(choice);
    let is_known = choice == "*" || CONTROLLERS.iter().any(|controller| controller.name == name);
    is_known.then(|| choice.into()).ok_or(UnknownController)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mistyped_controller_is_refused_with_the_right_names() {
        assert!(Options::parse(["--controllers=*,-types"]).is_ok());
        assert!(Options::parse(["--controllers=-typs"]).unwrap_err().to_string().contains("clusters, "));
    }

    #[test]
    fn a_controllers_own_flag_is_shown_and_compared_like_any_other() {
        let [one, other] = ["--cert-names=a", "--cert-names=b"].map(|flag| Options::parse([flag]).unwrap());
        assert_eq!(json!(one)["cert-names"], json!(["a"]));
        assert_ne!(one, other);
    }
}
