//! Ids as requests and tokens carry them.

use likestream_common::Id;
use serde_json::Value;

use crate::problem::{Code, Problem};

pub fn parse_id(field: &str, text: &str) -> Result<Id, Problem> {
    Id::parse(text).map_err(|error| Problem::new(Code::InvalidId, format!("{field} {error}")))
}

/// An id in JSON: a string, or a 64-bit integer, which means its decimal string.
pub fn json_id(field: &str, value: &Value) -> Result<Id, Problem> {
    match value {
        Value::String(text) => parse_id(field, text),
        Value::Number(number) if !number.is_f64() => parse_id(field, &number.to_string()),
        _ => Err(Problem::new(
            Code::InvalidId,
            format!("{field} must be a string, or an integer of at most 64 bits"),
        )),
    }
}
