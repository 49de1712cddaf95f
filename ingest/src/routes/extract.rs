//! From the parts of a request to checked values. Every refusal is a [`Problem`].

use std::sync::Arc;

use axum::extract::{FromRequestParts, Query, RawPathParams};
use axum::http::request::Parts;
use likestream_common::{Id, Node, Pair, RelationRule, Relations, Role};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::access::{Caller, no_credential};
use crate::app::App;
use crate::ids::parse_id;
use crate::problem::{Code, Problem};

/// Of events in a batch, targets in a lookup, and items in a page.
pub const MAX_ITEMS: usize = 1000;

pub fn check_item_count(field: &str, count: usize) -> Result<(), Problem> {
    if count > MAX_ITEMS {
        return Err(Problem::new(
            Code::TooLarge,
            format!("{field} has {count} items; the limit is {MAX_ITEMS}"),
        ));
    }
    Ok(())
}

pub fn parse_limit(text: &str) -> Result<usize, Problem> {
    let limit = text.parse().ok().filter(|limit| (1..=MAX_ITEMS).contains(limit));
    limit.ok_or_else(|| Problem::invalid(format!("limit must be a whole number from 1 to {MAX_ITEMS}")))
}

/// For a relation that is named outside the path.
pub fn find_relation<'a>(
    field: &str,
    name: &str,
    relations: &'a Relations,
) -> Result<&'a RelationRule, Problem> {
    let unknown =
        || Problem::invalid(format!("{field} is not one of {}: {name:?}", relations.names().join(", ")));
    relations.find(name).ok_or_else(unknown)
}

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<App>) -> Result<Self, Problem> {
        parts.extensions.get().cloned().ok_or_else(no_credential)
    }
}

/// The relation and the ids that a route's path names, and who named them.
pub struct RequestPath {
    pub caller: Caller,
    pub rule: RelationRule,
    actor: Option<Id>,
    target: Option<Id>,
}

impl RequestPath {
    pub fn node(&self, role: Role) -> Result<Node, Problem> {
        Ok(Node::new(&self.rule.relation, role, &self.id(role)?))
    }

    /// The node, if the caller may see its edges.
    pub fn visible_node(&self, role: Role) -> Result<Node, Problem> {
        let node = self.node(role)?;
        self.caller.check_sees_edges(&self.rule, &node).map(|()| node)
    }

    pub fn pair(&self) -> Result<Pair, Problem> {
        Ok(Pair {
            relation: self.rule.relation.clone(),
            actor: self.id(Role::Actor)?,
            target: self.id(Role::Target)?,
        })
    }

    fn id(&self, role: Role) -> Result<Id, Problem> {
        let id = if role == Role::Actor { &self.actor } else { &self.target };
        id.clone().ok_or_else(|| Problem::new(Code::InvalidId, format!("{} is empty", role.as_str())))
    }
}

impl FromRequestParts<Arc<App>> for RequestPath {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        if !is_encoded_well(parts.uri.path()) {
            return Err(Problem::new(
                Code::InvalidId,
                "the path has a % that starts no escape; write a % in an id as %25",
            ));
        }
        let parameters = RawPathParams::from_request_parts(parts, app).await.map_err(|rejection| {
            Problem::new(
                Code::InvalidId,
                format!("{}; percent-encode an id's UTF-8 bytes", rejection.body_text()),
            )
        })?;
        let find = |wanted| parameters.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value);
        let name = find("relation").unwrap_or_default();
        let (caller, rule) = (Caller::from_request_parts(parts, app).await?, app.relations.find(name));
        // A visitor is not told which relations there are.
        if matches!(caller, Caller::Visitor) && !rule.is_some_and(|rule| caller.sees_counts(rule)) {
            return Err(no_credential());
        }
        let rule = rule.ok_or_else(|| {
            let known = app.relations.names().join(", ");
            Problem::new(Code::UnknownRelation, format!("the relation is not one of {known}: {name:?}"))
        })?;
        let id = |field| find(field).map(|text| parse_id(field, text)).transpose();
        Ok(Self { caller, rule: rule.clone(), actor: id("actor")?, target: id("target")? })
    }
}

/// Query parameters. `T` must deny unknown fields, so that no option is ever ignored in silence.
pub struct Parameters<T>(pub T);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

impl<T: DeserializeOwned> FromRequestParts<Arc<App>> for Parameters<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<App>) -> Result<Self, Problem> {
        let query = parts.uri.query().unwrap_or_default();
        if !is_encoded_well(query) || percent_decode_str(query).decode_utf8().is_err() {
            return Err(Problem::invalid("a query parameter is not percent-encoded UTF-8"));
        }
        match Query::try_from_uri(&parts.uri) {
            Ok(Query(parameters)) => Ok(Self(parameters)),
            Err(rejection) => {
                let cause =
                    std::error::Error::source(&rejection).map_or(rejection.body_text(), ToString::to_string);
                Err(Problem::invalid(format!("query parameter {cause}")))
            }
        }
    }
}

/// Decoders keep a stray % as it is, so two spellings would name one id.
fn is_encoded_well(text: &str) -> bool {
    text.split('%').skip(1).all(|rest| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2)
}
