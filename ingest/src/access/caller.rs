//! What a caller may touch. An end user's own edges are those that it is the actor of.

use likestream_common::{Id, Node, RelationRule, Role, Visibility};

use crate::problem::{Code, Problem};

#[derive(Clone)]
pub enum Caller {
    /// Has a key that is enough for the route, or the service is open.
    Trusted,
    User(Id),
    /// Has no credential.
    Visitor,
}

pub fn no_credential() -> Problem {
    Problem::new(Code::Unauthorized, "send a key or a token in the header `Authorization: Bearer <key>`")
}

impl Caller {
    pub fn sees_counts(&self, rule: &RelationRule) -> bool {
        match self {
            Self::Trusted => true,
            Self::User(_) => rule.visibility >= Visibility::Public,
            Self::Visitor => rule.visibility == Visibility::Anonymous,
        }
    }

    pub fn check_writes_as(&self, actor: &Id) -> Result<(), Problem> {
        match self {
            Self::Trusted => Ok(()),
            Self::User(user) if user == actor => Ok(()),
            Self::User(_) => Err(Problem::new(Code::Forbidden, "actor is not the token's `sub`")),
            Self::Visitor => Err(no_credential()),
        }
    }

    /// For the node's list, and for whether it is linked to a peer.
    pub fn check_sees_edges(&self, rule: &RelationRule, node: &Node) -> Result<(), Problem> {
        match self {
            Self::User(user) if node.role == Role::Actor && node.id == *user => Ok(()),
            Self::Visitor => Err(no_credential()),
            _ => self.check_sees_counts(rule),
        }
    }

    pub fn check_sees_counts(&self, rule: &RelationRule) -> Result<(), Problem> {
        match self {
            _ if self.sees_counts(rule) => Ok(()),
            Self::Visitor => Err(no_credential()),
            _ => Err(Problem::new(
                Code::Forbidden,
                format!("`{}` is not public, so a token reads only the edges of its `sub`", rule.relation),
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(text: &str) -> Id {
        Id::parse(text).unwrap()
    }

    fn refusal(result: Result<(), Problem>) -> Option<Code> {
        result.err().map(|problem| problem.kind)
    }

    #[test]
    fn a_user_writes_only_as_itself() {
        let writes_as_ann = |caller: Caller| refusal(caller.check_writes_as(&id("ann")));
        assert_eq!(writes_as_ann(Caller::Trusted), None);
        assert_eq!(writes_as_ann(Caller::User(id("ann"))), None);
        assert_eq!(writes_as_ann(Caller::User(id("bo"))), Some(Code::Forbidden));
        assert_eq!(writes_as_ann(Caller::Visitor), Some(Code::Unauthorized));
    }

    #[test]
    fn a_private_relation_shows_a_user_only_its_own_edges() {
        let sees = |rule: &str, role, owner| {
            let rule: RelationRule = rule.parse().unwrap();
            Caller::User(id("ann"))
                .check_sees_edges(&rule, &Node::new(&rule.relation, role, &id(owner)))
                .is_ok()
        };
        assert!(sees("like", Role::Actor, "ann") && sees("like:public", Role::Target, "bo"));
        assert!(!sees("like", Role::Actor, "bo") && !sees("like", Role::Target, "ann"));
    }

    #[test]
    fn a_visitor_sees_only_the_counts_of_an_anonymous_relation() {
        let [public, anonymous] =
            ["like:public", "like:anonymous"].map(|rule| rule.parse::<RelationRule>().unwrap());
        assert!(Caller::Visitor.sees_counts(&anonymous) && !Caller::Visitor.sees_counts(&public));
        let node = Node::new(&anonymous.relation, Role::Target, &id("17"));
        assert_eq!(refusal(Caller::Visitor.check_sees_edges(&anonymous, &node)), Some(Code::Unauthorized));
    }
}
