//! The token that `join` stores for a member.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use federation_crds::marks::{FIELD_MANAGER, TOKEN_LIFETIME_ANNOTATION};
use federation_deliver::Credentials;
use federation_plan::fleet::credentials::Lifetime;
use federation_runtime::Request;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    account::{Account, FoundObject},
    registration::{Creator, Membership},
};
use crate::client::{Client, PartialObject, wait_for};

const ISSUE_TIMEOUT: Duration = Duration::from_secs(15);

/// The lifetime that an earlier join chose.
pub fn recorded_lifetime(secret: &Secret) -> Option<Lifetime> {
    secret.annotations().get(TOKEN_LIFETIME_ANNOTATION)?.parse().ok()
}

/// The stored token, if it is what this join would ask for and has most of its life left.
pub async fn reusable(
    account: &Account<'_>,
    member: &Client,
    stored: Option<&Secret>,
    lifetime: Lifetime,
) -> Result<Option<Credentials>> {
    let Some(stored) = stored.and_then(|secret| Credentials::from_secret(secret).ok()) else { return Ok(None) };
    let Some((claims, requested)) = stored.renewable() else { return Ok(None) };
    // The account's UID is compared, since a server still accepts a deleted account's tokens for some seconds.
    let is_live =
        member.get::<PartialObject>(&account.account_ref()).await?.is_some_and(|live| live.uid() == claims.account_uid);
    let is_young = !claims.validity.is_half_spent(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
    Ok((is_live && is_young && Lifetime::Limited(requested) == lifetime).then_some(stored))
}

pub async fn issue(account: &Account<'_>, member: &Client, lifetime: Lifetime) -> Result<Credentials> {
    let token = match lifetime {
        Lifetime::Limited(duration) => request(account, member, duration).await?,
        Lifetime::Unlimited => await_permanent(account, member).await?,
    };
    Ok(Credentials::issued(&token, lifetime))
}

async fn request(account: &Account<'_>, member: &Client, lifetime: Duration) -> Result<String> {
    let object = account.account_ref();
    let body = json!({"spec": {"expirationSeconds": lifetime.as_secs()}}).to_string().into_bytes();
    let answer = member.send::<Value>(Request::create(object.path()? + "/token", FIELD_MANAGER, body)).await;
    let answer = answer.map_err(|error| member.error(&format!("request a token for {object}"), &error))?;
    answer["status"]["token"].as_str().map(Into::into).with_context(|| {
        format!("context {:?} answered a request for a token with none\nTry --token-lifetime=unlimited.", member.name())
    })
}

async fn await_permanent(account: &Account<'_>, member: &Client) -> Result<String> {
    let secret = account.token_ref(account.name);
    let issued = wait_for(ISSUE_TIMEOUT, async || {
        let found = member.get::<Secret>(&secret).await?;
        Ok(found.and_then(|found| Credentials::from_secret(&found).ok()?.token().map(String::from)))
    });
    issued.await?.with_context(|| {
        format!(
            "context {:?} put no token into {secret} within {ISSUE_TIMEOUT:?}\nIts kube-controller-manager issues \
             permanent tokens: check that it is running, and run the command again.",
            member.name()
        )
    })
}

/// Warns if the member has shortened the token, which also shortens the outage that the federation survives.
pub fn warn_if_capped(member: &Client, credentials: &Credentials) {
    if let Some((claims, _)) = credentials.renewable().filter(|(claims, asked)| claims.validity.is_capped(*asked)) {
        member.report.note(format!(
            "warning: {} limits tokens to {}. If the manager cannot reach it for three quarters of that, it may have \
             to be joined again. --token-lifetime=unlimited avoids this",
            member.name(),
            Lifetime::Limited(claims.validity.length()),
        ));
    }
}

/// Revokes the permanent tokens that a short-lived one has replaced, if this join made them.
pub async fn revoke_permanent(membership: &Membership<'_>, account: &Account<'_>, member: &Client) -> Result<()> {
    for FoundObject { object, found } in account.permanent_tokens(member).await? {
        if membership.creator(&found) == Creator::ThisJoin {
            member.delete(&object, found.uid()).await?;
        } else {
            let context = member.name();
            member.report.note(format!("{context}: {object} holds a permanent token; delete it if nothing needs it"));
        }
    }
    Ok(())
}
