//! Asks a server what it serves.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;

use crate::{Api, ApiError, Request, Resource};

impl Api {
    pub async fn serves(&self, resource: &Resource) -> Result<bool, ApiError> {
        match self.send(Request::get(format!("{}/{}", resource.group_path(), resource.version))).await {
            Err(error) if error.is_not_found() => Ok(false),
            listed => {
                let listed: APIResourceList = serde_json::from_slice(&listed?)?;
                Ok(listed.resources.iter().any(|served| served.name == resource.plural))
            }
        }
    }
}
