//! What `LIKESTREAM_REDIS_URL` names: one server, a cluster or a Sentinel group, and how to log in.

use std::fmt;

use redis::io::tcp::TcpSettings;
use redis::{
    Client, ConnectionAddr, IntoConnectionInfo, ProtocolVersion, RedisConnectionInfo, RedisResult,
    TlsCertificates,
};

use crate::model::{StoreError, StoreResult};
use crate::service::{Secret, ServerSettings, read_certificates};

const VARIABLE: &str = "LIKESTREAM_REDIS_URL";
const EXAMPLE: &str =
    "redis://host:6379, redis+cluster://host:6379,host:6380 or redis+sentinel://host:26379/name";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Single,
    Cluster,
    Sentinel { name: String },
}

#[derive(Clone, Debug, derive_more::Display, PartialEq, Eq, Hash)]
#[display("{host}:{port}")]
pub(super) struct Address {
    pub host: String,
    pub port: u16,
}

pub(super) struct RedisUrl {
    pub mode: Mode,
    /// The server, some members of the cluster, or the sentinels.
    pub seeds: Vec<Address>,
    pub uses_tls: bool,
    authorities: Option<Vec<u8>>,
    login: RedisConnectionInfo,
    sentinel_login: RedisConnectionInfo,
}

fn refuse(cause: impl fmt::Display) -> StoreError {
    StoreError::Setup(format!("{VARIABLE} {cause}; it should be like {EXAMPLE}, with rediss for TLS"))
}

impl RedisUrl {
    pub fn new(settings: &ServerSettings) -> StoreResult<Self> {
        let (scheme, rest) =
            settings.redis_url.expose().trim().split_once("://").ok_or_else(|| refuse("has no ://"))?;
        let (transport, kind) = scheme.split_once('+').unwrap_or((scheme, ""));
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        if path.contains(['@', '?', '#']) {
            return Err(refuse(
                "has one of @ ? # after the host (percent-encode any of / ? # in a password)",
            ));
        }
        let (mode, number) = match (transport, kind, path.trim_matches('/')) {
            ("redis" | "rediss", "", number) => (Mode::Single, number),
            ("redis" | "rediss", "cluster", "" | "0") => (Mode::Cluster, ""),
            ("redis" | "rediss", "cluster", _) => {
                return Err(refuse("names a database, and a cluster has only 0"));
            }
            ("redis" | "rediss", "sentinel", "") => {
                return Err(refuse("lacks the primary's name after the sentinels"));
            }
            ("redis" | "rediss", "sentinel", path) => {
                let (name, number) = path.split_once('/').unwrap_or((path, ""));
                (Mode::Sentinel { name: name.into() }, number)
            }
            _ => return Err(refuse("has an unknown scheme")),
        };
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let default_port = if matches!(mode, Mode::Sentinel { .. }) { 26379 } else { 6379 };
        let seeds: Vec<Address> =
            hosts.split(',').map(|host| parse_address(host, default_port)).collect::<Result<_, _>>()?;
        if mode == Mode::Single && seeds.len() > 1 {
            return Err(refuse("lists several hosts, which only a cluster or sentinels have"));
        }
        let uses_tls = transport == "rediss";
        if settings.redis_ca.is_some() && !uses_tls {
            return Err(refuse("does not use TLS, although LIKESTREAM_REDIS_CA is set"));
        }
        let authorities =
            settings.redis_ca.as_ref().map(|file| read_certificates("LIKESTREAM_REDIS_CA", file));
        let info = format!("redis://{login}@host/{number}").into_connection_info();
        Ok(Self {
            mode,
            seeds,
            uses_tls,
            authorities: authorities.transpose()?,
            login: info.map_err(|_| refuse("has a bad login or database number"))?.redis_settings().clone(),
            sentinel_login: sentinel_login(settings),
        })
    }

    pub fn user(&self) -> &str {
        self.login.username().unwrap_or("default")
    }

    pub fn describe(&self) -> String {
        self.seeds.iter().map(Address::to_string).collect::<Vec<_>>().join(",")
    }

    pub fn client(&self, address: &Address, is_sentinel: bool) -> RedisResult<Client> {
        let Address { host, port } = address.clone();
        let address = match self.uses_tls {
            true => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            false => ConnectionAddr::Tcp(host, port),
        };
        let login = if is_sentinel { &self.sentinel_login } else { &self.login };
        // RESP3 lets an ordinary connection receive published messages.
        let login = login.clone().set_protocol(ProtocolVersion::RESP3).set_skip_set_lib_name();
        let info = address.into_connection_info()?.set_redis_settings(login);
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let certificates = TlsCertificates { client_tls: None, root_cert: self.authorities.clone() };
        if self.uses_tls { Client::build_with_tls(info, certificates) } else { Client::open(info) }
    }
}

fn parse_address(text: &str, default_port: u16) -> StoreResult<Address> {
    let url = url::Url::parse(&format!("redis://{}", text.trim()))
        .map_err(|error| refuse(format!("has a bad host ({error})")))?;
    let host = url.host_str().ok_or_else(|| refuse("lacks a host"))?;
    Ok(Address { host: host.trim_matches(['[', ']']).into(), port: url.port().unwrap_or(default_port) })
}

fn sentinel_login(settings: &ServerSettings) -> RedisConnectionInfo {
    let mut login = RedisConnectionInfo::default();
    if let Some(user) = &settings.sentinel_user {
        login = login.set_username(user);
    }
    if let Some(password) = settings.sentinel_password.as_ref().map(Secret::expose) {
        login = login.set_password(password);
    }
    login
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> StoreResult<RedisUrl> {
        RedisUrl::new(&ServerSettings::for_urls(url.into(), String::new()))
    }

    #[test]
    fn a_list_of_hosts_shares_one_login() {
        let parsed = parse("rediss+sentinel://app:p%2F,w@d@one,[::1]:5/main/3").unwrap();
        assert_eq!(
            (parsed.describe(), &parsed.mode),
            ("one:26379,::1:5".into(), &Mode::Sentinel { name: "main".into() })
        );
        assert_eq!(
            (parsed.login.username(), parsed.login.password(), parsed.login.db()),
            (Some("app"), Some("p/,w@d"), 3)
        );
        assert!(parsed.uses_tls);
    }

    #[test]
    fn what_would_be_ignored_is_refused() {
        for url in [
            "redis://a,b",
            "redis+cluster://a/1",
            "redis+sentinel://a",
            "rediss://a#insecure",
            "redis://",
            "a:6379",
        ] {
            assert!(parse(url).is_err(), "{url}");
        }
    }
}
