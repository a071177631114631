//! Groups the copies that are held for one cause, and gives each group an id.

use std::{collections::BTreeMap, fmt};

use federation_plan::{
    Cause, Causes, Digest,
    guard::{Action, ApprovalAnswer},
    without_remedy,
};
use serde::Serialize;

/// The causes that are about one object, which a person should approve by itself.
const PARTICULAR: Causes = Causes::from_list(&[
    Cause::Protected,
    Cause::KeptContents,
    Cause::InUse,
    Cause::NewerCopy,
    Cause::Adoption,
    Cause::VolumeLoss,
]);
const MEMBER_WIDE: Causes = Causes::from_list(&[Cause::MemberLabels, Cause::NamespaceSelector, Cause::Unaccounted]);

/// A copy whose removal, replacement or update waits for an approval.
#[derive(Clone, Debug, Serialize)]
pub struct HeldCopy {
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    #[serde(skip)]
    pub is_namespace: bool,
    #[serde(skip)]
    pub member: String,
    #[serde(skip)]
    pub action: Action,
    #[serde(skip)]
    pub causes: Causes,
    #[serde(skip)]
    pub message: String,
    #[serde(skip)]
    pub approval_key: String,
    #[serde(skip)]
    pub answer: Option<ApprovalAnswer>,
    /// The command with which the object's editor can go ahead, for a hold that the object's own edit caused.
    #[serde(rename = "editorCommand", skip_serializing_if = "Option::is_none")]
    pub editor_command: Option<String>,
}

impl HeldCopy {
    /// The namespace that the copy is in or, for a Namespace, its name.
    pub fn own_namespace(&self) -> Option<&str> {
        if self.is_namespace { Some(&self.name) } else { self.namespace.as_deref() }
    }
}

impl fmt::Display for HeldCopy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None if self.is_namespace => write!(f, "{} {}, with all that is in it", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// The held copies in one member that one `federation approve` answers.
#[derive(Clone, Serialize)]
pub struct HoldGroup {
    /// A digest of exactly these holds, so that nobody approves more than was shown.
    pub id: String,
    pub member: String,
    pub action: &'static str,
    pub causes: Vec<String>,
    pub message: String,
    /// The approval that the manager has yet to act on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<&'static str>,
    /// The held copies, Namespaces first.
    pub copies: Vec<HeldCopy>,
}

impl HoldGroup {
    /// The groups that a view of one namespace would show, for each namespace that has some of this group's copies.
    pub fn parts(&self) -> Vec<Self> {
        let mut by_namespace = BTreeMap::<_, Vec<HeldCopy>>::new();
        for copy in self.copies.iter().filter(|copy| copy.own_namespace().is_some()) {
            by_namespace.entry(copy.own_namespace()).or_default().push(copy.clone());
        }
        by_namespace.into_values().flat_map(group_holds).collect()
    }

    pub fn headline(&self) -> String {
        let what = match self.copies.as_slice() {
            [only] => only.to_string(),
            copies => format!("{} copies", copies.len()),
        };
        format!("{}  {}: {} {what} ({})", self.id, self.member, self.action, self.causes.join(", "))
    }
}

pub fn group_holds(mut copies: Vec<HeldCopy>) -> Vec<HoldGroup> {
    copies.sort_by_cached_key(|copy| (!copy.is_namespace, copy.to_string()));
    let mut groups = BTreeMap::<_, Vec<HeldCopy>>::new();
    for copy in copies {
        let scope = match copy.causes {
            causes if !causes.among(PARTICULAR).is_empty() => Some(copy.to_string()),
            // Each slip has its own message, except that the objects in a namespace share that of the
            // FederatedNamespace.
            _ if copy.editor_command.is_some() && !copy.is_namespace => Some(copy.to_string()),
            causes if causes.has(Cause::PreferenceDeleted) => Some(copy.to_string()),
            causes if MEMBER_WIDE.covers(causes) => None,
            _ => copy.own_namespace().map(Into::into),
        };
        groups.entry((copy.member.clone(), scope, copy.action, copy.causes, copy.answer)).or_default().push(copy);
    }
    let list = |((member, _, action, causes, answer), copies): (
        (String, _, Action, Causes, Option<ApprovalAnswer>),
        Vec<HeldCopy>,
    )| {
        let approval_keys: Vec<&str> = copies.iter().map(|copy| &*copy.approval_key).collect();
        let message = copies.last().map_or("", |copy| &copy.message);
        HoldGroup {
            id: Digest::of(approval_keys.join("\n").as_bytes()).short(),
            member,
            action: action.as_str(),
            causes: causes.names(),
            message: without_remedy(message).into(),
            answer: answer.map(ApprovalAnswer::key),
            copies,
        }
    };
    groups.into_iter().map(list).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held(member: &str, namespace: &str, name: &str, cause: Cause) -> HeldCopy {
        HeldCopy {
            kind: "Secret".into(),
            namespace: Some(namespace.into()),
            name: name.into(),
            is_namespace: false,
            member: member.into(),
            action: Action::Remove,
            causes: cause.into(),
            message: String::new(),
            approval_key: format!("{member}{namespace}{name}"),
            answer: None,
            editor_command: None,
        }
    }

    #[test]
    fn one_cause_in_one_member_has_one_id_which_changes_with_its_copies() {
        let mut copies = vec![
            held("a", "shop", "one", Cause::MemberLabels),
            held("a", "lab", "two", Cause::MemberLabels),
            held("b", "shop", "one", Cause::MemberLabels),
            held("c", "shop", "one", Cause::NamespaceDeletion),
            held("c", "shop", "two", Cause::NamespaceDeletion),
            held("c", "lab", "one", Cause::NamespaceDeletion),
            held("d", "shop", "one", Cause::Protected),
            held("d", "shop", "two", Cause::Protected),
        ];
        let before = group_holds(copies.clone());
        let sizes: Vec<_> = before.iter().map(|each| format!("{}{}", each.member, each.copies.len())).collect();
        assert_eq!(sizes, ["a2", "b1", "c1", "c2", "d1", "d1"]);

        let parts: Vec<_> = before[0].parts().into_iter().map(|part| part.id).collect();
        assert_eq!(parts, [1, 0].map(|at| group_holds(vec![copies[at].clone()]).remove(0).id));

        copies.reverse();
        copies.push(held("b", "lab", "late", Cause::MemberLabels));
        let after = group_holds(copies);
        assert_eq!([before[0].id == after[0].id, before[1].id == after[1].id], [true, false]);
    }
}
