//! A KubeFedCluster among the others.

use federation_crds::core::KubeFedClusterSpec;

use super::review::Review;
use crate::fleet::NamespaceSelector;

/// What says which cluster a KubeFedCluster stands for.
#[derive(Clone, Debug)]
pub struct Registration {
    pub name: String,
    /// The UID of the member's system namespace, if it is known.
    pub id: Option<String>,
    pub spec: KubeFedClusterSpec,
}

impl Registration {
    fn route(&self) -> (String, Option<&str>, Option<&str>) {
        let endpoint = self.spec.api_endpoint.trim().trim_start_matches("https://").trim_end_matches('/');
        let server_name = self.spec.tls_server_name.as_deref().filter(|name| !name.is_empty());
        (endpoint.trim_end_matches(":443").to_lowercase(), self.spec.proxy(), server_name)
    }
}

/// Reviews one KubeFedCluster. `all` may include it.
pub fn review_registration(reviewed: &Registration, all: &[Registration]) -> Review {
    let mut review = Review::default();
    match NamespaceSelector::of(reviewed.spec.namespace_selector.as_ref()) {
        NamespaceSelector::Invalid(cause) => review.fault(cause),
        // The server has pruned any labels that were typed straight under it.
        NamespaceSelector::Matching(selector) if selector.is_empty() => {
            review
                .doubt("spec.namespaceSelector is empty, and so admits every namespace; put labels under matchLabels");
        }
        _ => {}
    }
    for other in all.iter().filter(|other| other.name != reviewed.name) {
        let same_route = !reviewed.spec.is_pull() && !other.spec.is_pull() && other.route() == reviewed.route();
        // A gateway can lead to many clusters from one address, by the credentials.
        let same_access = same_route && other.spec.secret_ref == reviewed.spec.secret_ref;
        if same_access || (reviewed.id.is_some() && reviewed.id == other.id) {
            review.fault(format!("this cluster is already joined as {:?}; unjoin that name first", other.name));
        } else if same_route {
            review.doubt(format!("{:?} has the same spec.apiEndpoint, and a cluster can join only once", other.name));
        }
    }
    review
}
