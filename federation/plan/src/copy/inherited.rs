//! Objects in a member that have our marks only because an operator copied them from the object's owner.

use federation_crds::marks::FIELD_MANAGER;

/// Whether an object with our label was made by a controller and never written by us, as is the Secret that External
/// Secrets makes for a federated ExternalSecret. Such an object goes with its owner, so it is no stray.
///
/// `managers` are those in its `managedFields`. Without any, nothing shows who wrote it.
pub fn has_inherited_marks<'a>(owners: usize, managers: impl IntoIterator<Item = &'a str>) -> bool {
    let mut managers = managers.into_iter().peekable();
    owners > 0 && managers.peek().is_some() && managers.all(|manager| manager != FIELD_MANAGER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_are_inherited_only_by_an_owned_object_that_others_alone_have_written() {
        let cases: [(usize, &[&str], bool); 4] = [
            (1, &["external-secrets"], true),
            (1, &["operator", FIELD_MANAGER], false),
            (1, &[], false),
            (0, &["velero"], false),
        ];
        for (owners, managers, expected) in cases {
            assert_eq!(has_inherited_marks(owners, managers.iter().copied()), expected, "{owners} {managers:?}");
        }
    }
}
