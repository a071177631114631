//! One write of a manifest, with its preconditions.

use federation_crds::marks::FIELD_MANAGER;
use federation_plan::{
    copy::CopyRecord,
    render::{Manifest, Preconditions, SourceMark},
    source::ApplyOptions,
};
use federation_runtime::{Request, Version};

/// One manifest and the copy that it is written to.
#[derive(Clone)]
pub(crate) struct Write<'a> {
    pub path: &'a str,
    pub manifest: &'a Manifest,
    pub source: &'a SourceMark,
    pub options: ApplyOptions,
    /// The object that is in the member, if any.
    pub copy: Option<&'a CopyRecord>,
    pub preconditions: Preconditions,
}

impl Write<'_> {
    /// The same write, for the copy at this version.
    pub fn at(&self, version: Version) -> Self {
        Self {
            preconditions: Preconditions { resource_version: version.precondition(), ..self.preconditions.clone() },
            ..*self
        }
    }

    pub fn apply(&self, manifest: &Manifest) -> Request {
        Request::apply(self.path.into(), FIELD_MANAGER, manifest.body(self.source, &self.preconditions))
    }
}
