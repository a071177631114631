//! Flags that belong to one controller. It declares them in its own module, and the framework does not know their type.

use std::{any::Any, sync::Arc};

use clap::{ArgMatches, Args, Command};
use federation_runtime::Failure;
use serde::Serialize;
use serde_json::{Map, Value};

/// How to declare and to parse one controller's flags.
pub(crate) struct Flags {
    pub declare: fn(Command) -> Command,
    pub parse: fn(&ArgMatches, &mut ControllerOptions) -> Result<(), clap::Error>,
}

impl Flags {
    /// The flags that the fields of `T` stand for. The controller reads them with [`ControllerOptions::get`].
    pub const fn of<T: Args + Serialize + Send + Sync + 'static>() -> Self {
        Self {
            declare: T::augment_args,
            parse: |matches, all| T::from_arg_matches(matches).map(|options| all.insert(options)),
        }
    }
}

/// The parsed flags of all controllers.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct ControllerOptions {
    #[serde(skip)]
    by_type: Vec<Arc<dyn Any + Send + Sync>>,
    #[serde(flatten)]
    by_flag: Map<String, Value>,
}

impl ControllerOptions {
    /// Fails only if no descriptor has declared the flags `T`.
    pub fn get<T: Any>(&self) -> Result<&T, Failure> {
        let found = self.by_type.iter().find_map(|options| options.downcast_ref());
        found.ok_or_else(|| format!("no descriptor declares the flags {}", std::any::type_name::<T>()).into())
    }

    fn insert<T: Serialize + Send + Sync + 'static>(&mut self, options: T) {
        if let Ok(Value::Object(flags)) = serde_json::to_value(&options) {
            self.by_flag.extend(flags);
        }
        self.by_type.push(Arc::new(options));
    }
}

impl PartialEq for ControllerOptions {
    fn eq(&self, other: &Self) -> bool {
        self.by_flag == other.by_flag
    }
}
